"""Settings, the server, health checks and the admin."""

import sys
from pathlib import Path

# A project on the path may have a `memories` or `hooks` package of its own.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

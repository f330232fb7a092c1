#!/usr/bin/env python3
import sys
from pathlib import Path

if __name__ == "__main__":
    # `python -I` leaves the script's folder off the path, and this checkout's code must win.
    sys.path.insert(0, str(Path(__file__).resolve().parent))
    from memem_site.cli import main

    main()

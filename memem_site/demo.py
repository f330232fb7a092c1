"""The demo's surroundings: a throw-away folder, the sample sessions, and no model."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SAMPLES = Path(__file__).with_name("demo_sessions")
PROMPTS = [
    ("shop-api", "Can I edit the orders migration that we merged last week?"),
    ("报表", "帮我用 pip 装一下 pandas 依赖"),
    ("shop-api", "What is the capital of Australia?"),
]


@contextmanager
def throwaway_home() -> Iterator[None]:
    """Enter this before the settings load."""
    with tempfile.TemporaryDirectory(prefix="memem-demo-") as folder:
        for name in [name for name in os.environ if name.startswith("MEMEM_")]:
            del os.environ[name]
        os.environ.update(
            MEMEM_DIR=f"{folder}/state",
            MEMEM_OBSIDIAN_VAULT=f"{folder}/vault",
            MEMEM_EXTRA_SESSION_DIRS=str(SAMPLES),
            MEMEM_SEMANTIC="0",
            CLAUDE_CONFIG_DIR=f"{folder}/claude",
            # With these three no agent's CLI is found, so the demo cannot spend anything.
            PATH=folder,
            HOME=folder,
            MEMEM_PROGRAM_DIRS=folder,
        )
        yield

"""Where memem's part of the vault is."""

import os
from pathlib import Path

from django.conf import settings

NOTES = "memories"  # their folder in the vault


def root() -> Path:
    vault: Path = settings.MEMEM.obsidian_vault
    ours, former = vault / "memem", vault / "cortex"  # the original memem's first name
    return former if not os.path.exists(ours) and os.path.isdir(former / NOTES) else ours  # noqa: PTH110, PTH112


def is_available() -> bool:
    return os.path.isdir(root() / NOTES)  # noqa: PTH112  Path.is_dir raises when a parent is unreadable

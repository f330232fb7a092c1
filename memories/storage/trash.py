"""Obsidian's own trash, from which the user can take a note back."""

import glob
import shutil
from pathlib import Path

from django.conf import settings

from memories.storage import vault


def put(path: str) -> None:
    source = vault.file(path)
    with vault.writing():
        _folder().mkdir(exist_ok=True)
        target, number = _folder() / source.name, 1
        while target.exists():
            number += 1
            target = _folder() / f"{source.stem} {number}.md"
        shutil.move(source, target)


def take_back(path: str, file_hash: str) -> bool:
    """Returns whether the trash still had the file with this content."""
    target = vault.file(path)
    with vault.writing():
        for candidate in _folder().rglob(f"{glob.escape(target.stem)}*"):
            if candidate.is_file() and vault.hash_of(candidate.read_bytes()) == file_hash:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(candidate, target)
                return True
    return False


def _folder() -> Path:
    return Path(settings.MEMEM.obsidian_vault, ".trash")

"""Obsidian's own trash, from which the user can take a note back."""

import glob
import shutil
from collections.abc import Collection
from pathlib import Path

from django.conf import settings

from memories.models import Event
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


def files() -> list[Path]:
    return [file for file in _folder().rglob("*.md") if file.is_file()]


def erase(ids: Collection[str]) -> None:
    """Remove these notes' files. A note without an id of its own is known by the hash that its deletion logged."""
    deletions = Event.objects.filter(memory_id__in=ids, before__has_key="file")
    hashes = set(deletions.values_list("before__file__file_hash", flat=True))
    with vault.writing():
        for file in files():
            entry = vault.entry_of(file.name, file.read_bytes(), file.stat())
            if entry.file_hash in hashes or (entry.note and entry.note.id in ids):
                file.unlink()


def _folder() -> Path:
    return Path(settings.MEMEM.obsidian_vault, ".trash")

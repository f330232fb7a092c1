"""Telling a note's file from the copies that sync clients and file managers leave beside it."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from memories.models import Memory, NoteFile
from memories.notes.note import fingerprint
from memories.notes.reading import CONFLICT_MARK
from memories.safety.redaction import redact
from memories.vault import vault_files
from memories.vault.vault_files import Entry

_COPY_NAME = re.compile(r"/copy of |(?: \d+| copy(?: \d+)?| ?\((?:\d+|copy)\)| ?-? ?副本)\.md$", re.IGNORECASE)


def rank(path: str) -> tuple[bool, bool]:
    """Return a sort key by which an ordinary name comes before those that copies are given."""
    return bool(CONFLICT_MARK.search(path)), bool(_COPY_NAME.search(path))


def choose_originals(entries: Sequence[Entry], old: dict[str, Memory], files: dict[str, NoteFile]) -> dict[str, Entry]:
    """Choose one file for each id, and mark the others in `files` as copies. `old` has the rows so far, by id."""
    originals: dict[str, Entry] = {}
    for entry in entries:
        if not entry.note:
            continue
        if repeated := _note_repeated_by(entry, originals):
            files[entry.path] = _as_copy(entry, *repeated)
            continue
        id = entry.note.id
        known_path = old[id].path if id in old else ""
        earlier = originals.get(id)
        if not earlier and known_path not in ("", entry.path):
            earlier = vault_files.read(known_path)
        originals[id] = entry
        if not (earlier and earlier.note and earlier.note.id == id):
            continue
        # After a rename that only changes case, a Mac finds the one file under both names.
        if (earlier.path.casefold(), earlier.stamp) != (entry.path.casefold(), entry.stamp):
            original, copy = sorted([earlier, entry], key=lambda each: _original_first(each.path, id, known_path))
            files[copy.path] = _as_copy(copy, id, original.path)
            files[original.path] = NoteFile(original.path, original.stamp, redact(original.problem))
            originals[id] = original
    return originals


def _original_first(path: str, id: str, known_path: str) -> tuple[tuple[bool, bool], bool, bool, int]:
    """Return a sort key. Of two ordinary names, prefer the one in use, then the one memem gave, then the shorter."""
    is_named_by_memem = PurePosixPath(path).stem.endswith(id[:8])
    return rank(path), path != known_path, not is_named_by_memem, len(path)


def _note_repeated_by(entry: Entry, originals: dict[str, Entry]) -> tuple[str, str] | None:
    """Return the id and path of the note that a file with no id and a name like "name 1.md" merely repeats."""
    if not entry.note or entry.has_id or not any(rank(entry.path)):
        return None
    for id, other in originals.items():
        if other.note and (other.note.content, other.note.project) == (entry.note.content, entry.note.project):
            return id, other.path
    same_text = Memory.objects.filter(fingerprint=fingerprint(entry.note.content), project=entry.note.project)
    for id, path in same_text.exclude(path=entry.path).values_list("id", "path"):
        if vault_files.file(path).exists():
            return id, path
    return None


def _as_copy(entry: Entry, id: str, original_path: str) -> NoteFile:
    what = "a sync client's conflicted copy" if CONFLICT_MARK.search(entry.path) else "a copy"
    problem = f"it is {what} of {original_path} and is ignored; take what you need from it, then delete it"
    return NoteFile(entry.path, entry.stamp, problem, copy_of=id)

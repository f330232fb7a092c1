"""Several files for one note, as sync clients and file managers leave them. One counts; the rest are reported."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from memories.models import Memory, NoteFile
from memories.note import Note, fingerprint
from memories.notefile.reading import CONFLICT_MARK
from memories.safety.redaction import redact
from memories.storage import vault
from memories.storage.vault import Entry

_COPY_NAME = re.compile(r"/copy of |(?: \d+| copy(?: \d+)?| ?\((?:\d+|copy)\)| ?-? ?副本)$", re.IGNORECASE)


def copy_rank(path: str) -> int:
    """0 for an ordinary name; higher for what file managers and sync tools call their copies."""
    return 2 if CONFLICT_MARK.search(path) else int(bool(_COPY_NAME.search(path[:-3])))


def choose_owners(entries: Sequence[Entry], old: dict[str, Memory], files: dict[str, NoteFile]) -> dict[str, Entry]:
    """One file for each id. The others are marked in `files` as copies."""
    owners: dict[str, Entry] = {}
    for entry in entries:
        if not (note := entry.note):
            continue
        if twin := _same_text_elsewhere(entry, note, owners):
            files[entry.path] = _copy(entry, *twin)
            continue
        row = old.get(note.id)
        rival = owners.get(note.id) or (vault.read(row.path) if row and row.path != entry.path else None)
        if rival and rival.note and rival.note.id == note.id and not _same_file(entry, rival):
            winner, loser = sorted((entry, rival), key=lambda each: _claim(each.path, note, row))
            files[loser.path] = _copy(loser, note.id, winner.path)
            files[winner.path] = NoteFile(winner.path, winner.stamp, redact(winner.problem))
            owners[note.id] = winner
        else:
            owners[note.id] = entry
    for owner in owners.values():
        if CONFLICT_MARK.search(owner.path):
            files[owner.path].problem = "it is a sync client's conflicted copy; check its text, then rename it"
    return owners


def _same_file(one: Entry, other: Entry) -> bool:
    """After a rename that only changes case, a Mac still opens the old name."""
    return one.path.casefold() == other.path.casefold() and one.stamp == other.stamp


def _claim(path: str, note: Note, row: Memory | None) -> tuple[int, bool, bool, int, str]:
    named_by_memem = PurePosixPath(path).stem.endswith(note.id[:8])
    return copy_rank(path), not (row and row.path == path), not named_by_memem, len(path), path


def _same_text_elsewhere(entry: Entry, note: Note, owners: dict[str, Entry]) -> tuple[str, str] | None:
    """The id and path of the note that an id-less file such as "name 1.md" merely repeats."""
    if entry.has_id or not copy_rank(entry.path):
        return None
    for id, owner in owners.items():
        if owner.note and (owner.note.content, owner.note.project) == (note.content, note.project):
            return id, owner.path
    same = Memory.objects.filter(fingerprint=fingerprint(note.content), project=note.project)
    others = same.exclude(path=entry.path).values_list("id", "path")
    return next(((id, path) for id, path in others if vault.file(path).exists()), None)


def _copy(entry: Entry, id: str, original: str) -> NoteFile:
    what = "a sync client's conflicted copy" if CONFLICT_MARK.search(entry.path) else "a copy"
    problem = f"it is {what} of {original} and is ignored; take what you need from it, then delete it"
    return NoteFile(entry.path, entry.stamp, problem, copy_of=id)

"""Turning files that were just read into rows. Callers hold `store.lock()`."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from pathlib import PurePosixPath
from typing import Any

from django.db import connection, transaction

from memories import projects
from memories.models import Memory, NoteFile, Playbook, Revision
from memories.note import Note, Source, Status, fingerprint
from memories.notefile.reading import CONFLICT_MARK
from memories.safety import private
from memories.safety.redaction import MASK, redact
from memories.search import keywords
from memories.search.documents import text_hash
from memories.storage import audit, changesets, screening, tombstones, vault
from memories.storage.audit import Author
from memories.storage.vault import Entry

_COPY_NAME = re.compile(r"/copy of |(?: \d+| copy(?: \d+)?| ?\((?:\d+|copy)\)| ?-? ?副本)$", re.IGNORECASE)
_COLUMNS = [field.name for field in Memory._meta.fields if field.name != "key"]
_UPSERT = (
    f"INSERT INTO memories_memory ({', '.join(_COLUMNS)}) VALUES ({', '.join(['%s'] * len(_COLUMNS))})"
    f" ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _COLUMNS)}"
)


def copy_rank(path: str) -> int:
    """0 for an ordinary name; higher for what file managers and sync tools call their copies."""
    return 2 if CONFLICT_MARK.search(path) else int(bool(_COPY_NAME.search(path[:-3])))


@transaction.atomic
def put(entries: Sequence[Entry], author: Author, *, log_new: bool = True) -> None:
    ids = [entry.note.id for entry in entries if entry.note]
    old = {row.id: row for row in Memory.objects.filter(id__in=ids)}
    files = {entry.path: NoteFile(entry.path, entry.stamp, redact(entry.problem)) for entry in entries}
    owners = _choose_owners(entries, old, files)
    revision = Revision.advance()
    rows = [_row(entry, old.get(id), author, revision, files[entry.path]) for id, entry in owners.items()]
    # A path that now holds another note, or none that can be read, no longer backs its old row.
    vacated = Memory.objects.filter(path__in=list(files)).exclude(id__in=list(owners))
    _remove(list(vacated), author)
    _upsert(rows)
    NoteFile.objects.bulk_create(
        files.values(),
        update_conflicts=True,
        unique_fields=["path"],
        update_fields=["stamp", "problem", "copy_of"],
    )
    keywords.put(rows)
    audit.record(author, [(old.get(row.id), row) for row in rows if log_new or row.id in old])
    _outdate_pages([*rows, *old.values()])


@transaction.atomic
def drop(paths: Sequence[str], author: Author) -> list[str]:
    """Forget files that are gone. Returns the paths of their copies, which may now stand in for them."""
    NoteFile.objects.filter(path__in=paths).delete()
    if not (rows := list(Memory.objects.filter(path__in=paths))):
        return []
    Revision.advance()
    tombstones.add(rows)
    _remove(rows, author)
    return list(NoteFile.objects.filter(copy_of__in=[row.id for row in rows]).values_list("path", flat=True))


def _upsert(rows: list[Memory]) -> None:
    """`bulk_create` does the same, but preparing so many columns would take a quarter of a large vault's first sync."""
    with connection.cursor() as cursor:
        cursor.executemany(_UPSERT, [[_as_column(getattr(row, name)) for name in _COLUMNS] for row in rows])
    keys = dict(Memory.objects.filter(id__in=[row.id for row in rows]).values_list("id", "key"))
    for row in rows:
        row.key = keys[row.id]


def _as_column(value: object) -> Any:
    if isinstance(value, list):
        return json.dumps(value) if value else "[]"
    if isinstance(value, datetime):
        return connection.ops.adapt_datetimefield_value(value)
    return str(value) if isinstance(value, date) else value


def _remove(rows: list[Memory], author: Author) -> None:
    keys = [row.key for row in rows]
    keywords.drop(keys)
    Memory.objects.filter(key__in=keys).delete()
    audit.record(author, [(row, None) for row in rows])
    _outdate_pages(rows)


def _choose_owners(entries: Sequence[Entry], old: dict[str, Memory], files: dict[str, NoteFile]) -> dict[str, Entry]:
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
    problem = f"it is a copy of {original} with the same id and is ignored; merge or delete it"
    return NoteFile(entry.path, entry.stamp, problem, copy_of=id)


def _row(entry: Entry, old: Memory | None, author: Author, revision: int, file: NoteFile) -> Memory:
    assert entry.note
    note = screening.cleaned(screening.held_if_steering(entry.note))
    if note != entry.note:
        file.problem = "; ".join(filter(None, [file.problem, *_left_out(entry.note, note)]))
    active = note.status == Status.ACTIVE
    return Memory(
        **vars(note) | {"project": projects.canonical(note.project)},
        path=entry.path,
        file_hash=entry.file_hash,
        fingerprint=fingerprint(note.content),
        text_hash=text_hash(note),
        revision=revision,
        by_human=_by_human(entry.note, old, note, author),
        needs_review=note.status == Status.HELD or (active and bool(note.contradicts and note.reason)),
        needs_cues=active and not (note.cues or note.triggers_checked),
        needs_triggers=active and not (note.commands or note.errors or note.triggers_checked),
        has_paths=active and bool(note.paths),
        pending=active and bool(old and old.pending),
        dated=entry.dated,
        missing_since=old.missing_since if old and old.paths == note.paths else None,
        missing_paths=[path for path in old.missing_paths if path in note.paths] if old else [],
    )


def _left_out(written: Note, shown: Note) -> Iterator[str]:
    if str(shown).count(MASK) > str(written).count(MASK):
        yield "it contains a secret, which recall leaves out; remove it from the file"
    if private.is_unclosed(written.content):
        yield "its <private> tag is never closed, so recall leaves out the rest"


def _by_human(written: Note, old: Memory | None, shown: Note, author: Author) -> bool:
    if written.source_type != Source.MINED or written.reviewed or written.checksum not in ("", written.digest):
        return True
    if not old:
        return False
    # The checksum is the better witness: a miner that crashed before its row was written also shows up here.
    edited = not written.checksum and old.as_note().digest != shown.digest
    revived = old.status != Status.ACTIVE == shown.status
    return old.by_human or (author.actor == audit.VAULT and (edited or revived))


def _outdate_pages(rows: Sequence[Memory]) -> None:
    marks = [Playbook(project=project, outdated=True) for project in {row.project for row in rows}]
    changesets.current().wrote |= bool(marks)
    Playbook.objects.bulk_create(marks, update_conflicts=True, unique_fields=["project"], update_fields=["outdated"])

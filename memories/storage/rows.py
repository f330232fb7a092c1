"""Turning files that were just read into rows. Callers hold `writer.lock()`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from django.db import connection, transaction
from django.utils import timezone

from memories import projects
from memories.models import Memory, NoteFile, Playbook, Project, Revision
from memories.note import Note, Source, Status, fingerprint
from memories.safety import private
from memories.safety.redaction import MASK, redact
from memories.search import keywords
from memories.search.documents import text_hash
from memories.storage import absences, audit, changesets, copies, screening, tombstones
from memories.storage.audit import Author
from memories.storage.vault import Entry

_COLUMNS = [field.name for field in Memory._meta.fields]
_ATTRIBUTES = [field.attname for field in Memory._meta.fields]
_UPSERT = (
    f"INSERT INTO memories_memory ({', '.join(_COLUMNS)}) VALUES ({', '.join(['%s'] * len(_COLUMNS))})"
    f" ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _COLUMNS[1:])}"
)


@transaction.atomic
def put(entries: Sequence[Entry], author: Author, *, log_new: bool = True) -> None:
    ids = [entry.note.id for entry in entries if entry.note]
    old = {row.id: row for row in Memory.objects.filter(id__in=ids)}
    files = {entry.path: NoteFile(entry.path, entry.stamp, redact(entry.problem)) for entry in entries}
    owners = copies.choose_owners(entries, old, files)
    returned = absences.end([id for id in owners if id not in old])
    earlier = old | returned
    revision = Revision.advance()
    rows = [_row(entry, earlier.get(id), author, revision, files[entry.path]) for id, entry in owners.items()]
    # A path that now holds another note, or none that can be read, no longer backs its old row.
    seen = [entry.path for entry in entries if not entry.offloaded]
    _remove(list(Memory.objects.filter(path__in=seen).exclude(id__in=list(owners))), author, audit.LEAVE)
    _upsert(rows)
    NoteFile.objects.bulk_create(
        files.values(),
        update_conflicts=True,
        unique_fields=["path"],
        update_fields=["stamp", "problem", "copy_of"],
    )
    keywords.put(rows)
    tombstones.lift(rows)
    staying = [row for row in rows if row.id not in returned]
    audit.record(author, [(old.get(row.id), row) for row in staying if log_new or row.id in old])
    audit.record(author, [(None, row) for row in rows if row.id in returned], op=audit.RETURN)
    _outdate_pages([*rows, *old.values()])


@transaction.atomic
def drop(paths: Sequence[str], author: Author, *, deleted: bool = True) -> list[str]:
    """Forget files that were deleted, or are only away. Returns their copies' paths, which may now stand in."""
    NoteFile.objects.filter(path__in=paths).delete()
    if not (rows := list(Memory.objects.filter(path__in=paths))):
        return []
    Revision.advance()
    _remove(rows, author, audit.DELETE if deleted else audit.LEAVE)
    if deleted:
        # A note without an id that is renamed lives on under another.
        same_text = Memory.objects.filter(fingerprint__in=[row.fingerprint for row in rows])
        living = set(same_text.values_list("fingerprint", "project"))
        tombstones.add([row for row in rows if (row.fingerprint, row.project_id) not in living])
    return list(NoteFile.objects.filter(copy_of__in=[row.id for row in rows]).values_list("path", flat=True))


def _upsert(rows: list[Memory]) -> None:
    """`bulk_create` does the same, but preparing so many columns would take a quarter of a large vault's first sync."""
    Project.objects.register(row.project_id for row in rows)
    with connection.cursor() as cursor:
        cursor.executemany(_UPSERT, [[_as_column(getattr(row, name)) for name in _ATTRIBUTES] for row in rows])
    keys = dict(Memory.objects.filter(id__in=[row.id for row in rows]).values_list("id", "key"))
    for row in rows:
        row.key = keys[row.id]


def _as_column(value: object) -> Any:
    if isinstance(value, list):
        return json.dumps(value) if value else "[]"
    if isinstance(value, datetime):
        return connection.ops.adapt_datetimefield_value(value)
    return str(value) if isinstance(value, date) else value


def _remove(rows: list[Memory], author: Author, op: str) -> None:
    keys = [row.key for row in rows]
    absences.remember(rows)
    keywords.drop(keys)
    Memory.objects.filter(key__in=keys).delete()
    audit.record(author, [(row, None) for row in rows], op=op)
    _outdate_pages(rows)


def _row(entry: Entry, old: Memory | None, author: Author, revision: int, file: NoteFile) -> Memory:
    assert entry.note
    note = screening.cleaned(screening.held_if_steering(entry.note))
    if note != entry.note:
        file.problem = "; ".join(filter(None, [file.problem, *_left_out(entry.note, note)]))
    if author.actor == audit.VAULT:
        note = absences.with_enrichment(note, old)
    if old and not entry.dated:
        note = replace(note, created=old.created or note.created, updated=old.updated or note.updated)
    active = note.status == Status.ACTIVE
    if active and screening.is_blind_guard(note):
        file.problem = "; ".join(filter(None, [file.problem, screening.BLIND_GUARD]))
    text = fingerprint(note.content)
    was_compared = old and not old.needs_comparing and (old.fingerprint, old.status) == (text, note.status)
    fields = vars(note) | {"project_id": projects.adopt(note.project)}
    del fields["project"]
    return Memory(
        key=old.key if old else None,
        **fields,
        path=entry.path,
        file_hash=entry.file_hash,
        fingerprint=text,
        text_hash=text_hash(note),
        revision=revision,
        by_human=_by_human(entry.note, old, note, author),
        needs_review=note.status == Status.HELD or (active and bool(note.contradicts and note.reason)),
        needs_cues=active and not (note.cues or note.triggers_checked),
        needs_triggers=active and not (note.commands or note.errors or note.triggers_checked),
        has_paths=active and bool(note.paths),
        pending=active and bool(old and old.pending),
        needs_comparing=active and not was_compared,
        dated=entry.dated,
        first_seen=old.first_seen if old else timezone.localdate(),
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
    edited = not written.checksum and (old.title, old.content) != (shown.title, shown.content)
    revived = old.status != Status.ACTIVE == shown.status
    return old.by_human or (author.actor == audit.VAULT and (edited or revived))


def _outdate_pages(rows: Sequence[Memory]) -> None:
    marks = [Playbook(project_id=project, outdated=True) for project in {row.project_id for row in rows}]
    changesets.current().wrote |= bool(marks)
    Playbook.objects.bulk_create(marks, update_conflicts=True, unique_fields=["project"], update_fields=["outdated"])

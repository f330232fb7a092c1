"""Turning files that were just read into rows. Callers hold `writer.lock()`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from django.db import transaction
from django.utils import timezone

from memories import projects
from memories.models import Absence, Memory, NoteFile, Playbook, Project, Revision
from memories.notes.note import CONDITIONS, GENERAL, Note, SourceType, Status, fingerprint
from memories.notes.reading import CONFLICT_MARK
from memories.safety import private
from memories.safety.redaction import MASK, redact
from memories.search import keywords
from memories.search.indexing import text_hash
from memories.vault import audit, general, screening, tombstones, vault_files
from memories.vault.audit import Author
from memories.vault.vault_files import Entry

_COPY_NAME = re.compile(r"/copy of |(?: \d+| copy(?: \d+)?| ?\((?:\d+|copy)\)| ?-? ?副本)$", re.IGNORECASE)
# What a model call adds to a note.
_ENRICHED = ("cues", "kind", "commands", "errors", "triggers_checked", *CONDITIONS, "at_finish", "conditions_checked")
# Absence is not deletion, so these columns are kept while a note's file is away.
_KEPT_WHILE_ABSENT = (
    *("key", "title", "content", "status", "reason", "fingerprint", "paths", "missing_paths", "by_human", "pending"),
    *_ENRICHED,
)
_UPDATED_COLUMNS = [field.name for field in Memory._meta.fields if not field.unique]


@transaction.atomic
def put(entries: Sequence[Entry], author: Author, *, log_new: bool = True) -> None:
    """Write the rows, the search index and the audit trail for these files."""
    ids = [entry.note.id for entry in entries if entry.note]
    old = {row.id: row for row in Memory.objects.filter(id__in=ids)}
    files = {entry.path: NoteFile(entry.path, entry.stamp, redact(entry.problem)) for entry in entries}
    owners = _choose_owners(entries, old, files)
    returned = _end_absences([id for id in owners if id not in old])
    earlier = old | returned
    revision = Revision.advance()
    rows = [_row(entry, earlier.get(id), author, revision, files[entry.path]) for id, entry in owners.items()]
    # A path that now holds another note, or none that can be read, no longer backs its old row.
    seen = [entry.path for entry in entries if not entry.offloaded]
    _remove(list(Memory.objects.filter(path__in=seen).exclude(id__in=list(owners))), author, audit.LEAVE)
    Project.objects.register(row.project_id for row in rows)
    Memory.objects.bulk_create(rows, update_conflicts=True, unique_fields=["id"], update_fields=_UPDATED_COLUMNS)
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


def with_enrichment(note: Note, earlier: Memory | None) -> Note:
    """Give back what the model once added to this text and its file no longer has, as after a `git stash`."""
    if not earlier or not earlier.triggers_checked or note.triggers_checked:
        return note
    if earlier.fingerprint != fingerprint(note.content):
        return note
    return replace(note, **{name: getattr(earlier, name) for name in _ENRICHED if not getattr(note, name)})


def _end_absences(ids: Sequence[str]) -> dict[str, Memory]:
    """Return the earlier rows of those of these notes that have been away, by id."""
    absences = Absence.objects.filter(memory_id__in=ids)
    earlier = {each.memory_id: Memory(id=each.memory_id, **each.columns) for each in absences}
    absences.delete()
    return earlier


def _remove(rows: list[Memory], author: Author, op: str) -> None:
    keys = [row.key for row in rows]
    absences = [Absence(row.id, {name: getattr(row, name) for name in _KEPT_WHILE_ABSENT}) for row in rows]
    Absence.objects.bulk_create(absences, update_conflicts=True, unique_fields=["memory_id"], update_fields=["columns"])
    keywords.drop(keys)
    Memory.objects.filter(key__in=keys).delete()
    audit.record(author, [(row, None) for row in rows], op=op)
    _outdate_pages(rows)


def _row(entry: Entry, old: Memory | None, author: Author, revision: int, file: NoteFile) -> Memory:
    """Build a note's row, and add to `file.problem` whatever recall has to leave out."""
    assert entry.note
    note = screening.cleaned(screening.held_if_steering(entry.note))
    if note != entry.note:
        file.problem = "; ".join(filter(None, [file.problem, *_left_out(entry.note, note)]))
    if author.actor == audit.VAULT:
        note = with_enrichment(note, old)
    if old and not entry.dated:
        note = replace(note, created=old.created or note.created, updated=old.updated or note.updated)
    by_human = _by_human(entry.note, old, note, author)
    if not by_human:
        note = general.held_if_too_wide(note)
    active = note.status == Status.ACTIVE
    if active and screening.is_blind_guard(note):
        file.problem = "; ".join(filter(None, [file.problem, screening.BLIND_GUARD]))
    text = fingerprint(note.content)
    was_compared = old and not old.needs_comparing and (old.fingerprint, old.status) == (text, note.status)
    return Memory(
        key=old.key if old else None,
        **vars(note) | {"project": Project(name=projects.adopt(note.project))},
        path=entry.path,
        file_hash=entry.file_hash,
        fingerprint=text,
        text_hash=text_hash(note),
        revision=revision,
        by_human=by_human,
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
    """Name what screening took out of a note."""
    if str(shown).count(MASK) > str(written).count(MASK):
        yield "it contains a secret, which recall leaves out; remove it from the file"
    if private.is_unclosed(written.content):
        yield "its <private> tag is never closed, so recall leaves out the rest"


def _by_human(written: Note, old: Memory | None, shown: Note, author: Author) -> bool:
    """Return whether a person wrote, edited or approved the note."""
    if written.source_type != SourceType.MINED or written.reviewed or written.checksum not in ("", written.digest):
        return True
    if not old:
        return False
    # The checksum is the better witness: a miner that crashed before its row was written also shows up here.
    edited = not written.checksum and (old.title, old.content) != (shown.title, shown.content)
    revived = old.status != Status.ACTIVE and shown.status == Status.ACTIVE and not _was_held_as_too_wide(old)
    widened = old.project_id not in ("", GENERAL) and shown.project == GENERAL
    return old.by_human or widened or (author.actor == audit.VAULT and (edited or revived))


def _was_held_as_too_wide(old: Memory) -> bool:
    """Return whether only the row was held. Its file said "active" all along, so that is no approval."""
    return old.reason.startswith(general.TOO_WIDE)


def _outdate_pages(rows: Sequence[Memory]) -> None:
    marks = [Playbook(project_id=project, outdated=True) for project in {row.project_id for row in rows}]
    audit.current_change_set().wrote |= bool(marks)
    Playbook.objects.bulk_create(marks, update_conflicts=True, unique_fields=["project"], update_fields=["outdated"])


def copy_rank(path: str) -> int:
    """Return 0 for an ordinary name, and more for what file managers and sync tools call their copies."""
    if CONFLICT_MARK.search(path):
        return 2
    return 1 if _COPY_NAME.search(path[:-3]) else 0


def _choose_owners(entries: Sequence[Entry], old: dict[str, Memory], files: dict[str, NoteFile]) -> dict[str, Entry]:
    """Choose one file for each id, and mark the others in `files` as copies, as sync clients leave them."""
    owners: dict[str, Entry] = {}
    for entry in entries:
        if not (note := entry.note):
            continue
        if twin := _same_text_elsewhere(entry, note, owners):
            files[entry.path] = _as_copy(entry, *twin)
            continue
        row = old.get(note.id)
        rival = owners.get(note.id) or (vault_files.read(row.path) if row and row.path != entry.path else None)
        if rival and rival.note and rival.note.id == note.id and not _same_file(entry, rival):
            winner, loser = sorted((entry, rival), key=lambda each: _owner_order(each.path, note, row))
            files[loser.path] = _as_copy(loser, note.id, winner.path)
            files[winner.path] = NoteFile(winner.path, winner.stamp, redact(winner.problem))
            owners[note.id] = winner
        else:
            owners[note.id] = entry
    for owner in owners.values():
        if CONFLICT_MARK.search(owner.path):
            files[owner.path].problem = "it is a sync client's conflicted copy; check its text, then rename it"
    return owners


def _same_file(one: Entry, other: Entry) -> bool:
    """Return whether both are one file, as on a Mac after a rename that only changes case."""
    return one.path.casefold() == other.path.casefold() and one.stamp == other.stamp


def _owner_order(path: str, note: Note, row: Memory | None) -> tuple[int, bool, bool, int, str]:
    """Return a sort key by which the original comes before its copies."""
    named_by_memem = PurePosixPath(path).stem.endswith(note.id[:8])
    return copy_rank(path), not (row and row.path == path), not named_by_memem, len(path), path


def _same_text_elsewhere(entry: Entry, note: Note, owners: dict[str, Entry]) -> tuple[str, str] | None:
    """Return the id and path of the note that an id-less file such as "name 1.md" merely repeats."""
    if entry.has_id or not copy_rank(entry.path):
        return None
    for id, owner in owners.items():
        if owner.note and (owner.note.content, owner.note.project) == (note.content, note.project):
            return id, owner.path
    same = Memory.objects.filter(fingerprint=fingerprint(note.content), project=note.project)
    others = same.exclude(path=entry.path).values_list("id", "path")
    return next(((id, path) for id, path in others if vault_files.file(path).exists()), None)


def _as_copy(entry: Entry, id: str, original: str) -> NoteFile:
    what = "a sync client's conflicted copy" if CONFLICT_MARK.search(entry.path) else "a copy"
    problem = f"it is {what} of {original} and is ignored; take what you need from it, then delete it"
    return NoteFile(entry.path, entry.stamp, problem, copy_of=id)

"""Turning files that were just read into rows. Callers hold the vault's lock."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import PurePosixPath

from django.db import transaction

from memories import projects
from memories.models import Absence, Memory, NoteFile, Playbook, Project, Revision
from memories.notes.note import CONDITIONS, GENERAL, Note, SourceType, Status, fingerprint
from memories.notes.reading import CONFLICT_MARK
from memories.safety import private
from memories.safety.redaction import MASK, redact
from memories.search import keywords
from memories.search.indexing import text_hash
from memories.vault import audit, erasures, general, screening, vault_files
from memories.vault.audit import Author
from memories.vault.vault_files import Entry

_COPY_NAME = re.compile(r"/copy of |(?: \d+| copy(?: \d+)?| ?\((?:\d+|copy)\)| ?-? ?副本)\.md$", re.IGNORECASE)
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
    old = Memory.objects.in_bulk([entry.note.id for entry in entries if entry.note], field_name="id")
    files = {entry.path: NoteFile(entry.path, entry.stamp, redact(entry.problem)) for entry in entries}
    originals = _choose_originals(entries, old, files)
    # A path that now holds another note, or none that can be read, no longer backs its old row.
    seen = [entry.path for entry in entries if not entry.offloaded]
    _remove(list(Memory.objects.filter(path__in=seen).exclude(id__in=originals)), author, audit.LEAVE)
    absences = Absence.objects.filter(memory_id__in=originals.keys() - old.keys())
    returned = {each.memory_id: Memory(id=each.memory_id, **each.columns) for each in absences}
    absences.delete()

    revision = Revision.advance()
    project_named = cache(lambda name: Project(name=projects.adopt(name)))  # most files share their project
    rows, changed, back = [], [], []
    for id, entry in originals.items():
        assert entry.note
        row = _row(entry, entry.note, old.get(id, returned.get(id)), author, project_named(entry.note.project))
        row.revision = revision
        rows.append(row)
        files[entry.path].problem = "; ".join(_problems(entry, entry.note, row))
        if id in returned:
            back.append((None, row))
        elif log_new or id in old:
            changed.append((old.get(id), row))
    Project.objects.register(row.project_id for row in rows)
    Memory.objects.bulk_create(rows, update_conflicts=True, unique_fields=["id"], update_fields=_UPDATED_COLUMNS)
    NoteFile.objects.filter(path__in=files).delete()
    NoteFile.objects.bulk_create(files.values())
    keywords.put(rows)
    erasures.lift_tombstones(rows)
    audit.record(author, changed)
    audit.record(author, back, op=audit.RETURN)
    _outdate_pages([*rows, *old.values()])


@transaction.atomic
def drop(paths: Sequence[str], author: Author, *, deleted: bool = True) -> list[str]:
    """Forget files that were deleted, or are only away. Returns their copies' paths, which may now stand in."""
    NoteFile.objects.filter(path__in=paths).delete()
    if not (rows := list(Memory.objects.filter(path__in=paths))):
        return []
    Revision.advance()
    _remove(rows, author, audit.DELETE if deleted else audit.LEAVE)
    for row in rows:
        # A note without an id that is renamed lives on under another.
        if deleted and not Memory.objects.filter(fingerprint=row.fingerprint, project=row.project_id).exists():
            erasures.add_tombstone(row)
    return list(NoteFile.objects.filter(copy_of__in=[row.id for row in rows]).values_list("path", flat=True))


def with_enrichment(note: Note, earlier: Memory) -> Note:
    """Give back what the model once added to this text and its file no longer has, as after a `git stash`."""
    if note.triggers_checked or not earlier.triggers_checked or earlier.fingerprint != fingerprint(note.content):
        return note
    return replace(note, **{name: getattr(earlier, name) for name in _ENRICHED if not getattr(note, name)})


def _row(entry: Entry, written: Note, old: Memory | None, author: Author, project: Project) -> Memory:
    """Build the row of a note as it is written in its file. `old` is the row that it had before."""
    note = screening.cleaned(screening.held_if_steering(written))
    by_human = written.source_type != SourceType.MINED or bool(written.reviewed)
    by_human |= written.checksum not in ("", written.digest)
    if old:
        if author.actor == audit.VAULT:
            note = with_enrichment(note, old)
            by_human |= _was_edited_by_hand(old, note)
        was_widened = old.project_id not in ("", GENERAL) and note.project == GENERAL
        by_human |= old.by_human or was_widened
    if not by_human:
        note = general.held_if_too_wide(note)
    row = Memory(
        **vars(note) | {"project": project},
        path=entry.path,
        file_hash=entry.file_hash,
        fingerprint=fingerprint(note.content),
        text_hash=text_hash(note),
        by_human=by_human,
        needs_review=note.status == Status.HELD,
        dated=entry.dated,
    )
    if note.status == Status.ACTIVE:
        row.needs_review = bool(note.contradicts and note.reason)
        row.needs_cues = not (note.cues or note.triggers_checked)
        row.needs_triggers = not (note.commands or note.errors or note.triggers_checked)
        row.has_paths = bool(note.paths)
        row.needs_comparing = True
    if old:
        _carry_over(old, row)
    return row


def _was_edited_by_hand(old: Memory, note: Note) -> bool:
    """Return whether a change that was found in the vault rewrote a mined note, or made it active again."""
    # A checksum is the better witness: a miner that crashed before its row was written also shows up here.
    if not note.checksum and (old.title, old.content) != (note.title, note.content):
        return True
    # The file of a note that is too wide said "active" all along, so that is no approval.
    return old.status != Status.ACTIVE and note.status == Status.ACTIVE and not old.reason.startswith(general.TOO_WIDE)


def _carry_over(old: Memory, row: Memory) -> None:
    """Give a note's new row what only its old one knew."""
    row.key, row.first_seen = old.key, old.first_seen
    row.pending = old.pending and row.status == Status.ACTIVE
    row.missing_paths = [path for path in old.missing_paths if path in row.paths]
    if old.paths == row.paths:
        row.missing_since = old.missing_since
    if (old.fingerprint, old.status) == (row.fingerprint, row.status):
        row.needs_comparing = old.needs_comparing
    if old.created and not row.dated:
        row.created, row.updated = old.created, old.updated


def _problems(entry: Entry, written: Note, row: Memory) -> Iterator[str]:
    """Name what the user should mend in the file behind a row."""
    if entry.problem:
        yield redact(entry.problem)
    if CONFLICT_MARK.search(row.path):
        yield "it is a sync client's conflicted copy; check its text, then rename it"
    if str(vars(row)).count(MASK) > str(vars(written)).count(MASK):
        yield "it contains a secret, which recall leaves out; remove it from the file"
    if private.is_unclosed(written.content):
        yield "its <private> tag is never closed, so recall leaves out the rest"
    if row.status == Status.ACTIVE and screening.is_blind_guard(written):
        yield screening.BLIND_GUARD


def _remove(rows: list[Memory], author: Author, op: str) -> None:
    for row in rows:
        Absence(row.id, {name: getattr(row, name) for name in _KEPT_WHILE_ABSENT}).save()
    keys = [row.key for row in rows]
    keywords.drop(keys)
    Memory.objects.filter(key__in=keys).delete()
    audit.record(author, [(row, None) for row in rows], op=op)
    _outdate_pages(rows)


def _outdate_pages(rows: Sequence[Memory]) -> None:
    marks = [Playbook(project_id=project, outdated=True) for project in {row.project_id for row in rows}]
    audit.current_change_set().wrote |= bool(marks)
    Playbook.objects.bulk_create(marks, update_conflicts=True, unique_fields=["project"], update_fields=["outdated"])


def copy_rank(path: str) -> tuple[bool, bool]:
    """Return a sort key by which an ordinary name comes before those that copies are given."""
    return bool(CONFLICT_MARK.search(path)), bool(_COPY_NAME.search(path))


def _choose_originals(entries: Sequence[Entry], old: dict[str, Memory], files: dict[str, NoteFile]) -> dict[str, Entry]:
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
    return copy_rank(path), path != known_path, not is_named_by_memem, len(path)


def _note_repeated_by(entry: Entry, originals: dict[str, Entry]) -> tuple[str, str] | None:
    """Return the id and path of the note that a file with no id and a name like "name 1.md" merely repeats."""
    if not entry.note or entry.has_id or not any(copy_rank(entry.path)):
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

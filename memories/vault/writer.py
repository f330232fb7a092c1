"""The one write path: the file first, then its row, the search index and the audit trail."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from django.utils import timezone
from filelock import FileLock

from memories import projects
from memories.errors import ConflictError, MememError, NotFoundError, UnreadableNoteError
from memories.models import Event, Memory
from memories.notes import reading, values, writing
from memories.notes.note import Note, SourceType, Status, distinct, title_from
from memories.projects import store
from memories.safety import private
from memories.safety.redaction import MASK, clean, redact_public
from memories.system import state
from memories.system.files import BY_UMASK, write_atomically
from memories.vault import audit, rescan, rows, screening, vault_files
from memories.vault.audit import MINER, Author
from memories.vault.vault_files import Entry


def lock() -> FileLock:
    return state.lock("vault")


@contextmanager
def change(actor: str) -> Iterator["Change"]:
    """Hold the vault for writes that belong together. Never call a model inside."""
    with audit.action(), lock():
        vault_files.require()
        yield Change(Author(actor))


def current(memory: Memory) -> Entry:
    """Read a memory's file as it is now, wherever it has moved. It may hold edits the mirror has not seen."""
    return _open(memory)[0]


def note_in_file(memory: Memory, expected_hash: str | None = None) -> Note:
    """Return the memory's note as its file has it now, with its private passages and secrets."""
    return _open(memory, expected_hash)[1]


def _open(memory: Memory, expected_hash: str | None = None) -> tuple[Entry, Note]:
    entry = vault_files.read(memory.path)
    if entry and entry.problem and not entry.note:
        rescan.refresh([memory.path])
        raise UnreadableNoteError(f"{memory.path} cannot be used: {entry.problem}")
    if not (entry and entry.note and entry.note.id == memory.id):
        rescan.sync()
        moved = Memory.objects.filter(id=memory.id).first()
        entry = vault_files.read(moved.path) if moved else None
    if not (entry and entry.note):
        raise NotFoundError(f"The note of memory {memory.short_id} is no longer in the vault")
    if expected_hash not in (None, entry.file_hash):
        raise ConflictError(f"{entry.path} has changed since it was opened")
    return entry, entry.note


def refreshed(memory: Memory) -> Memory:
    """Return the memory's row, brought up to date with its file."""
    with lock():
        entry = current(memory)
        if not Memory.objects.filter(id=memory.id, file_hash=entry.file_hash).exists():
            rescan.refresh([entry.path])
        return Memory.objects.get(id=memory.id)


class Change:
    """The writes that one author can make while `change()` holds the vault."""

    def __init__(self, author: Author) -> None:
        self.author = author

    def create(self, note: Note, *, pending: bool = False, as_typed: str = "") -> Memory:
        """Write a new note. `pending` asks mining to set it beside its neighbours later.

        `as_typed` is its text with the private passages, which only the file holds.
        """
        note = replace(note, paths=screening.repository_paths(note))
        note = self._signed(screening.held_if_steering(screening.cleaned(note)))
        note = replace(note, tags=_valid_tags(note.tags, theirs=[]), content=redact_public(as_typed) or note.content)
        path = f"{vault_files.NOTES}/{writing.file_name(note)}"
        if vault_files.file(path).exists():
            path = f"{vault_files.NOTES}/{note.id}.md"
        self._write(path, writing.render(note), replacing=None)
        if pending and note.status == Status.ACTIVE:
            Memory.objects.filter(id=note.id).update(pending=True)
        return Memory.objects.get(id=note.id)

    def add_file(self, path: str, data: bytes) -> Memory:
        """Take in a note's file byte for byte, at this path or, if that is taken, beside it."""
        target = PurePosixPath(path)
        if vault_files.file(path).exists():
            path = str(target.with_stem(f"{target.stem}-{vault_files.hash_of(data)[:6]}"))
        with vault_files.writing():
            vault_files.file(path).parent.mkdir(parents=True, exist_ok=True)
        self._write(path, data, replacing=None)
        if not (memory := Memory.objects.filter(path=path).first()):
            raise UnreadableNoteError(f"{path} is empty, or has the id of another note")
        return memory

    def record(self, op: str, title: str, before: Any, after: Any, *, project: str = "") -> None:
        """Log a part of the action that is no change to a note. Undo must know each such `op`."""
        audit.store(self.author, [Event(op=op, title=title, project_id=project, before=before, after=after)])

    def update(self, memory: Memory, *, expected_hash: str | None = None, **fields: Any) -> Memory:
        """Change some fields of a note and leave the rest of its file as it is.

        With `expected_hash`, the caller has seen the file itself, so its text stands for the private passages too.
        """
        memory = refreshed(memory)
        entry, before = _open(memory, expected_hash)
        if "content" in fields:
            fields["content"] = _with_hidden_text(memory, before.content, fields["content"], bool(expected_hash))
        after = self._edited(before, before.changes_to(rows.with_enrichment(before, memory)) | fields)
        if after != before:
            self._write(entry.path, _checked_edit(entry.path, entry.data, before, after), replacing=entry.data)
            self._record_layout(memory, before.content)
        return Memory.objects.get(id=memory.id)

    def _record_layout(self, memory: Memory, in_file: str) -> None:
        """Add to the version that an edit ended where its private passages stood, so that undo puts them back there."""
        if not private.passages(in_file) or private.strip(in_file).strip() != memory.content.strip():
            return
        event = Event.objects.filter(memory_id=memory.id, change=self.author.change).order_by("pk").last()
        if event and event.before and event.before["content"] == memory.content:
            event.before["layout"] = private.layout_of(in_file)
            event.save()

    def rewrite(self, memory: Memory, data: bytes, *, expected_hash: str) -> Memory:
        """Put these bytes in the place of a note's file, dated and screened like any other edit."""
        entry, before = _open(refreshed(memory), expected_hash)
        typed = reading.parse(data, path=entry.path, modified=before.updated)
        if typed.note.id != memory.id:
            raise MememError(f"Its id must stay {memory.id}")
        for warning in typed.warnings:
            if warning not in entry.problem:
                raise MememError(warning)
        after = self._edited(before, before.changes_to(typed.note))
        if redact_public(before.content) != before.content:
            after = replace(after, content=typed.note.content)  # a secret that was in the file is the user's
        if after != typed.note:
            data = _checked_edit(entry.path, data, typed.note, after)
        self._write(entry.path, data, replacing=entry.data)
        return Memory.objects.get(id=memory.id)

    def mask_secrets(self, memory: Memory) -> None:
        """Take the secrets out of the file of a note, if only the miner has written it."""
        entry, note = _open(memory)
        if entry.file_hash == memory.file_hash and not memory.by_human:
            untitled = replace(note, title="")  # a title that follows the text is masked as it is read
            data = _checked_edit(entry.path, entry.data, untitled, self._signed(screening.cleaned(note)))
            self._write(entry.path, data, replacing=entry.data)

    def deprecate(self, memory: Memory, *, successor: Memory | None = None, reason: str = "") -> Memory:
        self.unlink_conflicts(memory)
        return self.update(
            memory,
            status=Status.DEPRECATED.value,
            valid_to=timezone.localdate(),
            replaced_by=successor.id if successor else "",
            reason=reason,
            contradicts=[],
        )

    def link_conflict(self, memory: Memory, rival: Memory) -> None:
        """Mark the rival too, unless it is another project's, which this conflict must not change."""
        with suppress(NotFoundError, UnreadableNoteError):  # the memory is flagged, even if the other file is stuck
            rival = refreshed(rival)
            if rival.project_id == memory.project_id:
                self.update(rival, contradicts=distinct([*rival.contradicts, memory.id]))

    def unlink_conflicts(self, memory: Memory) -> None:
        """Take this memory out of the `contradicts` of the notes that it names."""
        for rival in Memory.objects.named(refreshed(memory).contradicts):
            left = [id for id in rival.contradicts if not memory.id.startswith(id)]
            settled = {"reason": ""} if not left and rival.status == Status.ACTIVE else {}
            self.update(rival, contradicts=left, **settled)

    def delete(self, memory: Memory) -> None:
        path = refreshed(memory).path
        self.unlink_conflicts(memory)
        vault_files.move_to_trash(path)
        rows.drop([path], self.author)

    def _edited(self, before: Note, fields: dict[str, Any]) -> Note:
        """Return the note with these fields, cleaned, retitled, dated and screened as the edit requires."""
        proposed = replace(before, **fields)
        proposed = replace(proposed, paths=screening.repository_paths(proposed))
        # Only what changes is cleaned: a secret that the user typed elsewhere in the file is theirs.
        safe = screening.cleaned(proposed)
        changed = {key: getattr(safe, key) for key in fields if fields[key] != getattr(before, key)}
        if "tags" in changed:
            changed["tags"] = _valid_tags(safe.tags, theirs=before.tags)
        if "content" in changed:
            changed["content"] = redact_public(proposed.content)
            if before.title == title_from(before.content):
                changed.setdefault("title", title_from(changed["content"]))
        after = replace(before, **changed)
        if after.digest == before.digest:
            return after
        updated = fields.get("updated") or timezone.localdate()
        if before.source_type == SourceType.MINED and not before.checksum:
            after = replace(after, checksum=before.digest)
        return self._signed(screening.held_if_steering(replace(after, updated=updated)))

    def _signed(self, note: Note) -> Note:
        return replace(note, checksum=note.digest) if self.author.actor == MINER else note

    def _write(self, path: str, data: bytes, *, replacing: bytes | None) -> None:
        file = vault_files.file(path)

        def check_unchanged() -> None:
            if (file.read_bytes() if file.exists() else None) != replacing:
                raise ConflictError(f"{path} changed while memem was writing it; try again")

        reading.read_parts(data)  # never write what could not be read back
        with vault_files.writing():
            write_atomically(file, data, check=check_unchanged, mode=BY_UMASK)
        if entry := vault_files.read(path):
            rows.put([entry], self.author)


def _valid_tags(tags: list[str], *, theirs: list[str]) -> list[str]:
    """Spell tags as Obsidian takes them, except those that the user wrote into the file."""
    valid = [tag if tag in theirs else values.obsidian_tag(tag) for tag in tags]
    return distinct(tag for tag in valid if tag)


def _with_hidden_text(memory: Memory, old: str, content: str, saw_private: bool) -> str:
    """Keep the secrets and private passages of the `old` text through an edit that began without them."""
    shown = redact_public(old) if saw_private else clean(old)
    if content.strip() == shown.strip():
        return old
    if MASK in content and redact_public(old) != old:
        raise MememError(f"{memory.path} holds a secret that this edit would overwrite; edit it in the vault")
    if saw_private:
        return content
    versions = Event.objects.filter(memory_id=memory.id, before__has_key="layout").order_by("-pk")
    for version in versions.values_list("before", flat=True):
        if version and version["content"].strip() == content.strip():
            return private.put_back(old, content, version["layout"])
    return private.carried_over(old, content)


def _checked_edit(path: str, data: bytes, before: Note, after: Note) -> bytes:
    """Return the edited file, having checked that it reads back as intended."""
    data = writing.edit(data, before, after)
    with suppress(UnreadableNoteError):
        result = reading.parse(data, path=path, modified=after.updated).note
        if (result.id, result.status, result.project) == (after.id, after.status, after.project):
            return data
    raise UnreadableNoteError(f"{path} is laid out in a way that memem cannot edit safely; edit it by hand")


def refile_notes(change: Change, memories: list[Memory], old: str, new: str) -> None:
    """Write the new project into these notes, and into a tag that names the old one."""
    for memory in memories:
        # A file that memem cannot edit keeps its old name, which leads to the new one.
        with suppress(NotFoundError, UnreadableNoteError):
            tags = [new if tag == old else tag for tag in refreshed(memory).tags]
            change.update(memory, project=new, tags=tags)


def move_strays() -> None:
    """Move what was written here under a name that has turned out to be another repository's."""
    for old, new in store.current().strays.items():
        new = projects.canonical(new)
        written_here = Event.objects.filter(op=audit.SAVE, project=old).exclude(actor=audit.VAULT).values("memory_id")
        strays = list(Memory.objects.filter(project=projects.canonical(old), id__in=written_here))
        keys = store.rows_of(old)
        keys.pop(Event._meta.db_table, None)  # the audit trail also tells of the other repository's notes
        store.move_rows(keys, old, new)
        with store.editing() as record:  # before the notes move, since that is itself a change that leads here
            record.strays.pop(old, None)
        label = f"the move of this machine's notes from {old} to {new}"
        with audit.action(label), change(audit.MINER) as move:
            refile_notes(move, strays, old, new)
        store.refile_former_names()

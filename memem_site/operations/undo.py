"""Undoing a change set, in every app. The undo is a change set too, and can be undone in turn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from django.template.defaultfilters import pluralize
from pydantic import TypeAdapter

from memem_site.operations import renaming
from memories.curation import review
from memories.errors import ChangedSinceError, ConflictError, MememError, NotFoundError, UnreadableNoteError
from memories.exchange.merge_driver import merged_list
from memories.models import Event, Memory
from memories.notes.note import Note, Status
from memories.vault import audit, rows, vault_files, writer

_SNAPSHOT = TypeAdapter(Note)

# For the parts of an action that are no change to a note. They are taken back before the notes are.
_STEP_UNDOERS = {
    review.PROPOSAL_SETTLED: review.undo_settling,
    renaming.RENAME: renaming.undo,
    renaming.UNRENAME: renaming.redo,
}
_MAIN_FIELDS = {"title", "content", "project", "status"}
_BOOKKEEPING_FIELDS = {"updated", "checksum"}
# These go back if they can, but a later change to them is no reason to ask.
_MINOR_FIELDS = {
    *("valid_to", "reason", "reviewed", "triggers_checked", "conditions_checked", "sessions"),
    *("evidence", "said_by", "said_at", "branch", "source_session"),
}
_FIELD_WORDS = {"content": "text", "replaced_by": "successor", "pinned": "pin", "only_on_branch": "branch"}
_OP_WORDS = {
    audit.SAVE: "saving",
    audit.DELETE: "deletion",
    audit.LEAVE: "removal",
    audit.RETURN: "return",
    "deprecate": "deprecation",
    "restore": "restoring",
    "hold": "holding",
}


@dataclass(frozen=True)
class UndoResult:
    what: str
    change: str  # the undo's own set
    memories: list[str]  # the ids of those that it changed
    skipped: list[str]  # what could not be put back
    did_something: bool

    @property
    def message(self) -> str:
        if not self.did_something:
            return f"Nothing changed: there is nothing left to take back of {self.what}."
        count = len(self.memories)
        changed = f", which changed {count:,} memor{pluralize(count, 'y,ies')}" if count else ""
        return f"Undone. That was {self.what}{changed}."


def last_action() -> str:
    """Return the id of the latest change set that stands, ignoring edits by hand and the miner's upkeep."""
    for event in Event.objects.standing().exclude(actor=audit.VAULT).order_by("-pk").iterator(100):
        if event.actor != audit.MINER or _is_significant(event):
            return event.change
    raise NotFoundError("There is no action to undo.")


def find_change_set(id: str) -> str:
    """Return a change set's whole id, given its first eight characters or more."""
    found = list(Event.objects.filter(change__startswith=id).values_list("change", flat=True).distinct()[:2])
    if len(id) < 8 or len(found) != 1:
        raise NotFoundError(f"No single change has the id {id[:40]!r}; `memem events` lists them.")
    return found[0]


def undo_change_set(change_id: str, *, force: bool = False) -> UndoResult:
    """Take back what a change set did. Raises ChangedSinceError if that would overwrite a later change."""
    events = Event.objects.filter(change=change_id).order_by("-pk")
    what = describe(list(events.reverse()[:50]))
    with audit.action(f"the undoing of {what}") as changes, writer.change(audit.USER) as change:
        standing = list(events.filter(undone_by=""))
        if not standing:
            raise MememError(f"Nothing changed: {what} was taken back already.")
        if events.filter(op=audit.ERASE).exists():
            raise MememError("An erasure has no undo. For an earlier action, name its change from `memem events`.")
        by_memory: dict[str, list[Event]] = defaultdict(list)
        for event in standing:
            by_memory[event.memory_id].append(event)
        steps = by_memory.pop("", [])
        if not force and (obstacles := list(filter(None, map(_obstacle, by_memory.values())))):
            raise ChangedSinceError(what, obstacles)
        for step in steps:
            if step.op not in _STEP_UNDOERS:
                raise MememError(f"This version of memem cannot take back a step of the kind {step.op!r}.")
            _STEP_UNDOERS[step.op](change, step)
        skipped = [_revert_memory(change, each) for each in by_memory.values()]
        Event.objects.filter(undone_by=change_id).update(undone_by="")  # what this set had undone stands again
        events.filter(undone_by="", pk__lte=standing[0].pk).update(undone_by=changes.id)
    changed = Event.objects.filter(change=changes.id).exclude(memory_id="").values_list("memory_id", flat=True)
    ids = list(dict.fromkeys(changed))
    return UndoResult(what, changes.id, ids, list(filter(None, skipped)), did_something=bool(ids or steps))


def describe(events: Sequence[Event]) -> str:
    """Name the action behind these events, which are oldest first."""
    if not events:
        raise NotFoundError("That change is no longer in the audit trail.")
    main = next(filter(_is_significant, events), events[0])
    return main.label or f"the {_OP_WORDS.get(main.op, 'edit')} of “{main.title}”"


def changed_fields(event: Event) -> list[str]:
    """Return the fields that an edit changed. A creation or a removal has none."""
    if not (event.before and event.after):
        return []
    return [key for key in event.after if event.before.get(key) != event.after[key] and key not in _BOOKKEEPING_FIELDS]


def _is_significant(event: Event) -> bool:
    return event.op != "update" or not _MAIN_FIELDS.isdisjoint(changed_fields(event))


def _obstacle(events: list[Event]) -> str:
    """Return why one memory cannot simply go back, or nothing if it can. Its events are newest first."""
    newest, memory = events[0], _memory_of(events[0])
    if not newest.after:
        return ""
    if not memory:
        return f"“{newest.title}” has been deleted or has left the vault since" if events[-1].before else ""
    if events[-1].before:
        _, overwritten = _reverse_edits(events, memory.as_note())
    elif memory.forgotten:
        return ""  # undoing a creation only deprecates the note
    else:
        overwritten = _MAIN_FIELDS.intersection(_SNAPSHOT.validate_python(newest.after).changes_to(memory.as_note()))
    fields = " and ".join(sorted(_FIELD_WORDS.get(key, key) for key in overwritten))
    return f"the {fields} of “{memory.title}” changed again since" if fields else ""


def _revert_memory(change: writer.Change, events: list[Event]) -> str:
    """Put one memory back as it was. Returns what could not be, if anything."""
    newest, oldest = events[0], events[-1]
    memory, loss = _memory_of(newest), ""
    if not oldest.before:
        if memory and oldest.op == audit.RETURN:
            change.delete(memory)
        elif memory and memory.status != Status.DEPRECATED:
            change.deprecate(memory, reason="Its creation was undone.")
        return ""
    if not memory and not newest.after:
        loss = _bring_back(change, newest)
        memory = _memory_of(newest)
    if not memory:
        return f"“{newest.title}” is not in the vault, so it was left."
    earlier, _ = _reverse_edits(events, memory.as_note())
    if fields := memory.as_note().changes_to(earlier):
        if earlier.digest != memory.as_note().digest:
            fields["updated"] = earlier.updated  # or the write would set it to today
        change.update(memory, **fields)
    return loss


def _reverse_edits(events: Sequence[Event], note: Note) -> tuple[Note, set[str]]:
    """Return the note without these edits, and the fields in which that overwrites a later change."""
    later = Event.objects.standing().filter(memory_id=note.id, pk__gt=events[-1].pk).exclude(actor=audit.VAULT)
    edited_later = set().union(*map(changed_fields, later.exclude(change=events[-1].change)))  # even if back again
    overwritten = set()
    for event in filter(changed_fields, events):
        before, after = _SNAPSHOT.validate_python(event.before), _SNAPSHOT.validate_python(event.after)
        for key in changed_fields(event):
            was, became, now = getattr(before, key), getattr(after, key), getattr(note, key)
            if now == was or (key in _MINOR_FIELDS and now != became):
                continue
            if isinstance(was, list):
                was = merged_list(became, was, now)  # later additions and removals are kept
            elif now != became or key in edited_later:
                overwritten.add(key)
            note = replace(note, **{key: was})
            if key in ("title", "content"):
                note = replace(note, updated=before.updated, checksum=before.checksum)
    return note, overwritten - _MINOR_FIELDS


def _memory_of(event: Event) -> Memory | None:
    """Return the event's memory as its file now is, or None if that is gone or unreadable."""
    try:
        return writer.refreshed(Memory.objects.get(id=event.memory_id))
    except (Memory.DoesNotExist, NotFoundError, UnreadableNoteError):
        return None


def _bring_back(change: writer.Change, removal: Event) -> str:
    """Restore a removed note from the trash, or else from its snapshot. Returns what it then lacks."""
    assert removal.before
    if file := removal.before.get("file"):
        path = file["path"]
        if vault_files.stamp(path):
            raise ConflictError(f"{path} is still in the vault; mend that file instead.")
        if vault_files.restore_from_trash(path, file["file_hash"]) and (entry := vault_files.read(path)):
            rows.put([entry], change.author)
            return ""
    change.create(_SNAPSHOT.validate_python(removal.before))
    return (
        f"The file of “{removal.title}” is not in the trash, so the note was rebuilt from its history, "
        "which holds no private passages, secrets or keys of your own."
    )

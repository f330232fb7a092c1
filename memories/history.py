"""Undoing a change set. The undo is a change set too, and can be undone in turn."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from django.template.defaultfilters import pluralize

from memories import proposals
from memories.curation import reversal
from memories.curation.reversal import changed_fields as changed_fields
from memories.errors import ChangedSinceError, ConflictError, MememError, NotFoundError, UnreadableNoteError
from memories.models import Event, Memory
from memories.note import Note, Status
from memories.storage import audit, changesets, rows, trash, vault, writer

# How to take back each `op` that is no change to a note. These run before the set's notes go back.
UNDOERS: dict[str, Callable[[writer.Change, Event], None]] = {proposals.OP: proposals.undo_settling}

_DOINGS = {
    audit.SAVE: "saving",
    audit.DELETE: "deletion",
    audit.LEAVE: "removal",
    audit.RETURN: "return",
    "deprecate": "deprecation",
    "restore": "restoring",
    "hold": "holding",
}
_MATTERS = {"title", "content", "project", "status"}


@dataclass(frozen=True)
class Undone:
    what: str
    change: str  # the undo's own set
    memories: list[str]  # the ids of those that it changed
    skipped: list[str]  # why others were left
    did_something: bool

    @property
    def message(self) -> str:
        if not self.did_something:
            return f"Nothing changed: there is nothing left to take back of {self.what}."
        count = len(self.memories)
        changed = f", which changed {count:,} memor{pluralize(count, 'y,ies')}" if count else ""
        return f"Undone. That was {self.what}{changed}."


def last_action() -> str:
    """The latest change set that stands. Edits by hand and the miner's upkeep, such as cues, are no actions."""
    for event in Event.objects.standing().exclude(actor=audit.VAULT).order_by("-pk").iterator(100):
        if event.actor != audit.MINER or _matters(event):
            return event.change
    raise NotFoundError("There is no action to undo.")


def find_set(id: str) -> str:
    """A change set's whole id, from its first eight characters or more."""
    found = list(Event.objects.filter(change__startswith=id).values_list("change", flat=True).distinct()[:2])
    if len(id) < 8 or len(found) != 1:
        raise NotFoundError(f"No single change has the id {id[:40]!r}; `memem events` lists them.")
    return found[0]


def undo(event: Event, *, force: bool = False) -> Undone:
    """Take back an event, and the others of its change set."""
    return undo_set(event.change, force=force)


def undo_set(change_id: str, *, force: bool = False) -> Undone:
    """Take back what a set changed. If that has changed again since, only `force` does."""
    events = Event.objects.filter(change=change_id).order_by("-pk")
    what = describe(list(events.reverse()[:50]))
    with changesets.action(f"the undoing of {what}") as changes, writer.change(audit.USER) as change:
        standing = list(events.filter(undone_by=""))
        if not standing:
            raise MememError(f"Nothing changed: {what} was taken back already.")
        if any(event.op == audit.ERASE for event in standing):
            raise MememError("An erasure has no undo. For an earlier action, name its change from `memem events`.")
        by_memory: dict[str, list[Event]] = defaultdict(list)
        for event in standing:
            by_memory[event.memory_id].append(event)
        steps = by_memory.pop("", [])
        obstacles = list(filter(None, map(_obstacle, by_memory.values())))
        if obstacles and not force:
            raise ChangedSinceError(what, obstacles)
        for step in steps:
            UNDOERS[step.op](change, step)
        skipped = list(filter(None, [_revert(change, each) for each in by_memory.values()]))
        Event.objects.filter(undone_by=change_id).update(undone_by="")  # what this set had undone stands again
        events.filter(undone_by="", pk__lte=standing[0].pk).update(undone_by=changes.id)
    changed = Event.objects.filter(change=changes.id).exclude(memory_id="").values_list("memory_id", flat=True)
    ids = list(dict.fromkeys(changed))
    return Undone(what, changes.id, ids, skipped, did_something=bool(ids or steps))


def describe(events: Sequence[Event]) -> str:
    """What to call the action behind these events, which are oldest first."""
    if not events:
        raise NotFoundError("That change is no longer in the audit trail.")
    main = next(filter(_matters, events), events[0])
    return main.label or f"the {_DOINGS.get(main.op, 'edit')} of “{main.title}”"


def _matters(event: Event) -> bool:
    return event.op != "update" or bool(_MATTERS.intersection(changed_fields(event)))


def _obstacle(events: list[Event]) -> str:
    """Why one memory cannot simply go back."""
    newest, oldest = events[0], events[-1]
    if not newest.after:
        return ""
    if not (memory := _present(newest)):
        return f"“{newest.title}” has been deleted or has left the vault since" if oldest.before else ""
    plan = reversal.of_edits if oldest.before else reversal.of_creation
    if fields := plan(events, audit.snapshot(memory)).obstacle:
        return f"the {fields} of “{memory.title}” changed again since"
    return ""


def _revert(change: writer.Change, events: list[Event]) -> str:
    """Put one memory back. Returns why it could not be."""
    newest, oldest = events[0], events[-1]
    if oldest.before and not newest.after and not _present(newest):
        _bring_back(change, newest)
    if not (memory := _present(newest)):
        return f"“{newest.title}” is not in the vault, so it was left." if oldest.before else ""
    if oldest.before:
        if fields := reversal.of_edits(events, audit.snapshot(memory)).fields:
            change.update(memory, **reversal.as_values(fields))
    elif oldest.op == audit.RETURN:
        change.delete(memory)
    elif memory.status != Status.DEPRECATED:
        change.deprecate(memory, reason="Its creation was undone.")
    return ""


def _present(event: Event) -> Memory | None:
    memory = Memory.objects.filter(id=event.memory_id).first()
    try:
        return writer.refreshed(memory) if memory else None
    except (NotFoundError, UnreadableNoteError):
        return None


def _bring_back(change: writer.Change, removal: Event) -> None:
    """The file itself if the trash has it, since a snapshot lacks the user's own keys and private passages."""
    assert removal.before
    values = reversal.as_values(removal.before)
    file = values.pop("file", None)
    if file and vault.stamp(file["path"]):
        raise ConflictError(f"{file['path']} is still in the vault; mend that file instead.")
    if file and trash.take_back(**file) and (entry := vault.read(file["path"])):
        rows.put([entry], change.author)
    else:
        change.create(Note(**values))

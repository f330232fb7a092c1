"""The audit trail: an Event row with both versions of a note, and a line in events.jsonl.

All the events of one action are a change set: one entry in the history, and one undo.
"""

import hashlib
import json
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from django.dispatch import Signal

from memories.models import Event, Memory
from memories.notes.note import Status
from memories.system import state
from memories.system.files import append_line, write_atomically

USER, MINER, IMPORT, VAULT = "user", "miner", "import", "vault"
SAVE, DELETE, LEAVE, RETURN = "save", "delete", "leave", "return"  # a note that leaves may well return
ERASE = "erase"
MAX_EVENTS = 50_000
MAX_LOG_BYTES = 5_000_000

_STATUS_OPS: dict[str, str] = {Status.ACTIVE: "restore", Status.DEPRECATED: "deprecate", Status.HELD: "hold"}
_SHOWN_ON_PAGES = ("title", "content", "project", "kind", "status", "importance")

# Sent once, with `changes`, after an action that wrote anything.
vault_changed = Signal()


@dataclass
class ChangeSet:
    id: str
    label: str = ""  # what the history calls it, such as "the mining of session 1a2b3c4d"
    wrote: bool = False
    read_vault: bool = False  # it took in files that were changed outside memem
    retracted: bool = False  # memem retired, removed or rewrote a note, so a page that shows it is now wrong


_open_change_set: ContextVar[ChangeSet | None] = ContextVar("change_set", default=None)


@contextmanager
def action(label: str = "", *, name: str = "") -> Iterator[ChangeSet]:
    """Make all the writes inside one change set. It holds no lock, and inside another action it joins that one.

    Actions of the same `name` are one set, in whatever task or process they run.
    """
    if outer := _open_change_set.get():
        yield outer
        return
    id = hashlib.sha256(name.encode()).hexdigest()[:32] if name else uuid.uuid4().hex
    changes = ChangeSet(id, label)
    token = _open_change_set.set(changes)
    try:
        yield changes
    finally:
        _open_change_set.reset(token)
        if changes.wrote:
            vault_changed.send(ChangeSet, changes=changes)


def current_change_set() -> ChangeSet:
    """Return the open action's set. A write outside any action is a set of its own."""
    return _open_change_set.get() or ChangeSet(uuid.uuid4().hex)


@dataclass(frozen=True)
class Author:
    """Who makes a change. All the events of one Author are undone together."""

    actor: str
    change: str = field(default_factory=lambda: current_change_set().id)


def record(author: Author, versions: Sequence[tuple[Memory | None, Memory | None]], *, op: str = "") -> None:
    """Log each change from one version to the next. Without `op`, the versions tell what it was."""
    _store([event for before, after in versions if (event := _event(author, before, after, op))])


def record_step(author: Author, op: str, title: str, *, project: str, before: Any, after: Any) -> None:
    """Log a part of an action that is no change to a note. Undo must know each such `op`."""
    step = Event(op=op, actor=author.actor, change=author.change, title=title, project_id=project)
    step.before, step.after = before, after
    _store([step])


def _store(events: list[Event]) -> None:
    if not events:
        return
    changes = current_change_set()
    changes.wrote = True
    for event in events:
        if event.actor != VAULT:
            event.label = changes.label
            changes.retracted |= _retracts(event)
    Event.objects.bulk_create(events)
    append_line(state.path("events.jsonl"), "\n".join(map(_line, events)), rotate_at=MAX_LOG_BYTES)


def _retracts(event: Event) -> bool:
    """Return whether the event makes a generated page that shows the note wrong."""
    if not (event.memory_id and event.before):
        return False
    return not event.after or any(event.before[key] != event.after[key] for key in _SHOWN_ON_PAGES)


def trim() -> None:
    """Delete all but the newest events."""
    if newest := Event.objects.order_by("-pk").values_list("pk", flat=True).first():
        Event.objects.filter(pk__lte=newest - MAX_EVENTS).delete()


def erase_from_log(ids: Collection[str]) -> None:
    marks = [json.dumps(id, ensure_ascii=False).encode() for id in ids]
    for file in state.path("").glob("events.jsonl*"):
        lines = file.read_bytes().splitlines(keepends=True)
        write_atomically(file, b"".join(line for line in lines if not any(mark in line for mark in marks)))


def snapshot(memory: Memory) -> dict[str, object]:
    """Return a memory's note fields as JSON values."""
    fields = vars(memory.as_note())
    return {key: value.isoformat() if isinstance(value, date) else value for key, value in fields.items()}


def _event(author: Author, before: Memory | None, after: Memory | None, op: str) -> Event | None:
    memory = after or before
    if not memory or (before and after and before.as_note() == after.as_note()):
        return None
    whereabouts = {} if after else {"file": {"path": memory.path, "file_hash": memory.file_hash}}
    return Event(
        op=op or _op(before, after),
        # Edits that one sweep happens to find together have nothing to do with each other.
        change=uuid.uuid4().hex if author.actor == VAULT else author.change,
        actor=author.actor,
        memory_id=memory.id,
        title=memory.title,
        project_id=memory.project_id,
        before=snapshot(before) | whereabouts if before else None,
        after=snapshot(after) if after else None,
    )


def _op(before: Memory | None, after: Memory | None) -> str:
    if not after:
        return DELETE
    if not before:
        return SAVE
    return "update" if before.status == after.status else _STATUS_OPS[after.status]


def _line(event: Event) -> str:
    fields = {key: event.serializable_value(key) for key in ("op", "memory_id", "actor", "title", "project")}
    return json.dumps({"timestamp": event.timestamp.isoformat(), **fields}, ensure_ascii=False)

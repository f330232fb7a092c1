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

# Sent once, with `changes`, after an action that wrote anything.
vault_changed = Signal()


@dataclass
class ChangeSet:
    id: str
    label: str = ""  # what the history calls it, such as "the mining of session 1a2b3c4d"
    wrote: bool = False
    read_vault: bool = False  # it took in files that were changed outside memem
    retracted: bool = False  # memem changed or removed a note, so a page that shows it may now be wrong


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


def record(author: Author, versions: Sequence[tuple[Memory | None, Memory | None]], *, op: str = SAVE) -> None:
    """Log each change from one version to the next. `op` is for a note that came or went."""
    events = []
    for old, new in versions:
        before, after = _snapshot(old), _snapshot(new)
        if before == after:
            continue
        memory = new or old
        assert memory
        event = Event(op=op, memory_id=memory.id, title=memory.title, project_id=memory.project_id)
        event.before, event.after = before, after
        if old and new:
            event.op = "update" if old.status == new.status else _STATUS_OPS[new.status]
        elif before:
            before["file"] = {"path": memory.path, "file_hash": memory.file_hash}
        events.append(event)
    store(author, events)


def store(author: Author, events: list[Event]) -> None:
    """Add events to the author's change set."""
    if not events:
        return
    changes = current_change_set()
    changes.wrote = True
    lines = []
    for event in events:
        event.actor = author.actor
        if author.actor == VAULT:  # edits that one sweep happens to find together have nothing to do with each other
            event.change = uuid.uuid4().hex
        else:
            event.change, event.label = author.change, changes.label
            changes.retracted |= bool(event.before)
        fields = {key: event.serializable_value(key) for key in ("op", "memory_id", "actor", "title", "project")}
        lines.append(json.dumps({"timestamp": event.timestamp.isoformat(), **fields}, ensure_ascii=False))
    Event.objects.bulk_create(events)
    append_line(state.path("events.jsonl"), "\n".join(lines), rotate_at=MAX_LOG_BYTES)


def trim() -> None:
    """Delete all but the newest events."""
    if newest := Event.objects.order_by("-pk").values_list("pk", flat=True).first():
        Event.objects.filter(pk__lte=newest - MAX_EVENTS).delete()


def erase_from_log(ids: Collection[str]) -> None:
    marks = [json.dumps(id, ensure_ascii=False).encode() for id in ids]
    for file in state.path("").glob("events.jsonl*"):
        lines = file.read_bytes().splitlines(keepends=True)
        write_atomically(file, b"".join(line for line in lines if not any(mark in line for mark in marks)))


def _snapshot(memory: Memory | None) -> dict[str, object] | None:
    """Return a memory's note fields as JSON values."""
    if not memory:
        return None
    fields = vars(memory.as_note())
    return {key: value.isoformat() if isinstance(value, date) else value for key, value in fields.items()}

"""The audit trail: an Event row, with both versions of the note, and a line in events.jsonl."""

import json
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from memories.models import Event, Memory
from memories.note import Status
from memories.storage import changesets
from memories.system import state
from memories.system.files import append_line, write_atomically

USER, MINER, IMPORT, VAULT = "user", "miner", "import", "vault"
SAVE, DELETE, LEAVE, RETURN = "save", "delete", "leave", "return"  # a note that leaves may well return
ERASE = "erase"
MAX_EVENTS = 50_000
MAX_LOG_BYTES = 5_000_000

_STATUS_OPS: dict[str, str] = {Status.ACTIVE: "restore", Status.DEPRECATED: "deprecate", Status.HELD: "hold"}
_SHOWN_ON_PAGES = ("title", "content", "project", "kind", "status", "importance")


@dataclass(frozen=True)
class Author:
    """Who makes a change. All the events of one Author are undone together."""

    actor: str
    change: str = field(default_factory=lambda: changesets.current().id)


def record(author: Author, versions: Sequence[tuple[Memory | None, Memory | None]], *, op: str = "") -> None:
    """Log each change from one version to the next. Without `op`, the versions tell what it was."""
    _store([event for before, after in versions if (event := _event(author, before, after, op))])


def record_step(author: Author, op: str, title: str, *, project: str, before: Any, after: Any) -> None:
    """Log a part of an action that is no change to a note. `history` knows how to take back each such `op`."""
    step = Event(op=op, actor=author.actor, change=author.change, title=title, project_id=project)
    step.before, step.after = before, after
    _store([step])


def _store(events: list[Event]) -> None:
    if not events:
        return
    changes = changesets.current()
    changes.wrote = True
    for event in events:
        if event.actor != VAULT:
            event.label = changes.label
            changes.retracted |= _retracts(event)
    Event.objects.bulk_create(events)
    append_line(state.path("events.jsonl"), "\n".join(map(_line, events)), rotate_at=MAX_LOG_BYTES)


def _retracts(event: Event) -> bool:
    if not (event.memory_id and event.before):
        return False
    return not event.after or any(event.before[key] != event.after[key] for key in _SHOWN_ON_PAGES)


def trim() -> None:
    if newest := Event.objects.order_by("-pk").values_list("pk", flat=True).first():
        Event.objects.filter(pk__lte=newest - MAX_EVENTS).delete()


def erase_from_log(ids: Collection[str]) -> None:
    marks = [json.dumps(id, ensure_ascii=False).encode() for id in ids]
    for file in state.path("").glob("events.jsonl*"):
        lines = file.read_bytes().splitlines(keepends=True)
        write_atomically(file, b"".join(line for line in lines if not any(mark in line for mark in marks)))


def snapshot(memory: Memory) -> dict[str, Any]:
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

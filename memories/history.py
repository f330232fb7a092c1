"""Earlier versions of a memory, and undoing a change."""

from datetime import date, datetime
from typing import Any

from memories import queries
from memories.errors import ConflictError
from memories.generated import pages
from memories.models import Event, Memory
from memories.note import Note, Status
from memories.storage import audit, rescan, trash, vault, writer

_BOOKKEEPING = ("updated", "checksum")


def undo(event: Event) -> None:
    """Take back an event, and the others of the same change. The undo is itself a change."""
    events = list(Event.objects.filter(change=event.change).order_by("-pk"))
    with writer.change(audit.USER) as change:
        _check_text_is_unchanged(events)
        for each in events:
            _revert(change, each)
    pages.refresh()


def changed_fields(event: Event) -> list[str]:
    if not (event.before and event.after):
        return []
    return [key for key in event.after if event.before.get(key) != event.after[key] and key not in _BOOKKEEPING]


def _check_text_is_unchanged(events: list[Event]) -> None:
    for event in {each.memory_id: each for each in reversed(events)}.values():
        if rewritten := {"title", "content"}.intersection(changed_fields(event)):
            now = audit.snapshot(writer.refreshed(queries.get_memory(event.memory_id)))
            if any(now[key] != (event.after or {})[key] for key in rewritten):
                raise ConflictError(f"“{event.title}” was edited after that change; undo the later edit first.")


def _revert(change: writer.Change, event: Event) -> None:
    memory = Memory.objects.filter(id=event.memory_id).first()
    if not event.before:
        if memory and memory.status != Status.DEPRECATED:
            change.deprecate(memory, reason="Its creation was undone.")
    elif not event.after:
        if not memory:
            _bring_back(change, _values(event.before))
    elif memory:
        earlier = _values(event.before)
        change.update(memory, **{key: earlier[key] for key in changed_fields(event)})


def _bring_back(change: writer.Change, values: dict[str, Any]) -> None:
    """The file itself if the trash has it, since a snapshot lacks the user's own keys and private passages."""
    file = values.pop("file", None)
    if file and vault.file(file["path"]).exists():
        raise ConflictError(f"{file['path']} is still in the vault; mend that file instead.")
    if file and trash.take_back(**file):
        rescan.refresh([file["path"]])
    else:
        change.create(Note(**values))


def _values(snapshot: dict[str, Any]) -> dict[str, Any]:
    days = {key: date.fromisoformat(snapshot[key]) for key in ("created", "updated", "valid_to") if snapshot[key]}
    said_at = datetime.fromisoformat(snapshot["said_at"]) if snapshot["said_at"] else None
    return snapshot | days | {"said_at": said_at}

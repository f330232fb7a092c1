"""What it takes to put one memory back as it was before a change set, and what stands in the way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from memories.models import Event
from memories.storage import audit

Snapshot = dict[str, Any]

_BOOKKEEPING = ("updated", "checksum")
_ESSENCE = ("title", "content", "project", "status")
# These go back if they can, but a later change to them is no reason to ask.
_INCIDENTAL = {"valid_to", "reason", "reviewed", "triggers_checked", "evidence", "said_by", "said_at", "branch"}
_INCIDENTAL |= {"source_session"}
_WORDS = {"content": "text", "replaced_by": "successor", "pinned": "pin", "only_on_branch": "branch"}


@dataclass
class Reversal:
    fields: Snapshot = field(default_factory=dict)  # the values to write
    changed_since: set[str] = field(default_factory=set)  # the fields whose later change that would overwrite

    @property
    def obstacle(self) -> str:
        return " and ".join(sorted(_WORDS.get(key, key) for key in self.changed_since))


def changed_fields(event: Event) -> list[str]:
    if not (event.before and event.after):
        return []
    return [key for key in event.after if event.before.get(key) != event.after[key] and key not in _BOOKKEEPING]


def of_edits(events: Sequence[Event], now: Snapshot) -> Reversal:
    """`events` are one memory's, newest first. Only the fields that they changed are touched."""
    state, reversal = dict(now), Reversal()
    touched_later = _touched_later(events)
    for event in events:
        for key in changed_fields(event):
            assert event.before and event.after
            before, after = event.before[key], event.after[key]
            if state[key] == before:
                continue
            if isinstance(before, list):
                state[key] = _list_reversed(state[key], before, after)
            elif key not in _INCIDENTAL:
                if state[key] != after or key in touched_later:
                    reversal.changed_since.add(key)
                state[key] = before
            elif state[key] == after:
                state[key] = before
            if key in ("title", "content"):
                state |= {name: event.before[name] for name in _BOOKKEEPING}
    reversal.fields = {key: value for key, value in state.items() if value != now[key]}
    if reversal.fields.keys() & {"title", "content"}:
        reversal.fields["updated"] = state["updated"]  # or the write would set it to today
    return reversal


def of_creation(events: Sequence[Event], now: Snapshot) -> Reversal:
    as_left = events[0].after or now
    is_retired = now["status"] == "deprecated" and not now["replaced_by"]
    return Reversal(changed_since={key for key in _ESSENCE if now[key] != as_left[key] and not is_retired})


def as_values(snapshot: Snapshot) -> dict[str, Any]:
    """A Note's fields, from their JSON."""
    values = dict(snapshot)
    for key in ("created", "updated", "valid_to"):
        if values.get(key):
            values[key] = date.fromisoformat(values[key])
    if values.get("said_at"):
        values["said_at"] = datetime.fromisoformat(values["said_at"])
    return values


def _list_reversed(now: list[str], before: list[str], after: list[str]) -> list[str]:
    """Later additions and removals stay."""
    kept = [item for item in before if item in now or item not in after]
    return kept + [item for item in now if item not in before and item not in after]


def _touched_later(events: Sequence[Event]) -> set[str]:
    """A field may have been changed and changed back, which its value does not show."""
    oldest = events[-1]
    later = Event.objects.standing().filter(memory_id=oldest.memory_id, pk__gt=oldest.pk)
    others = later.exclude(change=oldest.change).exclude(actor=audit.VAULT)
    return {key for event in others for key in changed_fields(event)}

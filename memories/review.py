"""Settling held memories and conflicts."""

from collections.abc import Sequence
from datetime import datetime, time
from typing import Literal

from django.db.models import QuerySet
from django.utils import timezone

from memories.models import Memory
from memories.note import Status
from memories.services import approve
from memories.services import rivals_of as rivals_of
from memories.storage import writer
from memories.storage.audit import USER

Choice = Literal["new", "old", "both", "reject"]

_REJECTED = "Rejected in review."


def inbox() -> QuerySet[Memory]:
    return Memory.objects.filter(needs_review=True).order_by("key")


def dispute_of(memory: Memory) -> list[Memory]:
    """This memory, its rivals and theirs, newest first."""
    sides = [memory]
    for side in sides:  # which grows as rivals are found
        sides.extend([rival for rival in rivals_of(side) if rival not in sides])
    return sorted(sides, key=lambda each: (stated_at(each), each.key), reverse=True)


def stated_at(memory: Memory) -> datetime:
    return memory.said_at or timezone.make_aware(datetime.combine(memory.updated, time()))


def challenger(sides: Sequence[Memory]) -> Memory:
    """The newest of those that asked for the review."""
    return next((each for each in sides if each.needs_review), sides[0])


def keep_only(kept: Memory, sides: Sequence[Memory]) -> None:
    with writer.change(USER) as change:
        kept = _approved(change, kept)
        for side in sides:
            if side != kept:
                change.deprecate(side, successor=kept)


def keep_all(sides: Sequence[Memory]) -> None:
    with writer.change(USER) as change:
        for side in sides:
            _approved(change, side)


def reject(memory: Memory, *, successor: Memory | None = None) -> None:
    with writer.change(USER) as change:
        change.deprecate(memory, successor=successor, reason=_REJECTED)


def settle(memory: Memory, choice: Choice) -> None:
    """Keep the new memory, the old ones or both, or reject the new one. One undo takes it all back."""
    with writer.change(USER):
        memory = writer.refreshed(memory)
        sides = dispute_of(memory)
        new = challenger(sides) if memory.needs_review else memory
        if choice == "new":
            keep_only(new, sides)
        elif choice == "both":
            keep_all(sides)
        else:
            others = [side for side in sides if side != new and choice == "old"]
            reject(new, successor=next(iter(others), None))


def _approved(change: writer.Change, memory: Memory) -> Memory:
    """A memory that was only challenged is left as it is, but for its links."""
    if memory.status == Status.ACTIVE and not memory.needs_review:
        change.unlink_conflicts(memory)
        return change.update(memory, contradicts=[])
    return approve(change, memory)

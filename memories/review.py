"""Settling what awaits the user: held memories and conflicts."""

from typing import Literal

from django.db.models import QuerySet

from memories.generated import pages
from memories.models import Memory
from memories.note import Status
from memories.services import approve
from memories.storage import writer
from memories.storage.audit import USER

Choice = Literal["new", "old", "both", "reject"]


def inbox() -> QuerySet[Memory]:
    return Memory.objects.filter(needs_review=True).order_by("key")


def rivals_of(memory: Memory) -> list[Memory]:
    return list(Memory.objects.named(memory.contradicts).exclude(status=Status.DEPRECATED))


def settle(memory: Memory, choice: Choice) -> None:
    """Keep the new memory, the old ones or both, or reject the new one. One undo takes it all back."""
    with writer.change(USER) as change:
        rivals = rivals_of(writer.refreshed(memory))
        if choice in ("old", "reject"):
            successor = rivals[0] if rivals and choice == "old" else None
            change.deprecate(memory, successor=successor, reason="Rejected in review.")
        else:
            memory = approve(change, memory)
            for rival in rivals if choice == "new" else []:
                change.deprecate(rival, successor=memory)
    pages.refresh()

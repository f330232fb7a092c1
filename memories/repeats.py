"""Counting the sessions in which a memory failed: the user had to say it again, or its error came back."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import Count
from django.utils import timezone

from memories import proposals
from memories.models import Memory, ProposalKind, Repeat, RepeatCause

PROPOSE_AFTER = 2


def count(memory: Memory, session: str, cause: RepeatCause, *, at: datetime | None = None) -> bool:
    """Count a repeat, once for each memory and session. Returns whether it is new."""
    values = {"cause": cause, "timestamp": at or timezone.now()}
    _, is_new = Repeat.objects.get_or_create(memory_id=memory.id, session=session, defaults=values)
    times = Repeat.objects.filter(memory_id=memory.id).count()
    if is_new and times >= PROPOSE_AFTER:
        _propose_strengthening(memory, f"{cause.label}: it has failed in {times} sessions.")
    return is_new


def totals(ids: Iterable[str] | None = None) -> dict[str, int]:
    """How often each memory has failed, by id; those that never did are left out."""
    found = Repeat.objects.all() if ids is None else Repeat.objects.filter(memory_id__in=list(ids))
    return dict(found.values_list("memory_id").annotate(Count("pk")))


def _propose_strengthening(memory: Memory, reason: str) -> None:
    if (memory.commands or memory.paths) and not memory.guard:
        proposals.propose(ProposalKind.GUARD, [memory], reason)
    elif not memory.pinned:
        proposals.propose(ProposalKind.PIN, [memory], reason)

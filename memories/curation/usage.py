"""How memories fare: when they are used, when they match, and when they fail to do their job."""

from collections.abc import Iterable
from datetime import datetime

from django.db import transaction
from django.db.models import Count, F
from django.utils import timezone

from memories.curation import review
from memories.models import Match, Memory, ProposalKind, Repeat, RepeatCause, Usage, WorkDay

PROPOSE_AFTER = 2  # repeats


@transaction.atomic
def count_uses(ids: Iterable[str]) -> None:
    """Count a recall over MCP or a citation by the agent. Being injected or searched for is no use."""
    wanted = set(ids)
    Usage.objects.bulk_create([Usage(memory_id=id) for id in wanted], ignore_conflicts=True)
    Usage.objects.filter(memory_id__in=wanted).update(count=F("count") + 1, last_used=timezone.now())


def record_matches(ids: Iterable[str]) -> None:
    """Record that these memories fitted something today, whether or not they were given."""
    matches = [Match(id, timezone.localdate()) for id in set(ids)]
    Match.objects.bulk_create(matches, update_conflicts=True, unique_fields=["memory_id"], update_fields=["day"])


def record_work_day(project: str) -> None:
    """Record that recall ran in this project today. Only such days count against a memory that never matches."""
    WorkDay.objects.bulk_create([WorkDay(project_id=project, day=timezone.localdate())], ignore_conflicts=True)


def count_repeat(memory: Memory, session: str, cause: RepeatCause, *, at: datetime | None = None) -> bool:
    """Count a session in which the user said it again, or its error came back. Returns whether that is new."""
    values = {"cause": cause, "timestamp": at or timezone.now()}
    _, is_new = Repeat.objects.get_or_create(memory_id=memory.id, session=session, defaults=values)
    times = Repeat.objects.filter(memory_id=memory.id).count()
    if is_new and times >= PROPOSE_AFTER:
        _propose_strengthening(memory, f"{cause.label}: it has failed in {times} sessions.")
    return is_new


def repeat_totals(ids: Iterable[str] | None = None) -> dict[str, int]:
    """Return how often each memory has failed, by id; those that never did are left out."""
    found = Repeat.objects.all() if ids is None else Repeat.objects.filter(memory_id__in=list(ids))
    return dict(found.values_list("memory_id").annotate(Count("pk")))


def _propose_strengthening(memory: Memory, reason: str) -> None:
    if (memory.commands or memory.paths) and not memory.guard:
        review.propose(ProposalKind.GUARD, [memory], reason)
    elif not memory.pinned:
        review.propose(ProposalKind.PIN, [memory], reason)

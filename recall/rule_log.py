"""How rules fare: each time that one was kept, broken, stopped or overruled."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from django.db.models import Count

from mining.trials import arming
from recall.models import RuleEvent, RuleOutcome

MAX_EVENTS = 100_000
OVERRULINGS_TO_DISARM = 3


@dataclass(frozen=True)
class RuleCounts:
    id: str
    kept: int
    broken: int  # the call ran all the same, whether it was only watched or its stop was overruled
    stopped: int


def record(ids: list[str], session: str, project: str, outcome: RuleOutcome) -> None:
    events = [RuleEvent(memory_id=id, session=session, project_id=project, outcome=outcome) for id in ids]
    newest = RuleEvent.objects.bulk_create(events)[-1]
    RuleEvent.objects.filter(pk__lte=newest.pk - MAX_EVENTS).delete()
    if outcome == RuleOutcome.OVERRULED:
        for id in ids:
            if _overrulings_in_a_row(id) >= OVERRULINGS_TO_DISARM:
                arming.disarm(id, OVERRULINGS_TO_DISARM)


def _overrulings_in_a_row(id: str) -> int:
    """Count the latest stops that were overruled."""
    events = RuleEvent.objects.filter(memory_id=id, outcome__in=[RuleOutcome.STOPPED, RuleOutcome.OVERRULED])
    runs = [len(list(run)) for _, run in groupby(events.order_by("-pk").values_list("outcome", flat=True)[:1000])]
    total = 0
    for overruled, stopped in zip(runs[::2], runs[1::2], strict=False):
        total += overruled
        if stopped > overruled:  # one of them was obeyed
            break
    return total


def counts(*, project: str | None = None, since: datetime | None = None, id: str = "") -> list[RuleCounts]:
    """Return the counts of each rule that has been due, the most often broken or stopped first."""
    wanted = {"project": project, "timestamp__gte": since, "memory_id": id}
    events = RuleEvent.objects.filter(**{key: value for key, value in wanted.items() if value})
    by_rule: dict[str, Counter[str]] = defaultdict(Counter)
    for memory_id, outcome, times in events.values_list("memory_id", "outcome").annotate(Count("pk")):
        by_rule[memory_id][outcome] = times
    found = []
    for memory_id, seen in by_rule.items():
        broken = seen[RuleOutcome.BROKEN] + seen[RuleOutcome.OVERRULED]
        found.append(RuleCounts(memory_id, seen[RuleOutcome.KEPT], broken, seen[RuleOutcome.STOPPED]))
    return sorted(found, key=lambda each: -each.broken - each.stopped)

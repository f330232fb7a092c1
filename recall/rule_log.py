"""How rules fare: each time that one was kept, broken, stopped or overruled."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count

from mining.trials import arming
from recall.models import RuleEvent, RuleOutcome

MAX_EVENTS = 100_000


@dataclass(frozen=True)
class RuleCounts:
    id: str
    kept: int
    broken: int  # the call ran all the same, whether it was only watched or its stop was overruled
    stopped: int


def record_outcome(id: str, session: str, project: str, outcome: RuleOutcome) -> None:
    newest = RuleEvent.objects.create(memory_id=id, session=session, project_id=project, outcome=outcome)
    RuleEvent.objects.filter(pk__lte=newest.pk - MAX_EVENTS).delete()
    if outcome == RuleOutcome.OVERRULED and _is_always_overruled(id) and arming.armed_itself(id):
        arming.disarm(id)


def _is_always_overruled(id: str) -> bool:
    """Return whether none of the guard's latest stops was obeyed."""
    events = RuleEvent.objects.filter(memory_id=id, outcome__in=[RuleOutcome.STOPPED, RuleOutcome.OVERRULED])
    latest = list(events.order_by("-pk").values_list("outcome", flat=True)[: 2 * arming.OVERRULINGS_TO_DISARM])
    return latest.count(RuleOutcome.OVERRULED) >= arming.OVERRULINGS_TO_DISARM and latest[-1] == RuleOutcome.STOPPED


def rule_counts(*, project: str | None = None, since: datetime | None = None, id: str = "") -> list[RuleCounts]:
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

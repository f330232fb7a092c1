"""The dashboard's headline: how often a note failed, per ten sessions, week by week."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from django.utils import timezone

from memories.models import Memory, Repeat
from mining.models import Session
from recall.models import Visit

WEEKS = 12
_MOST_NOTES = 5


@dataclass(frozen=True)
class Week:
    monday: date
    sessions: int
    repeats: int

    @property
    def rate(self) -> float:
        return 10 * self.repeats / self.sessions if self.sessions else 0


@dataclass(frozen=True)
class Headline:
    weeks: list[Week]  # oldest first
    notes: list[tuple[Memory, int]]  # those behind the repeats, with how many each had

    @property
    def worked(self) -> list[Week]:
        """The weeks that had a session, latest first."""
        return [week for week in reversed(self.weeks) if week.sessions]

    @property
    def top_rate(self) -> float:
        return max(1, *(week.rate for week in self.weeks))


def headline() -> Headline:
    mondays = [_monday(timezone.now()) - timedelta(weeks=ago) for ago in reversed(range(WEEKS))]
    since = timezone.make_aware(datetime.combine(mondays[0], time()))
    repeats = list(Repeat.objects.filter(timestamp__gte=since))
    # A session may be known from its hooks, from its transcript, or from both.
    sessions: dict[date, set[str]] = defaultdict(set)
    for session, moment in [
        *Visit.objects.filter(started__gte=since).values_list("session", "started"),
        *Session.objects.filter(last_turn_at__gte=since, automated=False).values_list("id", "last_turn_at"),
        *((each.session, each.timestamp) for each in repeats),
    ]:
        sessions[_monday(moment)].add(session)
    by_week = Counter(_monday(each.timestamp) for each in repeats)
    by_note = Counter(each.memory_id for each in repeats)
    memories = Memory.objects.in_bulk(list(by_note), field_name="id")
    return Headline(
        [Week(monday, len(sessions[monday]), by_week[monday]) for monday in mondays],
        [(memories[id], count) for id, count in by_note.most_common() if id in memories][:_MOST_NOTES],
    )


def _monday(moment: datetime | None) -> date:
    day = timezone.localdate(moment)
    return day - timedelta(days=day.weekday())

"""The first page, and its headline: in how many of ten sessions a note failed, week by week."""

from collections import Counter, defaultdict
from dataclasses import astuple, dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from memem_site.admin.base import Page
from memem_site.operations import status
from memories.models import Event, Memory, Repeat
from memories.vault import audit
from mining.llm import ledger
from mining.models import ModelCall, Session
from recall.models import Visit

DAYS = 30
WEEKS = 12
_MOST_NOTES = 5


def page(request: HttpRequest) -> Page:
    report = status.report(serving=True)
    # A note's own date is that of the conversation, which may be long before it was mined.
    added = Event.objects.filter(op=audit.SAVE, timestamp__gte=timezone.now() - timedelta(days=DAYS))
    largest = sorted(report.projects.items(), key=lambda each: -each[1])[:10]
    return Page(
        request,
        "dashboard",
        "Dashboard",
        status=report,
        is_empty=not any(astuple(report.memories)),
        projects=[(name, count, 100 * count // largest[0][1]) for name, count in largest],
        repeats=headline(),
        agents=report.agents,
        added=_chart(Counter(map(timezone.localdate, added.values_list("timestamp", flat=True)))),
        calls=calls_chart(),
        latest=Memory.objects.active().order_by("-updated", "-key")[:8],
    )


def recent_calls() -> QuerySet[ModelCall]:
    """Return the calls of the chart's days that count towards the cap."""
    start = timezone.make_aware(datetime.combine(_days()[0], time()))
    calls = ModelCall.objects.filter(started__gte=start, started__lt=start + timedelta(days=DAYS))
    return calls.exclude(outcome__in=ledger.FREE_OUTCOMES)


def calls_chart() -> dict[str, Any]:
    times = recent_calls().values_list("started", flat=True)
    return _chart(Counter(map(timezone.localdate, times)), cap=settings.MEMEM.daily_calls)


def _chart(counts: dict[date, int], cap: int = 0) -> dict[str, Any]:
    shown = {day: counts.get(day, 0) for day in _days()}
    top = max(1, cap, *shown.values())
    bars = [{"day": day, "count": count, "height": 100 * count // top} for day, count in shown.items()]
    return {
        "bars": bars,
        "total": sum(shown.values()),
        "top": top,
        "cap": cap,
        "cap_height": 100 * cap // top,
    }


def _days() -> list[date]:
    return [timezone.localdate() - timedelta(days=ago) for ago in reversed(range(DAYS))]


@dataclass(frozen=True)
class Week:
    monday: date
    sessions: int
    repeats: int  # the sessions in which any note failed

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
    failed_sessions = {(_monday(each.timestamp), each.session) for each in repeats}
    by_week = Counter(monday for monday, _ in failed_sessions)
    by_note = Counter(each.memory_id for each in repeats)
    memories = Memory.objects.in_bulk(list(by_note), field_name="id")
    return Headline(
        [Week(monday, len(sessions[monday]), by_week[monday]) for monday in mondays],
        [(memories[id], count) for id, count in by_note.most_common() if id in memories][:_MOST_NOTES],
    )


def _monday(moment: datetime | None) -> date:
    day = timezone.localdate(moment)
    return day - timedelta(days=day.weekday())

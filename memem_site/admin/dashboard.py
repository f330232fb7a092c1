"""The first page, with its charts, and the report."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from memem_site.admin.base import Page, query_of
from memem_site.operations import reporting, status
from memories.models import Event, Memory, Repeat
from memories.vault import audit
from mining.habits import counting
from mining.llm import ledger
from mining.models import ModelCall, Session
from recall.models import Visit
from recall.transcripts import start_of

DAYS = 30
WEEKS = 12


@dataclass
class Week:
    monday: date
    sessions: set[str] = field(default_factory=set)
    repeats: set[str] = field(default_factory=set)  # the sessions in which any note failed

    @property
    def rate(self) -> float:
        return 10 * len(self.repeats) / max(len(self.sessions), 1)


def page(request: HttpRequest) -> Page:
    now = status.report(serving=True)
    # A note's own date is that of the conversation, which may be long before it was mined.
    added = Event.objects.filter(op=audit.SAVE, timestamp__gte=start_of(_days()[0]))
    return Page(
        request,
        "dashboard",
        "Dashboard",
        status=now,
        is_empty=not Memory.objects.exists(),
        projects=Counter(now.projects).most_common(10),
        repeats=_repeats(),
        added=_chart(added.values_list("timestamp", flat=True)),
        calls=calls_chart(),
        latest=Memory.objects.active().order_by("-updated", "-key")[:8],
    )


def report(request: HttpRequest) -> Page:
    """Show the report, or the sessions behind one of its counts. It does not wait for the miner's counting."""
    query = query_of(request)
    if key := request.GET.get("open"):
        occasions = reporting.sessions_behind(key, query.project, query.since)
        return Page(request, "report_sessions", "The sessions behind a count", occasions=occasions)
    found = reporting.report(query.project, query.since, most=min(query.rows, reporting.MOST), count=False)
    names = counting.projects_of(counting.countable())
    return Page(request, "report", "Report", report=found, projects=names, project=query.project)


def recent_calls() -> QuerySet[ModelCall]:
    """Return the calls of the chart's days that count towards the cap."""
    calls = ModelCall.objects.filter(started__gte=start_of(_days()[0]), started__lte=timezone.now())
    return calls.exclude(outcome__in=ledger.FREE_OUTCOMES)


def calls_chart() -> dict[str, Any]:
    return _chart(recent_calls().values_list("started", flat=True), cap=settings.MEMEM.daily_calls)


def _chart(times: Iterable[datetime], cap: int = 0) -> dict[str, Any]:
    counts = Counter(map(timezone.localdate, times))
    bars = [{"day": day, "count": counts[day]} for day in _days()]
    return {"bars": bars, "total": counts.total(), "top": max(1, cap, *counts.values()), "cap": cap}


def _days() -> list[date]:
    return [timezone.localdate() - timedelta(days=ago) for ago in reversed(range(DAYS))]


def _repeats() -> dict[str, Any]:
    """Count in how many of ten sessions a note failed, week by week, and which notes failed most."""
    mondays = [_monday(timezone.now()) - timedelta(weeks=ago) for ago in reversed(range(WEEKS))]
    weeks = {monday: Week(monday) for monday in mondays}
    period = (start_of(mondays[0]), timezone.now())
    repeats = Repeat.objects.filter(timestamp__range=period)
    for session, time in repeats.values_list("session", "timestamp"):
        weeks[_monday(time)].repeats.add(session)
    # A session may be known from its hooks, from its transcript, or from both.
    for session, moment in [
        *Visit.objects.filter(started__range=period).values_list("session", "started"),
        *Session.objects.filter(last_turn_at__range=period, automated=False).values_list("id", "last_turn_at"),
        *repeats.values_list("session", "timestamp"),
    ]:
        weeks[_monday(moment)].sessions.add(session)
    by_note = Counter(repeats.filter(memory_id__in=Memory.objects.values("id")).values_list("memory_id", flat=True))
    return {
        "weeks": list(weeks.values()),
        "worked": [week for week in reversed(weeks.values()) if week.sessions],
        "top_rate": max(1, *(week.rate for week in weeks.values())),
        "notes": [(Memory.objects.get(id=id), count) for id, count in by_note.most_common(5)],
    }


def _monday(moment: datetime | None) -> date:
    day = timezone.localdate(moment)
    return day - timedelta(days=day.weekday())

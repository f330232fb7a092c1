"""The first page."""

from collections import Counter
from dataclasses import astuple
from datetime import date, timedelta
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone

from memem_site import status
from memem_site.admin import repeats
from memem_site.admin.base import Page
from memories.models import Event, Memory
from memories.storage import audit
from mining.llm import ledger
from mining.models import ModelCall

DAYS = 30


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
        repeats=repeats.headline(),
        agents=report.agents,
        added=_chart(Counter(map(timezone.localdate, added.values_list("timestamp", flat=True)))),
        calls=calls_chart(),
        latest=Memory.objects.active().order_by("-updated", "-key")[:8],
    )


def calls_chart() -> dict[str, Any]:
    calls = ModelCall.objects.filter(started__gte=timezone.now() - timedelta(days=DAYS))
    times = calls.exclude(outcome__in=ledger.FREE_OUTCOMES).values_list("started", flat=True)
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

"""The report's page, and the sessions behind each of its counts."""

from datetime import date
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest

from memem_site.admin.base import Page, number
from memem_site.operations import reporting
from memories.errors import MememError
from memories.models import Memory
from mining.habits import counting
from recall.transcripts import parse_day

_ROWS = 20


def page(request: HttpRequest) -> Page:
    project = request.GET.get("project") or None
    try:
        since = parse_day(request.GET["since"]) if request.GET.get("since") else None
    except ValueError as error:
        raise MememError(str(error)) from None
    if key := request.GET.get("open"):
        occasions = reporting.sessions_behind(key, project, since)
        return Page(request, "report_sessions", "The sessions behind a count", occasions=occasions)
    rows = min(number(request.GET.get("rows")) or _ROWS, reporting.MOST)
    names = counting.projects_of(counting.countable())
    return Page(request, "report", "Report", projects=names, project=project, **_context(project, since, rows))


def _context(project: str | None, since: date | None, rows: int) -> dict[str, Any]:
    """Return what `parts/report.html` shows. A page does not wait for counting, which the miner does."""
    report = reporting.report(project, since, most=rows, count=False)
    lists = []
    for heading, found in (("You keep asking for", report.requests), ("What keeps failing", report.failures)):
        notes = Memory.objects.in_bulk([each.note for each in found], field_name="id")
        lists.append((heading, [(each, notes.get(each.note)) for each in found]))
    return {
        "report": report,
        "report_lists": lists,
        "report_query": urlencode({"project": project or "", "since": since or ""}),
    }

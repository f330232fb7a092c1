"""A project's timeline: where each session stopped, day by day, and a search of what was said."""

from datetime import date

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse

from memem_site.admin.base import Page
from memories import projects
from mining.sessions import exclusions, handoffs
from recall.transcripts import agent_name, parse_day, search_transcripts, start_of

_SESSIONS_A_PAGE = 30
_HITS = 20


def page(request: HttpRequest) -> HttpResponse:
    project = projects.canonical(request.GET["project"]) if request.GET.get("project") else None
    query, since = request.GET.get("q", ""), _since(request)
    handoffs.catch_up(project)
    sessions = handoffs.worked_in(project, since=start_of(since) if since else None)
    shown = Paginator(sessions, _SESSIONS_A_PAGE).get_page(request.GET.get("page"))
    names = handoffs.worked_in(None).exclude(project="").order_by().values_list("project", flat=True).distinct()
    return Page(
        request,
        "timeline",
        f"Timeline of {project}" if project else "Timeline",
        project=project,
        names=sorted({*map(projects.canonical, names), *filter(None, [project])}),
        query=query,
        since=since,
        hits=search_transcripts(query, project, limit=_HITS, since=since),
        sessions=shown,
        entries=[(handoffs.of(each), agent_name(each.agent)) for each in shown if not exclusions.is_excluded(each)],
    )


def _since(request: HttpRequest) -> date | None:
    if not request.GET.get("since"):
        return None
    try:
        return parse_day(request.GET["since"])
    except ValueError as error:
        messages.error(request, f"{error}.")
        return None

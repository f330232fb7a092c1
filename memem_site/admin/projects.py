"""Projects and their playbooks."""

import re
from collections import Counter

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from memem_site.admin.base import Page
from memories import projects, queries, services
from memories.errors import MememError
from memories.generated import overviews, pages, playbooks
from memories.safety.redaction import redact
from mining import control
from mining.models import Session


def overview(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        _act(request, request.POST.get("action", ""), request.POST.get("project", ""))
        return redirect("admin:projects")
    memories, excluded = queries.active_by_project(), projects.excluded()
    sessions: Counter[str] = Counter()
    for name, count in Session.objects.exclude(project="").values_list("project").annotate(Count("pk")):
        sessions[projects.canonical(name)] += count
    rows = [
        {
            "name": name,
            "memories": memories.get(name, 0),
            "sessions": sessions[name],
            "excluded": name in excluded,
        }
        for name in sorted({*memories, *sessions, *excluded}, key=str.casefold)
    ]
    return Page(request, "projects", "Projects", rows=rows)


def playbook(request: HttpRequest) -> Page:
    project = projects.canonical(request.GET.get("project", ""))
    pages.refresh()
    try:
        text = playbooks.read(project)
    except (OSError, ValueError) as error:
        raise MememError(f"{playbooks.file_for(project)} cannot be read: {error}") from None
    text = re.sub(r"\[\[[^\]|]*\|([^\]]*)\]\]", r"**\1**", text.replace(playbooks.BEGIN, "").replace(playbooks.END, ""))
    body = re.sub(r"\A\s*# .*", "", redact(overviews.COMMENT.sub("", text)))
    return Page(request, "playbook", f"{project} playbook", text=body, file=playbooks.file_for(project))


def _act(request: HttpRequest, action: str, project: str) -> None:
    if action == "rename":
        new = services.move_project(project, request.POST.get("name", ""))
        Session.objects.filter(project=project).update(project=new)
        messages.success(request, f"{project} is now {new}.")
    elif action in ("exclude", "include"):
        projects.set_excluded(project, action == "exclude")
        control.wake()
        messages.success(
            request, f"Sessions of {project} are {'no longer read' if action == 'exclude' else 'read again'}."
        )

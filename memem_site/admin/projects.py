"""Projects and their playbooks."""

import re
from collections import Counter
from dataclasses import dataclass

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from memem_site.admin.base import Page, offer_undo
from memories import projects, queries
from memories.errors import MememError
from memories.generated import overviews, pages, playbooks
from memories.safety.redaction import redact
from memories.storage import audit, renaming
from mining import control, refiling
from mining.models import Session


@dataclass(frozen=True)
class Row:
    name: str
    memories: int
    sessions: int
    switched_off: bool
    excluded: bool  # by its switch, or by MEMEM_EXCLUDE


def overview(request: HttpRequest) -> HttpResponse:
    if request.POST.get("action") == "preview":
        plan = renaming.plan(request.POST.get("project", ""), request.POST.get("name", ""))
        title = "Merge projects" if plan.is_merge else "Rename a project"
        return Page(request, "rename", title, plan=plan, preview=refiling.preview(plan))
    if request.method == "POST":
        _act(request, request.POST.get("action", ""), request.POST.get("project", ""))
        return redirect("admin:projects")
    memories = queries.active_by_project()
    sessions: Counter[str] = Counter()
    for name, count in Session.objects.exclude(project="").values_list("project").annotate(Count("pk")):
        sessions[projects.canonical(name)] += count
    switched_off = projects.excluded()
    rows = [
        Row(name, memories.get(name, 0), sessions[name], name in switched_off, projects.is_project_excluded(name))
        for name in sorted({*memories, *sessions, *switched_off}, key=str.casefold)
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
        plan = renaming.plan(project, request.POST.get("name", ""))
        with audit.action(plan.label) as changes:
            renaming.rename(plan.old, plan.new)
        moved = f"{plan.memories:,} memor{pluralize(plan.memories, 'y,ies')}"
        offer_undo(request, f"The project {plan.old} is now {plan.new}; {moved} moved.", changes.id)
    elif action in ("exclude", "include"):
        projects.set_excluded(project, action == "exclude")
        control.wake()
        messages.success(
            request, f"Sessions of {project} are {'no longer read' if action == 'exclude' else 'read again'}."
        )

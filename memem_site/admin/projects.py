"""Projects and their playbooks."""

import re
from dataclasses import dataclass

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from memem_site.admin.base import Page, offer_undo
from memem_site.operations import excluding, renaming
from memories import projects, queries
from memories.errors import MememError
from memories.exchange import pages, playbooks
from memories.models import Project
from memories.projects import store
from memories.safety.redaction import redact
from memories.vault import audit
from mining.models import Session


@dataclass(frozen=True)
class ProjectRow:
    name: str
    memories: int
    sessions: int
    switched_off: bool
    excluded: bool  # by its switch, or by MEMEM_EXCLUDE


def overview(request: HttpRequest) -> HttpResponse:
    if request.POST.get("action") == "preview":
        plan = renaming.plan(request.POST.get("project", ""), request.POST.get("name", ""))
        title = "Merge projects" if plan.is_merge else "Rename a project"
        return Page(request, "rename", title, plan=plan, preview=renaming.preview(plan))
    if request.method == "POST":
        _act(request, request.POST.get("action", ""), request.POST.get("project", ""))
        return redirect("admin:projects")
    store.exchange()
    memories = queries.active_by_project()
    sessions = dict(Session.objects.exclude(project="").values_list("project").annotate(Count("pk")))
    rows = []
    for project in Project.objects.all():
        name = project.name
        if name in memories or name in sessions or project.excluded:
            excluded = projects.is_project_excluded(name)
            rows.append(ProjectRow(name, memories.get(name, 0), sessions.get(name, 0), project.excluded, excluded))
    rows.sort(key=lambda row: row.name.casefold())
    return Page(request, "projects", "Projects", rows=rows)


def playbook(request: HttpRequest) -> Page:
    project = projects.canonical(request.GET.get("project", ""))
    pages.refresh()
    try:
        text = playbooks.read(project)
    except (OSError, ValueError) as error:
        raise MememError(f"{playbooks.file_for(project)} cannot be read: {error}") from None
    text = re.sub(r"\[\[[^\]|]*\|([^\]]*)\]\]", r"**\1**", text.replace(playbooks.BEGIN, "").replace(playbooks.END, ""))
    body = re.sub(r"\A\s*# .*", "", redact(playbooks.OVERVIEW_COMMENT.sub("", text)))
    return Page(request, "playbook", f"{project} playbook", text=body, file=playbooks.file_for(project))


def _act(request: HttpRequest, action: str, project: str) -> None:
    if action == "rename":
        plan = renaming.plan(project, request.POST.get("name", ""))
        with audit.action(plan.label) as changes:
            renaming.rename(plan.old, plan.new)
        moved = f"{plan.memories:,} memor{pluralize(plan.memories, 'y,ies')}"
        offer_undo(request, f"The project {plan.old} is now {plan.new}; {moved} moved.", changes.id)
    elif action in ("exclude", "include"):
        excluding.change(project, [], off=action == "include")
        messages.success(
            request, f"Sessions of {project} are {'no longer read' if action == 'exclude' else 'read again'}."
        )

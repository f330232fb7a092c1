"""Projects and their playbooks."""

import re
from collections import Counter

from django.contrib import messages
from django.db.models import Q
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from memem_site.admin.base import Page
from memem_site.operations import excluding, renaming
from memories import projects, queries
from memories.errors import MememError
from memories.exchange import playbooks
from memories.models import Project
from memories.projects import store
from memories.safety.redaction import redact
from memories.vault import audit
from mining.models import Session


def overview(request: HttpRequest) -> HttpResponse:
    action, project = request.POST.get("action"), request.POST.get("project", "")
    if action in ("exclude", "include"):
        excluding.change(project, [], off=action == "include")
        messages.success(request, f"The project {project} is {action}d.")
        return redirect("admin:projects")
    if action:
        plan = renaming.plan(project, request.POST.get("name", ""))
        if action != "rename":
            title = "Merge projects" if plan.is_merge else "Rename a project"
            return Page(request, "rename", title, plan=plan, preview=renaming.preview(plan))
        with audit.action(plan.label) as changes:
            renaming.rename(plan.old, plan.new)
        moved = f"{plan.memories:,} memor{pluralize(plan.memories, 'y,ies')}"
        messages.success(request, f"The project {plan.old} is now {plan.new}; {moved} moved.", extra_tags=changes.id)
        return redirect("admin:projects")
    store.exchange()
    memories = Counter(queries.active_by_project())
    sessions = Counter(Session.objects.exclude(project="").values_list("project", flat=True))
    known = Project.objects.filter(Q(name__in=memories + sessions) | Q(excluded=True)).order_by(Lower("name"))
    # A project is excluded by its own switch, or by a folder's.
    rows = [(each, memories[each.name], sessions[each.name], projects.is_project_excluded(each.name)) for each in known]
    return Page(request, "projects", "Projects", rows=rows)


def playbook(request: HttpRequest) -> Page:
    project = projects.canonical(request.GET.get("project", ""))
    playbooks.refresh()
    try:
        text = playbooks.read(project)
    except (OSError, ValueError) as error:
        raise MememError(f"{playbooks.file_for(project)} cannot be read: {error}") from None
    text = re.sub(r"\[\[[^\]|]*\|([^\]]*)\]\]", r"**\1**", text.replace(playbooks.BEGIN, "").replace(playbooks.END, ""))
    body = re.sub(r"\A\s*# .*", "", redact(playbooks.OVERVIEW_COMMENT.sub("", text)))
    return Page(request, "playbook", f"{project} playbook", text=body, file=playbooks.file_for(project))

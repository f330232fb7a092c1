"""The graph of related, contradicting and replaced memories."""

from typing import Any

from django.db.models import Q
from django.http import HttpRequest
from django.urls import reverse

from memem_site.admin.base import Page
from memories import queries
from memories.models import Memory

MAX_NODES = 400  # more cannot be read anyway


def page(request: HttpRequest) -> Page:
    project = request.GET.get("project", "")
    scope = Memory.objects.filter(project=project) if project else Memory.objects.all()
    newest = scope.order_by("-updated", "-key").values(
        "key", "id", "title", "project", "status", "importance", "related", "contradicts", "replaced_by"
    )
    linking = list(newest.exclude(Q(related=[], contradicts=[], replaced_by=""))[: MAX_NODES // 2])
    targets = [target for each in linking for _, target in _links_of(each)]
    linked = newest.filter(key__in=Memory.objects.named(targets).values("key"))
    rows = list({each["key"]: each for each in [*linking, *linked, *newest[:MAX_NODES]]}.values())[:MAX_NODES]
    keys = {id: each["key"] for each in rows for id in (each["id"], each["id"][:8])}
    data = {
        "nodes": [{name: each[name] for name in ("key", "title", "project", "status", "importance")} for each in rows],
        "links": [
            {"source": each["key"], "target": keys[target], "kind": kind}
            for each in rows
            for kind, target in _links_of(each)
            if target in keys
        ],
        "url": reverse("admin:memories_memory_change", args=["KEY"]),
    }
    return Page(
        request,
        "graph",
        "Graph",
        data=data,
        total=scope.count(),
        project=project,
        projects=queries.active_by_project(),
    )


def _links_of(row: Any) -> list[tuple[str, str]]:
    kinds = {"related": row["related"], "contradicts": row["contradicts"], "replaced": [row["replaced_by"]]}
    return [(kind, id) for kind, ids in kinds.items() for id in ids if id]

"""The graph of related, contradicting and replaced memories."""

from typing import Any

from django.http import HttpRequest
from django.urls import reverse

from memem_site.admin.base import Page, query_of
from memories import queries
from memories.models import Memory
from recall import ranking

MAX_NODES = 400  # more cannot be read anyway

_SHOWN = ("key", "title", "project", "status", "importance")


def page(request: HttpRequest) -> Page:
    query = query_of(request)
    scope = Memory.objects.filter(project=query.project) if query.project else Memory.objects.all()
    hits = []
    if query.q:
        wanted = hits = list(ranking.search(query.q, scope).values_list("key", flat=True)[: MAX_NODES // 2])
    else:
        wanted = list(scope.order_by("-updated", "-key").values_list("key", flat=True))
    links = _links_of(set(wanted))
    # Linked memories come first, and a successor before the note that it replaced.
    linked = [key for link in links for key in (link["target"], link["source"])]
    chosen = set(list(dict.fromkeys([*hits, *linked, *wanted]))[:MAX_NODES])
    data = {
        "nodes": list(Memory.objects.filter(key__in=chosen).values(*_SHOWN)),
        "hits": hits,
        "links": [link for link in links if {link["source"], link["target"]} <= chosen],
        "url": reverse("admin:memories_memory_change", args=["KEY"]),
    }
    total, names = max(scope.count(), len(chosen)), queries.active_by_project()
    return Page(request, "graph", "Graph", data=data, total=total, project=query.project, query=query.q, projects=names)


def _links_of(wanted: set[int]) -> list[dict[str, Any]]:
    """Return the links from or to these memories, those of the newest first."""
    keys: dict[str, int] = {}
    for key, id, path in Memory.objects.values_list("key", "id", "path"):
        keys |= dict.fromkeys([id, id[:8], path.rpartition("/")[2].removesuffix(".md")], key)
    linking = Memory.objects.exclude(related=[], contradicts=[], replaced_by="").order_by("-updated", "-key")
    links = []
    for source, related, rivals, successor in linking.values_list("key", "related", "contradicts", "replaced_by"):
        for kind, names in {"related": related, "contradicts": rivals, "replaced": [successor]}.items():
            for name in names:
                target = keys.get(name)
                if target and (source in wanted or target in wanted):
                    links.append({"source": source, "target": target, "kind": kind})
    return links

"""The graph of related, contradicting and replaced memories."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse

from memem_site.admin.base import Page
from memories import queries
from memories.models import Memory
from memories.search import chains
from recall import ranking

MAX_NODES = 400  # more cannot be read anyway

_SHOWN = ("key", "title", "project", "status", "importance")
_LINKING = ("id", "path", "related", "contradicts", "replaced_by")


def page(request: HttpRequest) -> Page:
    project = request.GET.get("project", "")
    scope = Memory.objects.filter(project=project) if project else Memory.objects.all()
    query = request.GET.get("q", "").replace("\0", "").strip()
    hits = list(ranking.search(query, scope).values_list("key", flat=True)[: MAX_NODES // 2]) if query else []
    memories = _chosen(_around(set(hits), scope) if query else scope)
    data = {
        "nodes": [{name: each.serializable_value(name) for name in _SHOWN} for each in memories],
        "hits": hits,
        "links": list(_links(memories)),
        "url": reverse("admin:memories_memory_change", args=["KEY"]),
    }
    return Page(
        request,
        "graph",
        "Graph",
        data=data,
        total=max(scope.count(), len(memories)),
        project=project,
        query=query,
        projects=queries.active_by_project(),
    )


def _around(keys: set[int], scope: QuerySet[Memory]) -> QuerySet[Memory]:
    """Return these memories, and those that are linked to one of them in either direction."""
    wanted = set(keys)
    for link in _links(list(scope.only(*_LINKING))):
        if link["source"] in keys or link["target"] in keys:
            wanted.update([link["source"], link["target"]])
    return scope.filter(key__in=wanted)


def _chosen(scope: QuerySet[Memory]) -> list[Memory]:
    """Linked memories first, then the newest. A replaced one comes only together with its latest version."""
    newest = scope.only(*_SHOWN, *_LINKING).order_by("-updated", "-key")
    linking = list(newest.exclude(Q(related=[], contradicts=[], replaced_by=""))[: MAX_NODES // 2])
    targets = [id for each in linking for id in (*each.contradicts, *each.related)]
    candidates = [*linking, *newest.filter(key__in=Memory.objects.named(targets).values("key")), *newest[:MAX_NODES]]
    last = chains.last_versions()
    successors = Memory.objects.only(*_SHOWN, *_LINKING).in_bulk([last.get(each.key, each.key) for each in candidates])
    chosen: dict[int, Memory] = {}
    for memory in candidates:
        successor = successors.get(last.get(memory.key, memory.key), memory)
        if len(chosen.keys() | {memory.key, successor.key}) <= MAX_NODES:
            chosen |= {successor.key: successor, memory.key: memory}
    return list(chosen.values())


def _links(memories: list[Memory]) -> Iterator[dict[str, Any]]:
    keys = {name: each.key for each in memories for name in (each.id, each.short_id, PurePosixPath(each.path).stem)}
    last = chains.last_versions()
    for memory in memories:
        targets = {
            "related": [keys.get(id) for id in memory.related],
            "contradicts": [keys.get(id) for id in memory.contradicts],
            "replaced": [keys.get(memory.replaced_by) or last.get(memory.key)],
        }
        for kind, found in targets.items():
            yield from ({"source": memory.key, "target": key, "kind": kind} for key in found if key)

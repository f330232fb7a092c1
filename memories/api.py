"""The routes for single memories."""

from typing import Annotated, Any, Literal

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema
from pydantic import StringConstraints

from memories import projects, queries, services
from memories.models import Memory
from memories.note import GENERAL, Status
from memories.notefile import values
from memories.storage import audit

router = Router(tags=["memories"])

Line = Annotated[str, StringConstraints(max_length=500, strip_whitespace=True)]
Lines = Annotated[list[Line], Field(max_length=100)]
Importance = Annotated[int, Field(ge=1, le=5)]
KindName = Literal["decision", "convention", "fix", "preference", "issue", "fact", ""]


class Scoped(Schema):
    project: Line | None = None
    folder: Annotated[str, Field(max_length=4096)] | None = Field(None, description="Used if `project` is not")

    def scope(self) -> str | None:
        if self.project:
            return projects.canonical(self.project)
        return projects.for_folder(self.folder) if self.folder else None


class MemoryIn(Scoped):
    content: str
    title: Line | None = None
    tags: Lines | Line | None = None
    importance: Importance | None = None
    kind: KindName | None = None
    cues: Lines | None = None
    paths: Lines | None = None
    replaces: Lines | Line | None = None


class MemoryPatch(Schema):
    content: str | None = None
    title: Line | None = None
    project: Line | None = None
    tags: Lines | Line | None = None
    importance: Importance | None = None
    kind: KindName | None = None
    cues: Lines | None = None
    paths: Lines | None = None


class SavedOut(Schema):
    outcome: Literal["created", "duplicate", "held", "rejected"]
    id: str | None
    reason: str
    contradicts: list[str]


class Listing(Scoped):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


def as_json(memory: Memory) -> dict[str, Any]:
    return audit.snapshot(memory) | {"path": memory.path, "missing_paths": memory.missing_paths}


@router.post("", response=SavedOut)
def save(request: HttpRequest, body: MemoryIn) -> services.Saved:
    fields = body.model_dump(include={"title", "importance", "kind", "cues", "paths"}, exclude_none=True)
    tags = values.items(body.tags or [])
    if body.paths and body.folder:
        fields["paths"] = [projects.relative(path, projects.root_of(body.folder)) for path in body.paths]
    note = services.draft(body.content, project=body.scope() or GENERAL, tags=tags, **fields)
    return services.save_memory(note, replaces=values.items(body.replaces or []))


@router.get("")
def list_active(request: HttpRequest, listing: Query[Listing]) -> dict[str, Any]:
    found = Memory.objects.filter(status=Status.ACTIVE).order_by("-importance", "-updated", "-key")
    if project := listing.scope():
        found = found.filter(project__in=[project, GENERAL])
    page = found[listing.offset : listing.offset + listing.limit]
    return {"total": found.count(), "results": [as_json(memory) for memory in page]}


@router.get("/{id}")
def get(request: HttpRequest, id: str) -> dict[str, Any]:
    return as_json(queries.get_memory(id))


@router.patch("/{id}")
def edit(request: HttpRequest, id: str, body: MemoryPatch) -> dict[str, Any]:
    fields: dict[str, Any] = body.model_dump(exclude_none=True) | (
        {} if body.tags is None else {"tags": values.items(body.tags)}
    )
    return as_json(services.edit_memory(queries.get_memory(id), **fields))


@router.post("/{id}/deprecate")
def deprecate(request: HttpRequest, id: str, reason: Line = "") -> dict[str, Any]:
    return as_json(services.deprecate_memory(queries.get_memory(id), reason=reason))


@router.post("/{id}/restore")
def restore(request: HttpRequest, id: str) -> dict[str, Any]:
    return as_json(services.restore_memory(queries.get_memory(id)))

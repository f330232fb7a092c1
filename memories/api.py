"""The routes for single memories."""

from typing import Annotated, Any, Literal, Self

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema
from pydantic import StringConstraints, model_validator

from memories import projects, queries, services
from memories.models import Memory
from memories.note import GENERAL, Status
from memories.notefile import values
from memories.scope import present_folder

router = Router(tags=["memories"])

Line = Annotated[str, StringConstraints(max_length=500, strip_whitespace=True)]
Lines = Annotated[list[Line], Field(max_length=100)]
Importance = Annotated[int, Field(ge=1, le=5)]
KindName = Literal["decision", "convention", "fix", "preference", "issue", "fact", ""]


class Scoped(Schema):
    project: Line | None = None
    folder: Annotated[str, Field(max_length=4096)] | None = Field(None, description="Used if `project` is not")
    follow: bool = Field(False, description="Use the folder that the session which started in `folder` is in now")
    session: Line = Field("", description="That session's id, if it is known")

    @model_validator(mode="after")
    def _follow_the_session(self) -> Self:
        if self.follow and self.folder:
            self.folder = present_folder(self.folder, self.session)
        return self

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
    commands: Lines | Line | None = None
    errors: Lines | Line | None = None
    guard: bool | None = None
    pinned: bool | None = None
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
    commands: Lines | Line | None = None
    errors: Lines | Line | None = None
    guard: bool | None = None
    pinned: bool | None = None


class SavedOut(Schema):
    outcome: Literal["created", "duplicate", "held", "rejected"]
    id: str | None
    reason: str
    contradicts: list[str]


class MemoryOut(Schema):
    """The note's keys and text, as recall may show them."""

    id: str
    title: str
    content: str
    project: str
    tags: list[str]
    related: list[str]
    created: str | None = Field(description="Null, like `updated`, if the note states no date")
    updated: str | None
    dated: bool
    source_type: str
    source_session: str
    importance: int
    status: str
    valid_to: str | None
    contradicts: list[str]
    kind: str
    cues: list[str]
    paths: list[str]
    evidence: str
    said_by: str
    said_at: str | None
    branch: str
    replaced_by: str
    see_also: list[str]
    reason: str
    checksum: str
    reviewed: str
    commands: list[str]
    errors: list[str]
    guard: bool
    pinned: bool
    only_on_branch: str
    path: str
    missing_paths: list[str]


class PageOut(Schema):
    total: int
    results: list[MemoryOut]


class Listing(Scoped):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


def as_json(memory: Memory) -> dict[str, Any]:
    return queries.described(memory)


def _given(body: MemoryIn | MemoryPatch) -> dict[str, Any]:
    """The note's fields that the request names."""
    fields = body.model_dump(include=set(MemoryPatch.model_fields), exclude_none=True)
    for key, read in {"tags": values.items, "commands": values.literals, "errors": values.literals}.items():
        if key in fields:
            fields[key] = read(fields[key])
    return fields


@router.post("", response=SavedOut)
def save(request: HttpRequest, body: MemoryIn) -> services.Saved:
    fields, replaces = _given(body), values.items(body.replaces or [])
    if body.paths and body.folder:
        fields["paths"] = [projects.relative(path, projects.root_of(body.folder)) for path in body.paths]
    fields["project"] = body.project or services.project_of(replaces) or body.scope() or GENERAL
    return services.save_memory(services.draft(**fields), replaces=replaces)


@router.get("", response=PageOut)
def list_active(request: HttpRequest, listing: Query[Listing]) -> dict[str, Any]:
    found = Memory.objects.filter(status=Status.ACTIVE).order_by("-importance", "-updated", "-key")
    if project := listing.scope():
        found = found.filter(project__in=[project, GENERAL])
    page = found[listing.offset : listing.offset + listing.limit]
    return {"total": found.count(), "results": [as_json(memory) for memory in page]}


@router.get("/{id}", response=MemoryOut)
def get(request: HttpRequest, id: str) -> dict[str, Any]:
    return as_json(queries.get_memory(id))


@router.patch("/{id}", response=MemoryOut)
def edit(request: HttpRequest, id: str, body: MemoryPatch) -> dict[str, Any]:
    return as_json(services.edit_memory(queries.get_memory(id), **_given(body)))


@router.post("/{id}/deprecate", response=MemoryOut)
def deprecate(request: HttpRequest, id: str, reason: Line = "") -> dict[str, Any]:
    return as_json(services.deprecate_memory(queries.get_memory(id), reason=reason))


@router.post("/{id}/restore", response=MemoryOut)
def restore(request: HttpRequest, id: str) -> dict[str, Any]:
    return as_json(services.restore_memory(queries.get_memory(id)))

"""The shapes in which the API takes and gives memories."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from ninja import Field, ModelSchema, Schema
from ninja.orm import register_field
from pydantic import StringConstraints, model_validator

from memories import projects
from memories.curation import review
from memories.models import Memory
from memories.notes import values
from memories.notes.note import CONDITIONS, Kind
from memories.projects.scope import present_folder

register_field("JSONField", list[str])  # as all of a memory's are

Line = Annotated[str, StringConstraints(max_length=500, strip_whitespace=True)]
Lines = Annotated[list[Line], Field(max_length=100)]


class Scoped(Schema):
    """Which project a request is about: one that it names, or that of a folder."""

    project: Line | None = None
    folder: Annotated[str, Field(max_length=4096)] | None = Field(None, description="Used if `project` is not")
    follow: bool = Field(False, description="Use the folder that the session which started in `folder` is in now")
    session: Line = Field("", description="That session's id, if it is known")
    asked_in: str = Field(
        "", max_length=4096, description="The folder of an agent that asks. It is given nothing of another route."
    )

    @model_validator(mode="after")
    def _follow_the_session(self) -> Self:
        if self.follow and self.folder:
            self.folder = present_folder(self.folder, self.session)
        return self

    def scope(self) -> str | None:
        """Return the project's name, or None for every project."""
        if self.project:
            return projects.canonical(self.project)
        return projects.scope_of(self.folder).project if self.folder else None


class MemoryFields(Scoped):
    """What a request may set on a note. A field that is left out stays as it is."""

    content: str | None = None
    title: Line | None = None
    tags: Lines | Line | None = None
    importance: Annotated[int, Field(ge=1, le=5)] | None = None
    kind: Kind | Literal[""] | None = None
    cues: Lines | None = None
    paths: Lines | None = None
    commands: Lines | Line | None = None
    errors: Lines | Line | None = None
    must_run: Lines | Line | None = None
    must_have: Lines | Line | None = None
    must_not_have: Lines | Line | None = None
    must_change: Lines | Line | None = None
    on_branches: Lines | Line | None = None
    unless: Lines | Line | None = None
    at_finish: bool | None = None
    guard: bool | None = None
    pinned: bool | None = None

    def note_fields(self) -> dict[str, Any]:
        """Return the note's fields that the request names, with `paths` relative to the folder's checkout."""
        given = self.model_dump(
            mode="json", exclude={"folder", "follow", "session", "asked_in", "replaces"}, exclude_none=True
        )
        for key in given.keys() & {"tags", "commands", "errors", *CONDITIONS}:
            given[key] = values.items(given[key]) if key == "tags" else values.literals(given[key])
        if self.paths and self.folder:
            given["paths"] = [projects.relative(path, projects.root_of(self.folder)) for path in self.paths]
        return given


class MemoryIn(MemoryFields):
    content: str
    replaces: Lines | Line | None = None


class MemoryOut(ModelSchema):
    """The note's keys and text, as recall may show them."""

    project: str = Field(validation_alias="project_id")
    created: date | None = Field(description="Null, like `updated`, if the note states no date")
    updated: date | None
    said_at: str | None
    # A note that was written by hand may exceed these columns' lengths, which SQLite does not enforce.
    id: str
    source_session: str
    said_by: str
    branch: str
    only_on_branch: str
    replaced_by: str
    checksum: str
    reviewed: str
    warning: str = Field(description="Says so if the note is disputed, and by what")

    class Meta:
        model = Memory
        fields = [
            *("title", "content", "kind", "tags", "cues", "importance", "dated", "source_type", "evidence"),
            *("status", "reason", "valid_to", "related", "contradicts", "see_also", "replaces_on_merge"),
            *("paths", "commands", "errors", "guard", "pinned", "triggers_checked", "path", "missing_paths"),
            *(*CONDITIONS, "at_finish", "sessions"),
        ]

    @staticmethod
    def resolve_warning(memory: Memory) -> str:
        """A general note may be disputed in one project only, which a query names as `given_in`."""
        return review.dispute_warning(memory, getattr(memory, "given_in", ""))

    @staticmethod
    def resolve_created(memory: Memory) -> date | None:
        return memory.created if memory.dated else None

    @staticmethod
    def resolve_updated(memory: Memory) -> date | None:
        return memory.updated if memory.dated else None

    @staticmethod
    def resolve_said_at(memory: Memory) -> str | None:
        return memory.said_at.isoformat() if memory.said_at else None


class MemoryPage(Schema):
    total: int
    results: list[MemoryOut]

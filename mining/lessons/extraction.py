"""Asking the model for the lessons in a piece of dialogue, and turning each into a note."""

import re
import uuid
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from memories import projects, services
from memories.note import GENERAL, Kind, Note, Source, Status, fingerprint
from mining.lessons import evidence
from mining.lessons.chunks import OVERLAP_CHARS, Piece
from mining.llm import gateway
from mining.models import Message, Purpose, Session

NO_EVIDENCE = "Its quote was not found in the conversation."
_MAX_FILES = 100


class Lesson(BaseModel):
    title: str
    content: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]
    kind: Kind
    importance: int = Field(ge=1, le=5)
    tags: list[str] = []
    cues: list[str] = []
    paths: list[str] = []
    evidence: str
    scope: Literal["project", "general"] = "project"


class Lessons(BaseModel):
    memories: list[Lesson]


def extract(session: Session, piece: Piece) -> list[Lesson]:
    data = {
        "project": project_of(session),
        "earlier": [{"from": each.role, "text": each.text[-OVERLAP_CHARS:]} for each in piece.earlier],
        "dialogue": [{"from": each.role, "text": each.text} for each in piece.messages],
        "files": _files(piece)[:_MAX_FILES],
    }
    return gateway.ask(Purpose.EXTRACT, data, Lessons, project=project_of(session)).memories


def project_of(session: Session) -> str:
    return projects.canonical(session.project or "unknown")


def notes_from(lessons: list[Lesson], session: Session, piece: Piece) -> list[Note]:
    """A lesson whose quote is not in the dialogue is held. One that only echoes a memory is dropped."""
    notes = []
    for lesson in lessons:
        source = evidence.find(lesson.evidence, piece)
        if source and evidence.is_echo(lesson.evidence, source, session):
            continue
        note = _note(lesson, session, source or piece.messages[-1], _files(piece))
        notes.append(note if source else replace(note, status=Status.HELD.value, reason=NO_EVIDENCE, said_by=""))
    return [note for note in notes if not services.refusal(note.content)]


def _note(lesson: Lesson, session: Session, source: Message, files: list[str]) -> Note:
    project = GENERAL if lesson.scope == "general" else project_of(session)
    root = projects.root_of(session.cwd)
    return services.draft(
        lesson.content,
        # The same lesson gets the same id, so a task that runs twice stores it once.
        id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{session.id}\n{source.uuid}\n{fingerprint(lesson.content)}")),
        title=lesson.title[:200],
        project=project,
        tags=short_list(["mined", *[project] * (project != GENERAL), *lesson.tags]),
        source_type=Source.MINED.value,
        source_session=session.short_id,
        importance=lesson.importance,
        kind=lesson.kind.value,
        cues=short_list(lesson.cues),
        paths=short_list([_whole_path(projects.relative(path, root), files) for path in lesson.paths]),
        evidence=lesson.evidence.strip()[:1000],
        said_by=str(source.role),
        said_at=source.said_at,
        branch=source.branch,
    )


def _files(piece: Piece) -> list[str]:
    return list(dict.fromkeys(file for each in piece.messages for file in each.files))


def _whole_path(path: str, files: list[str]) -> str:
    """The model may give "email.js:42" for "src/jobs/email.js"."""
    path = re.sub(r"(?::\d+(?:-\d+)?)+$", "", path)
    fitting = [file for file in files if f"/{file}".endswith(f"/{path}")]
    return fitting[0] if len(fitting) == 1 else path


def short_list(items: list[str]) -> list[str]:
    return list(dict.fromkeys(" ".join(item.split())[:200] for item in items if item.strip()))[:12]

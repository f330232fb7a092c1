"""Asking the model for the lessons in a piece of dialogue, and for the session's hand-off."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from django.utils import timezone
from pydantic import (
    BaseModel,
    Field,
    StringConstraints,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from memories import projects
from memories.note import Kind
from mining.conversations import handoffs
from mining.lessons import chunks
from mining.lessons.chunks import Piece
from mining.llm import gateway
from mining.llm.gateway import Origin
from mining.models import Message, Purpose, Session, TurnKind

_CHARS_PER_FILE = 600  # of room, for each file name that is sent: a hundred with a whole piece
_HANDOFF_PARTS = ("goal", "done", "left")


class Lesson(BaseModel):
    title: str
    content: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]
    kind: Kind
    importance: int = Field(ge=1, le=5)
    tags: list[str] = []
    cues: list[str] = []
    paths: list[str] = []
    commands: list[str] = []
    errors: list[str] = []
    evidence: str
    scope: Literal["project", "general"] = "project"

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        """Models write null for a list that they have nothing for."""
        if not isinstance(fields, dict):
            return fields
        return {key: value for key, value in fields.items() if value is not None}


class Handoff(BaseModel):
    goal: str = ""
    done: str = ""
    left: str = ""


class Lessons(BaseModel):
    memories: list[Lesson]
    handoff: Handoff | None = None

    @field_validator("handoff", mode="wrap")
    @classmethod
    def _dropped_if_bad(cls, value: object, validate: ValidatorFunctionWrapHandler) -> Any:
        """A hand-off that is off the schema must not cost the lessons."""
        try:
            return validate(value)
        except ValidationError:
            return None


def extract(session: Session, piece: Piece) -> list[Lesson]:
    """The hand-off comes with the same call, and is stored with the session."""
    messages, earlier = _sendable(piece.messages), _sendable(piece.earlier)
    origin = Origin.of(session).adding(each.project_id for each in [*earlier, *messages] if each.project_id)
    lessons = []
    for dialogue in _dialogues(messages):
        data: dict[str, Any] = {
            "project": project_of(session),
            "earlier": [_turn(each, each.text[-chunks.overlap_chars() :]) for each in earlier],
            "dialogue": dialogue,
            "files": files_in(messages)[: chunks.piece_chars() // _CHARS_PER_FILE],
        }
        if session.handoff and not _has_visited_an_excluded_project(session):
            data["handoff"] = {part: session.handoff.get(part, "") for part in _HANDOFF_PARTS}
        reply = gateway.ask(Purpose.EXTRACT, data, Lessons, origin=origin)
        lessons += reply.memories
        # Turns that a newer reader found in a part that is mined already do not say where the session stopped.
        if reply.handoff and messages[-1].position > session.mined_to:
            handoffs.store(session, **reply.handoff.model_dump(), up_to=messages[-1])
    return lessons


def project_of(session: Session) -> str:
    return projects.canonical(session.project_id or "unknown")


def files_in(messages: list[Message]) -> list[str]:
    return list(dict.fromkeys(file for each in messages for file in each.files))


def _sendable(messages: list[Message]) -> list[Message]:
    """The work may have led into a project that has been excluded since."""
    return [each for each in messages if not (each.project_id and projects.is_project_excluded(each.project_id))]


def _has_visited_an_excluded_project(session: Session) -> bool:
    """Its hand-off may then retell what was said there before the exclusion."""
    visited = session.messages.exclude(project="").values_list("project", flat=True).distinct()
    return any(map(projects.is_project_excluded, visited))


def _dialogues(messages: list[Message]) -> Iterator[list[dict[str, str]]]:
    """What each call is to mine. It takes several only for one turn that is longer than a small model's room."""
    room = chunks.piece_chars()
    if len(messages) == 1 and len(messages[0].text) > room:
        text = messages[0].text
        for start in range(0, len(text), room):
            yield [_turn(messages[0], text[max(start - chunks.overlap_chars(), 0) : start + room])]
    elif messages:
        yield [_turn(each, each.text) for each in messages]


def _turn(message: Message, text: str) -> dict[str, str]:
    turn = {"from": message.role, "date": f"{timezone.localdate(message.said_at):%Y-%m-%d %a}"}
    if message.kind != TurnKind.TEXT:
        turn["kind"] = message.kind
    if message.about:
        turn["about"] = message.about
    return turn | {"text": text}

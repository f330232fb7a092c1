"""Asking the model for the lessons in pieces of dialogue, and drafting a note from each."""

import logging
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from django.utils import timezone
from pydantic import (
    BaseModel,
    Field,
    StringConstraints,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from memories import projects, services
from memories.curation.branches import tied_to_branch
from memories.notes.note import Kind, Note, SourceType, Status, fingerprint
from memories.projects import scope
from memories.safety.injection import injection_reason
from memories.search import bans
from memories.search.terms import share_within, terms
from memories.vault import general
from mining.lessons import chunks, conditions, evidence, trimming
from mining.lessons.chunks import Piece
from mining.lessons.conditions import RuleKeys
from mining.lessons.decision import OUTPUT_KINDS, Speaker
from mining.llm import gateway
from mining.models import Message, Purpose, Role, Session, TurnKind
from mining.sessions import handoffs

_CHARS_PER_FILE = 600  # of room, for each file name that is sent: a hundred with a whole piece

_Turn = dict[str, object]  # as the model is sent it

_THIS_FOLDER = re.compile(
    r"(?i)\bthis (?:app|package|service|module|crate|folder|directory)\b|这个(?:应用|包|服务|模块|目录|文件夹)"
)
logger = logging.getLogger(__name__)

_LESSONS_FOR_ANY_PIECE = 12
_MOST_LESSONS = 80

NO_EVIDENCE = "Its quote was not found in the conversation."
RULE_FROM_OUTPUT = "It reads as a rule, but only a command's output says so."


# The names, fields and docstrings of these classes are sent to the model, in the reply's schema.
class Lesson(RuleKeys):
    title: str
    content: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]
    kind: Kind
    importance: int = Field(ge=1, le=5)
    tags: list[str] = []
    cues: list[str] = []
    errors: list[str] = []
    evidence: str
    scope: Literal["project", "general"] = "project"


class Handoff(BaseModel):
    goal: str = ""
    done: str = ""
    left: str = ""


class NumberedHandoff(Handoff):
    session: int


class _Reply(BaseModel):
    memories: list[Lesson]

    @field_validator("handoff", "handoffs", mode="wrap", check_fields=False)
    @classmethod
    def _dropped_if_bad(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        """Drop a hand-off that is off the schema, so that it does not cost the lessons."""
        try:
            return validate(value)
        except ValidationError:
            return None


class Lessons(_Reply):
    handoff: Handoff | None = None


class SharedLessons(_Reply):
    handoffs: list[NumberedHandoff] | None = None


def extract(piece: Piece) -> list[Lesson]:
    """Ask the model for the piece's lessons, and store the hand-off that comes with them."""
    session = piece.session
    if projects.is_project_excluded(piece.project):  # one that the session visited
        return []
    is_at_home = not piece.messages[0].project_id  # a hand-off is given in the session's own project
    lessons = []
    for dialogue in _dialogues(piece.messages):
        data = _request([piece], dialogue)
        if session.handoff and is_at_home and not _has_visited_an_excluded_project(session):
            data["handoff"] = {part: session.handoff.get(part, "") for part in Handoff.model_fields}
        reply = gateway.ask(Purpose.EXTRACT, data, Lessons, origin=piece.origin)
        lessons += reply.memories
        if reply.handoff and is_at_home:
            _store_handoff(piece, reply.handoff)
    return lessons


def extract_together(pieces: Sequence[Piece]) -> list[list[Lesson]]:
    """Ask in one call about several sessions' small pieces. Stores their hand-offs, and returns each one's lessons."""
    numbered = dict(enumerate(pieces, 1))
    dialogue: list[_Turn] = []
    for number, piece in numbered.items():
        dialogue += [{"session": number, **turn} for turn in _turns(piece.messages)]
    reply = gateway.ask(Purpose.EXTRACT, _request(pieces, dialogue), SharedLessons, origin=pieces[0].origin)
    for handoff in reply.handoffs or []:
        if handoff.session in numbered:
            _store_handoff(numbered[handoff.session], handoff)
    lessons: dict[str, list[Lesson]] = {piece.session.id: [] for piece in pieces}
    for lesson in reply.memories:
        for session_id in _sessions_behind(lesson, pieces):
            lessons[session_id].append(lesson)
    return list(lessons.values())


def _sessions_behind(lesson: Lesson, pieces: Sequence[Piece]) -> list[str]:
    """Return the sessions in which the user said the lesson's quote, or else the one that it most likely came from."""
    sources = [source for piece in pieces if (source := evidence.find(lesson.evidence, piece))]
    by_user = [source for source in sources if evidence.speaker_of(lesson.evidence, source) == Speaker.USER]
    if by_user:
        return [source.session_id for source in by_user]
    holders = [piece for piece in pieces if any(source.session_id == piece.session.id for source in sources)]
    words = terms(f"{lesson.content} {lesson.evidence}")

    def likeness(piece: Piece) -> float:
        return share_within(words, set(terms("\n".join(each.in_full for each in piece.messages))))

    return [max(holders or pieces, key=likeness).session.id]


def _request(pieces: Sequence[Piece], dialogue: list[_Turn]) -> dict[str, object]:
    messages = [each for piece in pieces for each in piece.messages]
    earlier = _turns(pieces[0].earlier)
    return {
        "project": pieces[0].project,
        "earlier": [turn | {"text": str(turn["text"])[-chunks.overlap_chars() :]} for turn in earlier],
        "dialogue": dialogue,
        "files": _files_in(messages)[: chunks.piece_chars() // _CHARS_PER_FILE],
    }


def _has_visited_an_excluded_project(session: Session) -> bool:
    """Return whether the hand-off may retell excluded text, as turns can be filed elsewhere after it is written."""
    visited = session.messages.exclude(project="").values_list("project", flat=True).distinct()
    return any(map(projects.is_project_excluded, visited))


def _store_handoff(piece: Piece, handoff: Handoff) -> None:
    last = piece.messages[-1]
    # Turns that a newer reader found in a part that is mined already do not say where the session stopped.
    if last.position > piece.session.mined_to:
        handoffs.store(piece.session, goal=handoff.goal, done=handoff.done, left=handoff.left, up_to=last)


def _files_in(messages: list[Message]) -> list[str]:
    return list(dict.fromkeys(file for each in messages for file in each.files))


def _dialogues(messages: list[Message]) -> Iterator[list[_Turn]]:
    """Yield the turns for each call. Only a turn that is longer than a small model's room takes several."""
    room = chunks.piece_chars()
    turns = _turns(messages)
    if len(turns) == 1:
        text = str(turns[0]["text"])
        for start in range(0, len(text), room):
            yield [turns[0] | {"text": text[max(start - chunks.overlap_chars(), 0) : start + room]}]
    elif turns:
        yield turns


def _turns(messages: list[Message]) -> list[_Turn]:
    """Return the trimmed turns. A user's turn has its date, and another only if that has changed."""
    turns = []
    last_date = ""
    for message in messages:
        text = trimming.text_to_send(message)
        if not text:
            continue
        turn: _Turn = {"from": message.role}
        date = f"{timezone.localdate(message.said_at):%Y-%m-%d %a}"
        if date != last_date or message.role == Role.USER:
            turn["date"] = last_date = date
        if message.folder and message.role != Role.ASSISTANT:
            turn["folder"] = message.folder
        if message.kind != TurnKind.TEXT:
            turn["kind"] = message.kind
        if message.about:
            turn["about"] = message.about
        turns.append(turn | {"text": text})
    return turns


def notes_from(lessons: list[Lesson], session: Session, piece: Piece) -> list[Note]:
    """Draft a note from each lesson. One whose quote is not found is held; one that echoes a memory is dropped."""
    notes = []
    for lesson in lessons:
        source = evidence.find(lesson.evidence, piece)
        if source and evidence.is_echo(lesson.evidence, source, session):
            continue
        note = _draft_note(lesson, session, source or piece.messages[-1], piece)
        if not source:
            note = replace(note, status=Status.HELD.value, reason=NO_EVIDENCE, said_by="")
        if lesson.scope == "general" and not general.objection(note, note.project):
            note = general.widened(note)
        if not services.refusal(note.content):
            notes.append(note)
    return _within_reason(notes, piece)


def _within_reason(notes: list[Note], piece: Piece) -> list[Note]:
    """Keep no more notes than the dialogue can have taught, the best founded first. A model may loop."""
    by_users_quote = {note.evidence: note for note in reversed(notes) if note.said_by == Speaker.USER}
    most = min(_LESSONS_FOR_ANY_PIECE + len(piece.messages) // 2 + len(by_users_quote), _MOST_LESSONS)

    def worth(note: Note) -> tuple[bool, bool, int]:
        return by_users_quote.get(note.evidence) is note, note.status == Status.ACTIVE, note.importance

    kept = {note.id for note in sorted(notes, key=worth, reverse=True)[:most]}
    if len(notes) > most:
        logger.warning("The model gave %d lessons for %d turns; %d are kept", len(notes), len(piece.messages), most)
    return [note for note in notes if note.id in kept]


def _draft_note(lesson: Lesson, session: Session, source: Message, piece: Piece) -> Note:
    speaker = evidence.speaker_of(lesson.evidence, source)
    if lesson.kind not in OUTPUT_KINDS and evidence.is_from_output(lesson.content, piece):
        speaker = Speaker.OUTPUT
    worked_in = projects.canonical(source.project_id or session.project_id or "unknown")
    root = _checkout_root(session, source)
    paths = [evidence.whole_path(projects.relative(path, root), _files_in(piece.messages)) for path in lesson.paths]
    if source.folder and not paths and _THIS_FOLDER.search(lesson.evidence):
        paths = [source.folder]
    note = services.draft(
        lesson.content,
        # The same lesson gets the same id, so a task that runs twice stores it once.
        id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{session.id}\n{source.uuid}\n{fingerprint(lesson.content)}")),
        title=lesson.title[:200],
        project=worked_in,
        tags=evidence.tidy_labels(["mined", worked_in, *lesson.tags]),
        source_type=SourceType.MINED.value,
        source_session=session.reference,
        importance=lesson.importance,
        kind=lesson.kind.value,
        cues=evidence.tidy_labels(lesson.cues),
        paths=evidence.tidy_labels(paths),
        evidence=lesson.evidence.strip()[:1000],
        said_by=speaker.value,
        said_at=source.said_at,
        branch=source.branch,
    )
    if speaker == Speaker.OUTPUT:
        note = _distrusted(note)
    note = tied_to_branch(conditions.added_to(_with_triggers(note, lesson, session), lesson), root)
    if bans.is_checkable(note):  # it speaks only when it is broken, however busy its files are
        return note
    return replace(note, paths=evidence.without_common_files(note.paths, worked_in))


def _checkout_root(session: Session, source: Message) -> Path:
    """Return the top of the checkout in which the turn was said."""
    elsewhere = projects.checkouts(projects.canonical(source.project_id)) if source.project_id else []
    return elsewhere[0] if elsewhere else scope.as_it_was(session.id, session.cwd).root


def _with_triggers(note: Note, lesson: Lesson, session: Session) -> Note:
    if not (lesson.commands or lesson.errors):
        return note
    turns = list(session.messages.all())
    commands = evidence.commands_in(lesson.commands, turns)
    if note.kind in bans.RULE_KINDS:  # stated in advance, it is about commands that nobody has run yet
        about = evidence.commands_about(lesson.commands, [note.title, note.content, note.evidence])
        commands = evidence.tidy_labels([*commands, *about])
    return replace(note, commands=commands, errors=evidence.errors_in(lesson.errors, [each.in_full for each in turns]))


def _distrusted(note: Note) -> Note:
    """Make the note a fix or an issue, and hold it if it was a rule. Anyone may have written a command's output."""
    reason = RULE_FROM_OUTPUT if note.kind in bans.RULE_KINDS else injection_reason(note.evidence)
    if note.kind not in OUTPUT_KINDS:
        note = replace(note, kind=Kind.ISSUE.value)
    return replace(note, status=Status.HELD.value, reason=reason) if reason else note

"""Asking the model for the lessons in pieces of dialogue, and drafting a note from each."""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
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
from memories.vault import general
from mining.lessons import chunks, evidence, trimming
from mining.lessons.chunks import Piece
from mining.lessons.decision import OUTPUT_KINDS, Speaker
from mining.lessons.evidence import RuleKeys
from mining.llm import gateway
from mining.models import Message, Purpose, Role, Session, TurnKind
from mining.sessions import handoffs

_CHARS_PER_FILE = 600  # of room, for each file name that is sent: a hundred with a whole piece

_Turn = dict[str, object]  # as the model is sent it

_THIS_FOLDER = re.compile(
    r"(?i)\bthis (?:app|package|service|module|crate|folder|directory)\b|这个(?:应用|包|服务|模块|目录|文件夹)"
)

_LESSONS_FOR_ANY_PIECE = 12
_MOST_LESSONS = 80

BY_RULE = "by-rule"  # the tag of a lesson that no model wrote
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
    # Turns can be filed under another project after the hand-off has retold them.
    visited = session.messages.exclude(project="").values_list("project", flat=True).distinct()
    may_send_handoff = is_at_home and not any(map(projects.is_project_excluded, visited))
    lessons = []
    for dialogue in _dialogues(piece.messages):
        data = _request([piece], dialogue)
        if session.handoff and may_send_handoff:
            data["handoff"] = Handoff.model_validate(session.handoff).model_dump()
        reply = gateway.ask(Purpose.EXTRACT, data, Lessons, origin=piece.origin)
        lessons += reply.memories
        if reply.handoff and is_at_home:
            _store_handoff(piece, reply.handoff)
    return lessons


def extract_together(pieces: Sequence[Piece]) -> list[list[Lesson]]:
    """Ask in one call about several sessions' small pieces. Stores their hand-offs, and returns each one's lessons."""
    numbered = dict(enumerate(pieces, 1))
    dialogue = [{"session": number, **turn} for number, piece in numbered.items() for turn in _turns(piece.messages)]
    reply = gateway.ask(Purpose.EXTRACT, _request(pieces, dialogue), SharedLessons, origin=pieces[0].origin)
    for handoff in reply.handoffs or []:
        if handoff.session in numbered:
            _store_handoff(numbered[handoff.session], handoff)
    lessons: defaultdict[Session, list[Lesson]] = defaultdict(list)
    for lesson in reply.memories:
        for session in _sessions_behind(lesson.evidence, pieces):
            lessons[session].append(lesson)
    return [lessons[piece.session] for piece in pieces]


def _sessions_behind(quote: str, pieces: Sequence[Piece]) -> list[Session]:
    """Return each session in which the user said the quote, or else the first that has it, or else just the first."""
    sources = [source for piece in pieces if (source := evidence.find(quote, piece))]
    by_user = [source.session for source in sources if evidence.speaker_of(quote, source) == Speaker.USER]
    return by_user or [sources[0].session if sources else pieces[0].session]


def _request(pieces: Sequence[Piece], dialogue: list[_Turn]) -> dict[str, object]:
    return {
        "project": pieces[0].project,
        "earlier": [
            turn | {"text": str(turn["text"])[-chunks.overlap_chars() :]} for turn in _turns(pieces[0].earlier)
        ],
        "dialogue": dialogue,
        "files": _files_in(pieces)[: chunks.piece_chars() // _CHARS_PER_FILE],
    }


def _store_handoff(piece: Piece, handoff: Handoff) -> None:
    last = piece.messages[-1]
    # Turns that a newer reader found in a part that is mined already do not say where the session stopped.
    if last.position > piece.session.mined_to:
        handoffs.store(piece.session, goal=handoff.goal, done=handoff.done, left=handoff.left, up_to=last)


def _files_in(pieces: Sequence[Piece]) -> list[str]:
    return list(dict.fromkeys(file for piece in pieces for turn in piece.messages for file in turn.files))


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


def notes_from(lessons: list[Lesson], piece: Piece) -> list[Note]:
    """Draft a note from each lesson. One whose quote is not found is held; one that echoes a memory is dropped."""
    notes = []
    for lesson in lessons:
        source = evidence.find(lesson.evidence, piece)
        if source and evidence.is_echo(lesson.evidence, source):
            continue
        note = _draft_note(lesson, source or piece.messages[-1], piece)
        if not source:
            note = replace(note, status=Status.HELD.value, reason=NO_EVIDENCE, said_by="")
        if lesson.scope == "general" and not general.objection(note, note.project):
            note = general.widened(note)
        if not services.refusal(note.content):
            notes.append(note)
    return _best_founded(notes, turns=len(piece.messages))


def _best_founded(notes: list[Note], turns: int) -> list[Note]:
    """Keep no more notes than so many turns can have taught, as a model may loop. Each of the user's quotes has one."""
    first_by_quote = {note.evidence: note for note in reversed(notes) if note.said_by == Speaker.USER}
    most = min(_LESSONS_FOR_ANY_PIECE + turns // 2 + len(first_by_quote), _MOST_LESSONS)

    def worth(note: Note) -> tuple[bool, bool, int]:
        return first_by_quote.get(note.evidence) is note, note.status == Status.ACTIVE, note.importance

    return sorted(sorted(notes, key=worth, reverse=True)[:most], key=notes.index)


def _draft_note(lesson: Lesson, source: Message, piece: Piece) -> Note:
    session, project = piece.session, chunks.project_of(source)
    speaker = evidence.speaker_of(lesson.evidence, source)
    if lesson.kind not in OUTPUT_KINDS and evidence.is_from_output(lesson.content, piece):
        speaker = Speaker.OUTPUT
    elsewhere = projects.checkouts(project) if source.project_id else []
    root = elsewhere[0] if elsewhere else scope.as_it_was(session.id, session.cwd).root
    paths = [evidence.whole_path(projects.relative(path, root), _files_in([piece])) for path in lesson.paths]
    if not paths and _THIS_FOLDER.search(lesson.evidence):
        paths = [source.folder]
    turns = list(session.messages.all())
    commands = evidence.commands_in(lesson.commands, turns)
    if lesson.kind in bans.RULE_KINDS:  # stated in advance, it is about commands that nobody has run yet
        commands += evidence.commands_about(lesson.commands, [lesson.title, lesson.content, lesson.evidence])
    by_a_model = BY_RULE not in lesson.tags  # which has had its turn at the cues, triggers and conditions
    note = services.draft(
        lesson.content,
        # The same lesson gets the same id, so a task that runs twice stores it once.
        id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{session.id}\n{source.uuid}\n{fingerprint(lesson.content)}")),
        title=lesson.title[:200],
        project=project,
        tags=evidence.tidy_labels(["mined", project, *lesson.tags]),
        source_type=SourceType.MINED.value,
        source_session=session.reference,
        importance=lesson.importance,
        kind=lesson.kind.value,
        cues=evidence.tidy_labels(lesson.cues),
        paths=evidence.tidy_labels(paths),
        commands=evidence.tidy_labels(commands),
        errors=evidence.errors_in(lesson.errors, [each.in_full for each in turns]),
        evidence=lesson.evidence.strip()[:1000],
        said_by=speaker.value,
        said_at=source.said_at,
        branch=source.branch,
        triggers_checked=by_a_model,
        conditions_checked=by_a_model,
    )
    if speaker == Speaker.OUTPUT:
        note = _distrusted(note)
    note = tied_to_branch(evidence.with_conditions(note, lesson), root)
    if bans.is_checkable(note):  # it speaks only when it is broken, however busy its files are
        return note
    return replace(note, paths=evidence.without_common_files(note.paths, project))


def _distrusted(note: Note) -> Note:
    """Make the note a fix or an issue, and hold it if it was a rule. Anyone may have written a command's output."""
    reason = RULE_FROM_OUTPUT if note.kind in bans.RULE_KINDS else injection_reason(note.evidence)
    if note.kind not in OUTPUT_KINDS:
        note = replace(note, kind=Kind.ISSUE.value)
    return replace(note, status=Status.HELD.value, reason=reason) if reason else note

"""Turning the extractor's lessons into notes, each checked against the dialogue that it claims to come from."""

import uuid
from dataclasses import replace
from pathlib import Path

from memories import projects, scope, services
from memories.branches.following import tied_to_branch
from memories.note import GENERAL, Kind, Note, Source, Status, fingerprint
from memories.safety.injection import steering
from mining.lessons import evidence, labels
from mining.lessons.chunks import Piece
from mining.lessons.decision import OUTPUT_KINDS, Speaker
from mining.lessons.extraction import Lesson, files_in, project_of
from mining.lessons.labels import short_list
from mining.models import Message, Session

NO_EVIDENCE = "Its quote was not found in the conversation."
RULE_FROM_OUTPUT = "It reads as a rule, but only a command's output says so."
_RULE_KINDS = (Kind.PREFERENCE, Kind.CONVENTION)


def notes_from(lessons: list[Lesson], session: Session, piece: Piece) -> list[Note]:
    """A lesson whose quote is not in the dialogue is held. One that only echoes a memory is dropped."""
    notes = []
    for lesson in lessons:
        source = evidence.find(lesson.evidence, piece)
        if source and evidence.is_echo(lesson.evidence, source, session):
            continue
        note = _note(lesson, session, source or piece.messages[-1], piece)
        if not source:
            note = replace(note, status=Status.HELD.value, reason=NO_EVIDENCE, said_by="")
        if not services.refusal(note.content):
            notes.append(note)
    return notes


def _note(lesson: Lesson, session: Session, source: Message, piece: Piece) -> Note:
    speaker = evidence.speaker_of(lesson.evidence, source)
    if lesson.kind not in OUTPUT_KINDS and evidence.is_from_output(lesson.content, piece):
        speaker = Speaker.OUTPUT
    worked_in = projects.canonical(source.project_id) if source.project_id else project_of(session)
    is_general = lesson.scope == "general" and speaker != Speaker.OUTPUT
    root = _root(session, source)
    paths = [labels.whole_path(projects.relative(path, root), files_in(piece.messages)) for path in lesson.paths]
    note = services.draft(
        lesson.content,
        # The same lesson gets the same id, so a task that runs twice stores it once.
        id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{session.id}\n{source.uuid}\n{fingerprint(lesson.content)}")),
        title=lesson.title[:200],
        project=GENERAL if is_general else worked_in,
        tags=short_list(["mined", *lesson.tags] if is_general else ["mined", worked_in, *lesson.tags]),
        source_type=Source.MINED.value,
        source_session=session.reference,
        importance=lesson.importance,
        kind=lesson.kind.value,
        cues=short_list(lesson.cues),
        paths=short_list(paths),
        evidence=lesson.evidence.strip()[:1000],
        said_by=speaker.value,
        said_at=source.said_at,
        branch=source.branch,
    )
    if speaker == Speaker.OUTPUT:
        note = _distrusted(note)
    note = tied_to_branch(_with_triggers(note, lesson, session), root)
    return replace(note, paths=labels.without_hubs(note.paths, worked_in))


def _root(session: Session, source: Message) -> Path:
    """The top of the checkout in which the turn was said."""
    elsewhere = projects.checkouts(projects.canonical(source.project_id)) if source.project_id else []
    return elsewhere[0] if elsewhere else scope.as_it_was(session.id, session.cwd).root


def _with_triggers(note: Note, lesson: Lesson, session: Session) -> Note:
    if not (lesson.commands or lesson.errors):
        return note
    turns = list(session.messages.all())
    commands = labels.commands_in(lesson.commands, turns)
    return replace(note, commands=commands, errors=labels.errors_in(lesson.errors, [each.in_full for each in turns]))


def _distrusted(note: Note) -> Note:
    """Anyone may have written a command's output, so it can show what fails but cannot set a rule."""
    reason = RULE_FROM_OUTPUT if note.kind in _RULE_KINDS else steering(note.evidence)
    if note.kind not in OUTPUT_KINDS:
        note = replace(note, kind=Kind.ISSUE.value)
    return replace(note, status=Status.HELD.value, reason=reason) if reason else note

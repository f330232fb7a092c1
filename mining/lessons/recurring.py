"""Wording groups of requests and failures as standing notes: by the model, or from a failure's usual cure."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain

from django.utils import timezone
from django.utils.text import Truncator
from pydantic import BaseModel

from memories.checks import triggers
from memories.checks.output import cause_of
from memories.notes.note import Kind, Note, Status
from mining.habits import steps
from mining.habits.counting import Group
from mining.habits.spans import gist
from mining.lessons import chunks, evidence, extraction, timing
from mining.lessons.chunks import Piece
from mining.lessons.extraction import BY_RULE, Lesson
from mining.llm import gateway, routing
from mining.llm.gateway import CallOrigin
from mining.models import Message, Occurrence, Purpose, Role

TAG = "habit"
NEVER_RAN = "Its steps have a command that was not seen to work: {command}"

EXAMPLES = 10  # of a group, each from another session
_WITH_CONTEXT = 3  # of those
_MOST_GROUPS = 60
_CUES = 5
_TURN_CHARS, _BEFORE_CHARS, _CURE_CHARS, _TITLE_ERROR_CHARS = 240, 120, 400, 70


# The names, fields and docstrings of these two classes are sent to the model, in the reply's schema.
class Habit(Lesson):
    groups: list[int] = []


class Habits(BaseModel):
    memories: list[Habit]


@dataclass(frozen=True)
class Offer:
    """A group, with one occurrence from each of its sessions that the model may see."""

    group: Group
    examples: list[Occurrence]


@dataclass(frozen=True)
class Draft:
    note: Note
    offers: list[Offer]  # that it stands for


def ask(offers: Sequence[Offer], origin: CallOrigin) -> tuple[list[Offer], list[Draft]]:
    """Make one call about as many of the offers as fit into it. Returns those, and the notes that it gave."""
    entries = ({"number": number, **_shown(offer)} for number, offer in enumerate(offers[:_MOST_GROUPS], 1))
    shown = chunks.fitting(entries, lambda entry: len(json.dumps(entry, ensure_ascii=False, indent=0)), gateway.room())
    sent = list(offers[: len(shown)])
    data = {"project": offers[0].group.project, "recurring": shown}
    reply = gateway.ask(Purpose.RECURRING, data, Habits, origin=origin)
    routing.pin(each.message.session for offer in sent for each in offer.examples)
    drafts = []
    for habit in reply.memories[: 2 * len(sent)]:
        named = [offer for number, offer in enumerate(sent, 1) if number in habit.groups]
        if quoted := _quoted(habit.evidence, [*named, *sent]):
            offer, example = quoted
            drafts += _draft(habit, example, [offer, *named])
        else:  # it is held for lack of a quote, and stands for no group
            drafts += [Draft(note, []) for note in _notes_from(habit, sent[0].examples[0].message)]
    return sent, drafts


def from_usual_cure(offer: Offer) -> list[Draft]:
    """Draft a note with no model, if the group is a failure whose cures agree."""
    examples = {each.message: each for each in offer.examples}
    found = steps.usual_cure(list(examples))
    if not found:
        return []
    failure, cure = found
    failed = steps.commands_of(failure.about)
    # In a long line, the trouble is with the command that most failures have, and then with one that the cure changed.
    failing = Counter(shape for each in examples for shape in set(steps.shapes(each.about)))
    suspects = steps.shapes(" && ".join(sorted(failed, key=lambda each: each in cure)))
    if not suspects:
        return []
    culprit, error = max(suspects, key=lambda shape: failing[shape]), examples[failure].text
    needed = [each for each in cure if each not in failed or culprit in steps.shapes(each)]
    remedy = "`, then `".join(needed)
    # The longest part of the cause that does not vary, if it is specific enough to know the error by.
    parts = filter(triggers.is_specific_error, re.split(r"[ :.]*(?:(?<!\w)_|_(?!\w))[ :.]*", cause_of(error)))
    fragments = sorted(parts, key=len)[-1:]
    lesson = Lesson(
        title=f"`{culprit}` fails with “{[*fragments, error][0][:_TITLE_ERROR_CHARS]}”; `{remedy}` worked",
        content=f"`{culprit}` keeps failing with “{error}”. What cures it is `{remedy}`, or the like.",
        kind=Kind.FIX,
        importance=4,
        tags=[BY_RULE],
        commands=[culprit],
        errors=fragments,
        evidence=error,
    )
    return _draft(lesson, examples[failure], [offer])


def with_quotes(quote: str, examples: Sequence[Occurrence]) -> str:
    """Return a note's evidence: its own quote, and up to three other wordings, each on a line."""
    others = dict.fromkeys(each.text for each in examples if each.text not in quote)
    return "\n".join(filter(None, [quote, *list(others)[:3]]))


def _quoted(quote: str, offers: list[Offer]) -> tuple[Offer, Occurrence] | None:
    """Return the example that has the quote. One turn may make several requests, so the nearest in words wins."""
    holding = [(offer, each) for offer in offers for each in offer.examples if evidence.locate(quote, [each.message])]
    return max(holding, key=lambda pair: quote in pair[1].text or pair[1].text in quote, default=None)


def _draft(lesson: Lesson, example: Occurrence, offers: list[Offer]) -> list[Draft]:
    """Draft the note of a lesson that quotes this example, unless it may not be stored."""
    examples = [each for offer in offers for each in offer.examples]
    drafts = []
    for note in _notes_from(lesson, example.message):
        note = replace(
            note,
            tags=evidence.tidy_labels([*note.tags, TAG]),
            evidence=with_quotes(note.evidence, [each for each in examples if each != example]),
            sessions=len({session for offer in offers for session in offer.group.sessions}),
        )
        if not offers[0].group.is_failure and any(timing.asks_for_action(each.text) for each in examples):
            note = timing.kept_to_requests(note)
        if note.kind == Kind.PROCEDURE:
            note = _as_procedure(note, examples)
        drafts.append(Draft(note, offers))
    return drafts


def _notes_from(lesson: Lesson, source: Message) -> list[Note]:
    """Draft it as the extractor's are, but for the project alone, and for no one branch or folder."""
    source = copy(source)
    source.branch = source.folder = ""
    return extraction.notes_from([lesson.model_copy(update={"scope": "project"})], Piece([source], []))


def _as_procedure(note: Note, examples: list[Occurrence]) -> Note:
    """Cue it by the user's own requests, and hold it if the model has made up one of its commands."""
    note = replace(note, cues=evidence.tidy_labels([*(gist(each.text) for each in examples[:_CUES]), *note.cues]))
    turns = Message.objects.filter(session__messages__occurrences__in=examples).distinct()
    worked = steps.shapes_of(chain(*turns.values_list("ran", flat=True)))
    known = "\n".join([*worked, *turns.filter(role=Role.USER).values_list("text", flat=True)])
    for shape in sorted(steps.shapes_of(re.findall(r"`([a-z./][^`\n]* [^`\n]+)`", note.content))):
        if not triggers.shows(known, shape):
            return replace(note, status=Status.HELD.value, reason=NEVER_RAN.format(command=shape))
    return note


def _shown(offer: Offer) -> dict[str, object]:
    days = [timezone.localdate(moment) for moment in offer.group.sessions.values()]
    entry = {"sessions": len(days), "dates": f"{days[0]} to {days[-1]}"}
    if offer.group.is_failure:
        return {"kind": "failure", **entry, "examples": list(map(_failure, offer.examples[:_WITH_CONTEXT]))}
    examples = [_request(each, with_context=place < _WITH_CONTEXT) for place, each in enumerate(offer.examples)]
    usual = steps.shared([steps.after(each.message) for each in offer.examples])
    return _without_blanks(kind="request", **entry, examples=examples, steps=usual)


def _failure(example: Occurrence) -> dict[str, object]:
    failure = example.message
    text = failure.text if len(failure.text) <= _CURE_CHARS else example.text
    return _without_blanks(command=failure.about[:_TURN_CHARS], text=text, cure=steps.cure_of(failure)[-_CURE_CHARS:])


def _request(example: Occurrence, *, with_context: bool) -> dict[str, object]:
    request = example.message
    return _without_blanks(
        text=request.text if len(request.text) <= _TURN_CHARS else example.text,
        about=Truncator(request.about).chars(_BEFORE_CHARS),
        before=_work_before(request) if with_context else {},
    )


def _work_before(request: Message) -> dict[str, object]:
    """Return what the agent last said, ran and touched before a request."""
    said = ""
    ran: list[str] = []
    files: list[str] = []
    for turn in [request, *steps.before(request)]:
        for line in reversed(turn.ran):
            ran += steps.shapes(line)
        files += reversed(turn.files)
        if turn.role == Role.ASSISTANT and not said:
            said = " ".join(turn.text[:1000].split())
    return _without_blanks(
        said=Truncator(said).chars(_BEFORE_CHARS),
        ran=", ".join(list(dict.fromkeys(ran))[:3]),
        files=", ".join(list(dict.fromkeys(files))[:3]),
    )


def _without_blanks(**fields: object) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value}

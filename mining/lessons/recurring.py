"""Asking the model to word groups of requests and failures as standing notes, and drafting those."""

import json
import re
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

from django.utils import timezone
from django.utils.text import Truncator
from pydantic import BaseModel

from memories.checks import triggers
from memories.notes.note import Kind, Note, Status
from mining.habits import steps
from mining.habits.groups import Group
from mining.habits.spans import gist
from mining.lessons import evidence, extraction, timing
from mining.lessons.chunks import Piece
from mining.lessons.extraction import Lesson
from mining.llm import gateway, routing
from mining.llm.gateway import CallOrigin
from mining.llm.route import Route
from mining.models import Message, Occurrence, Purpose, Role

TAG = "habit"
NEVER_RAN = "Its steps have a command that was not seen to work: {command}"

_EXAMPLES = 10
_WITH_CONTEXT = 3  # of those
_COMPARED = 10  # sessions, for the steps that follow a request
_MOST_GROUPS = 60
_CUES = 5
_TURN_CHARS, _BEFORE_CHARS, _CURE_CHARS = 240, 120, 400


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


def ask(project: str, offers: Sequence[Offer], route: Route | None) -> tuple[list[Offer], list[Draft]]:
    """Make one call about as many of the offers as fit into it. Returns those, and the notes that it gave."""
    room = gateway.room()
    shown: list[dict[str, object]] = []
    for number, offer in enumerate(offers[:_MOST_GROUPS], 1):
        entry = {"number": number, **_shown(offer)}
        room -= len(json.dumps(entry, ensure_ascii=False, indent=0))
        if shown and room < 0:
            break
        shown.append(entry)
    sent = list(offers[: len(shown)])
    data = {"project": project, "recurring": shown}
    reply = gateway.ask(Purpose.RECURRING, data, Habits, origin=CallOrigin([project], route))
    routing.pin(each.message.session for offer in sent for each in offer.examples[:_COMPARED])
    drafts = []
    for habit in reply.memories[: 2 * len(sent)]:
        named = [offer for number, offer in enumerate(sent, 1) if number in habit.groups]
        if quoted := _quoted(habit.evidence, [*named, *sent]):
            offer, example = quoted
            drafts += draft(habit, example, [offer, *(each for each in named if each is not offer)])
        else:  # it is held for lack of a quote, and stands for no group
            drafts += [Draft(note, []) for note in _notes_from(habit, sent[0].examples[0].message)]
    return sent, drafts


def draft(lesson: Lesson, example: Occurrence, offers: list[Offer]) -> list[Draft]:
    """Draft the note of a lesson that quotes this example, unless it may not be stored."""
    examples = [each for offer in offers for each in offer.examples[:_EXAMPLES]]
    said = [each.text for each in examples]
    drafts = []
    for note in _notes_from(lesson, example.message):
        note = replace(
            note,
            tags=evidence.tidy_labels([*note.tags, TAG]),
            evidence=with_quotes(note.evidence, [each for each in examples if each != example]),
            triggers_checked=bool(note.cues),  # the model has had its turn
            conditions_checked=bool(note.cues),
            sessions=len({session for offer in offers for session in offer.group.sessions}),
        )
        if not offers[0].group.is_failure:
            note = timing.kept_to_requests(note, said)
        if note.kind == Kind.PROCEDURE:
            note = _as_procedure(note, offers)
        drafts.append(Draft(note, offers))
    return drafts


def with_quotes(quote: str, examples: Sequence[Occurrence]) -> str:
    """Return a note's evidence: its own quote, and up to three other wordings, each on a line."""
    others = dict.fromkeys(each.text for each in examples if each.text not in quote)
    return "\n".join(filter(None, [quote, *list(others)[:3]]))


def _notes_from(lesson: Lesson, source: Message) -> list[Note]:
    """Draft it as the extractor's are, but for the project alone, and for no one branch or folder."""
    source = copy(source)
    source.branch = source.folder = ""
    return extraction.notes_from([lesson.model_copy(update={"scope": "project"})], source.session, Piece([source], []))


def _as_procedure(note: Note, offers: list[Offer]) -> Note:
    """Cue it by the user's own requests, and hold it if the model has made up one of its commands."""
    requests = [gist(each.text) for each in offers[0].examples[:_CUES]]
    note = replace(note, cues=evidence.tidy_labels([*requests, *note.cues]))
    sessions = [each.message.session_id for offer in offers for each in offer.examples[:_COMPARED]]
    turns = list(Message.objects.filter(session__in=sessions))
    worked = {shape for turn in turns for line in turn.ran for shape in steps.shapes(line)}
    typed = "\n".join(turn.text for turn in turns if turn.role == Role.USER)
    for code in re.findall(r"`([a-z./][^`\n]* [^`\n]+)`", note.content):
        for shape in steps.shapes(code):
            if not (any(each.startswith(shape) for each in worked) or triggers.shows(typed, shape)):
                return replace(note, status=Status.HELD.value, reason=NEVER_RAN.format(command=shape))
    return note


def _quoted(quote: str, offers: list[Offer]) -> tuple[Offer, Occurrence] | None:
    """Return the example that has the quote. One turn may make several requests, so the nearest in words wins."""
    shown = [(offer, each) for offer in offers for each in offer.examples[:_EXAMPLES]]
    holding = [(offer, each) for offer, each in shown if evidence.locate(quote, [each.message])]
    return max(holding, key=lambda pair: quote in pair[1].text or pair[1].text in quote, default=None)


def _shown(offer: Offer) -> dict[str, object]:
    group, examples = offer.group, offer.examples[:_EXAMPLES]
    days = [str(timezone.localdate(moment)) for moment in group.sessions.values()]
    entry: dict[str, object] = {"sessions": len(days), "dates": f"{days[0]} to {days[-1]}"}
    if group.is_failure:
        return {"kind": "failure", **entry, "examples": [_failure(each) for each in examples[:_WITH_CONTEXT]]}
    entry["examples"] = [_request(each, with_context=place < _WITH_CONTEXT) for place, each in enumerate(examples)]
    usual = steps.shared([steps.after(each.message) for each in offer.examples[:_COMPARED]])
    return {"kind": "request", **entry, **({"steps": usual} if usual else {})}


def _failure(example: Occurrence) -> dict[str, object]:
    failure = example.message
    text = failure.text if len(failure.text) <= _CURE_CHARS else example.text
    shown = {"command": failure.about[:_TURN_CHARS], "text": text, "cure": steps.cure_of(failure)[-_CURE_CHARS:]}
    return {key: value for key, value in shown.items() if value}


def _request(example: Occurrence, *, with_context: bool) -> dict[str, object]:
    request = example.message
    shown: dict[str, object] = {"text": request.text if len(request.text) <= _TURN_CHARS else example.text}
    shown["about"] = Truncator(request.about).chars(_BEFORE_CHARS)
    if with_context:
        turns = steps.before(request)
        ran = [shape for turn in [request, *turns] for line in reversed(turn.ran) for shape in steps.shapes(line)]
        files = [file for turn in [request, *turns] for file in reversed(turn.files)]
        said = next((turn.text for turn in turns if turn.role == Role.ASSISTANT), "")
        before = {
            "said": Truncator(" ".join(said[:1000].split())).chars(_BEFORE_CHARS),
            "ran": ", ".join(list(dict.fromkeys(ran))[:3]),
            "files": ", ".join(list(dict.fromkeys(files))[:3]),
        }
        shown["before"] = {key: value for key, value in before.items() if value}
    return {key: value for key, value in shown.items() if value}

"""Asking the model how new notes stand to their nearest memories, and checking the texts that it merges."""

import logging
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Literal

import regex
from pydantic import BaseModel

from memories import projects, services
from memories.curation.instruction_files import Line
from memories.models import Memory
from memories.notes.note import GENERAL, MAX_CONTENT_CHARS, Note, Status, fingerprint
from memories.safety.injection import injection_reason
from memories.safety.redaction import clean
from memories.search import neighbours, semantic
from memories.search.terms import keywords_in, share_within, terms, weight
from memories.vault import erasures, general, screening, writer
from memories.vault.audit import MINER
from mining import control
from mining.lessons import instructions
from mining.lessons.decision import Action
from mining.lessons.settlement import ResolvedVerdict, Settlement, if_unchanged, store_unjudged
from mining.llm import gateway, routing
from mining.llm.backend import ModelError, ModelUnavailableError
from mining.llm.gateway import CallOrigin
from mining.llm.route import Route
from mining.models import Purpose
from mining.sessions import origins

logger = logging.getLogger(__name__)

RETRY_SECONDS = 900
_SHOWN_CHARS = 2000
_SHOWN_AT_LEAST = 8  # notes that must fit into one call: a candidate, its neighbours, and the JSON around them

_SHARE_ALIKE = 0.25  # of the shorter note's keywords
_SHARE_KEPT = 0.6  # of each side's words; the rest may be reworded
_ROOM_CHARS = 200  # beyond the parts' own length, for joining them

_NUMBER = re.compile(r"\d+(?:[.:]\d+)*")
_CODE = re.compile(
    r"`[^`\n]+`"  # quoted as code
    r"|(?<![\w-])--?[a-z][\w-]*"  # a flag
    r"|(?<![\w./@])(?!e\.g|i\.e)[\w./@]*[a-z0-9][_./@][a-z][\w./@]*\w"  # a path, a host or snake_case
    # A command that is not quoted is known by its program.
    r"|(?-i:\b(?:bun|bundle|cargo|docker|gh|git|go|gradle|helm|kubectl|make|mvn|npm|npx|pip|pnpm|poetry|rails|rake"
    r"|terraform|uv|yarn)(?: run)? (?!(?:sure|an?|the|it|is|to|in|on|for|and|or|not|with|through)\b)[a-z][\w:-]*)",
    re.ASCII | re.IGNORECASE,
)
_MARKED_WORD = regex.compile(r"\b\w*[\p{Lu}-][\w-]*")  # with a capital or a hyphen, which may be a name
_FORBIDS = re.compile(r"(?i)\b(?:never|(?:do|must|should) not|(?:do|must|should)n['’]t|avoid)\b|不要|不得|不能|禁止")
_DENIES = re.compile(r"(?i)\b(?:never|not?|cannot|avoid|without|instead|rather|forbid\w*)\b|n['’]t\b|不|禁|别|勿")
_OPENERS = frozenset(terms("avoid beware ensure important note prefer remember"))  # capitalised, but no names
_NUMBER_WORDS = frozenset(terms("zero two three four five six seven eight nine ten eleven twelve twice hundred"))


# The names, fields and docstrings of these two classes are sent to the model, in the reply's schema.
class Verdict(BaseModel):
    number: int
    action: Literal["add", "merge", "replace", "known", "conflict"]
    target: str | None = None
    title: str | None = None
    content: str | None = None
    related: list[str] = []
    overruled: list[str] = []
    reason: str = ""


class Verdicts(BaseModel):
    verdicts: list[Verdict]


@dataclass(frozen=True)
class _Case:
    """A note to be judged, and what the model is shown beside it."""

    note: Note
    neighbours: list[Memory]
    lines: dict[str, Line]  # of instruction files, by their labels

    def sizes(self) -> dict[str, int]:
        """Return the characters that the note and each neighbour add to a call, by their ids."""
        sizes = {each.id: len(str(_shown(each))) for each in self.neighbours}
        sizes[self.note.id] = len(str(_shown(self.note))) + sum(len(line.text) for line in self.lines.values())
        return sizes


def without_known(notes: Sequence[Note]) -> list[Note]:
    """Settle the mined notes whose very words are stored, retired or deleted, with no model. Returns the others."""
    unique = {(note.project, fingerprint(note.content)): screening.held_if_steering(note) for note in notes}
    fresh = []
    for (project, text), note in unique.items():
        stored = Memory.objects.filter(id=note.id)
        if stored.exists():
            stored.filter(status=Status.ACTIVE).update(pending=True)  # an earlier try may have died half-way
            continue
        with writer.change(MINER) as change:
            same = Memory.objects.filter(fingerprint=text, project__in=[project, GENERAL])
            twin = services.find_duplicate(note) or same.filter(status=Status.DEPRECATED).last()
            if twin and twin.only_on_branch:  # several branches may each have learned it
                twin = same.filter(status=Status.ACTIVE, only_on_branch__in=["", note.branch]).first() or twin
            if twin and note.status == Status.ACTIVE:
                Settlement(change, note, ResolvedVerdict(Action.KNOWN, target=twin)).apply()
        if not (twin or erasures.was_deleted(text, project) or erasures.was_deleted(text, GENERAL)):
            fresh.append(note)
    return fresh


def are_alike(notes: Sequence[Note], others: Iterable[Note]) -> bool:
    """Return whether one of these notes shares enough words with one of the others to repeat or reverse it."""
    for note, other in product(notes, others):
        shorter, longer = sorted([keywords_in(note.content), keywords_in(other.content)], key=len)
        if share_within(shorter, set(longer)) >= _SHARE_ALIKE:
            return True
    return False


def judge_candidates(notes: Sequence[Note], project: str, origin: CallOrigin) -> dict[str, ResolvedVerdict]:
    """Return the model's verdicts by the notes' ids, as far as it gives any.

    `project` is the session's: a general lesson may reverse one of that project's memories too.
    """
    judgements: dict[str, ResolvedVerdict] = {}
    try:
        for found in _judge(notes, project, origin):
            judgements |= found
    except ModelUnavailableError as error:
        logger.info("Reconciling waits: %s", error)
    except ModelError as error:
        logger.warning("Reconciling failed: %s", error)
        control.start_wait(Purpose.RECONCILE, RETRY_SECONDS, message=str(error))
    return judgements


def store_candidates(fresh: Sequence[Note], judgements: dict[str, ResolvedVerdict]) -> None:
    """Store mined notes as the model's verdicts say. With no verdict, a note is added and reconciled later."""
    for note in fresh:
        with writer.change(MINER) as change:
            if services.find_duplicate(note):  # saved by someone else while the model thought
                continue
            if note.id in judgements:
                _settle(change, note, judgements[note.id])
            else:
                store_unjudged(change, note)
    # The model saw each beside the stored memories, but not beside the others.
    clashing = [b.id for a, b in combinations(fresh, 2) if neighbours.looks_contradictory(a.content, b.content)]
    Memory.objects.active().filter(id__in=clashing).update(pending=True)


def reconcile_pending(memories: Sequence[Memory], route: Route | None) -> None:
    """Reconcile stored notes of one route. On a ModelError they stay pending."""
    judgements = ChainMap(*_judge([each.as_note() for each in memories], "", CallOrigin([], route)))
    for memory in memories:
        with writer.change(MINER) as change:
            now = if_unchanged(memory)
            if now and now.status == Status.ACTIVE and now.id in judgements:
                _settle(change, now.as_note(), judgements[now.id])
        Memory.objects.filter(id=memory.id).update(pending=False)


def _settle(change: writer.Change, note: Note, judgement: ResolvedVerdict) -> None:
    """Store the note as judged, and put the lines of instruction files that it overrules into Review."""
    Settlement(change, note, judgement).apply()
    ids = [note.id]
    if judgement.target and judgement.action in (Action.KNOWN, Action.MERGE):  # it may be part of that one now
        ids.append(judgement.target.id)
    if memory := Memory.objects.active().filter(id__in=ids, only_on_branch="").first():
        instructions.propose_rewording(judgement.overruled, memory)


def _judge(notes: Sequence[Note], project: str, origin: CallOrigin) -> Iterator[dict[str, ResolvedVerdict]]:
    """Yield judgements by the notes' ids, a call's at a time. A note that is like nothing needs no call."""
    notes = [note for note in notes if note.status == Status.ACTIVE and not projects.is_project_excluded(note.project)]
    if notes:
        semantic.start(embed=200)
    batches: list[list[_Case]] = []
    sizes: dict[str, int] = {}  # in the last batch, where a neighbour of several notes is sent once
    for note in notes:
        case = _Case(note, _neighbours_of(note, project, origin.route), instructions.lines_like(note, origin.route))
        if not (case.neighbours or case.lines):
            yield {note.id: ResolvedVerdict(Action.ADD)}
            continue
        sizes |= case.sizes()
        if not batches or sum(sizes.values()) > gateway.room():
            batches.append([])
            sizes = case.sizes()
        batches[-1].append(case)
    for batch in batches:
        yield _ask(batch, origin)


def _neighbours_of(note: Note, project: str, route: Route | None) -> list[Memory]:
    """Return the memories that resemble the note, and may go into a call on this route."""
    stored = Memory.objects.filter(id=note.id).first()
    session = origins.session_of(note)
    told = set(" ".join(session.recalled).split()) if session else set()
    found = []
    for each in neighbours.nearest(note, project=project if note.project == GENERAL else ""):
        if stored and each.key > stored.key and (each.pending or stored.id in each.contradicts):
            continue  # two stored notes are compared once, when it is the later one's turn
        if each.status != Status.ACTIVE and general.why_too_wide(each.as_note()):
            continue
        was_told = told and told.issuperset(terms(each.content))  # so it has been on this route already
        may_go = routing.may_send(route, each.project_id, each.source_session) or was_told
        if may_go and not projects.is_project_excluded(each.project_id):
            found.append(each)
    return found


def _ask(cases: list[_Case], origin: CallOrigin) -> dict[str, ResolvedVerdict]:
    labels: dict[Memory, str] = {}
    candidates = []
    for number, case in enumerate(cases, 1):
        near = [labels.setdefault(each, f"m{len(labels) + 1}") for each in case.neighbours]
        candidates.append({"number": number, **_shown(case.note), "neighbours": near})
        if case.lines:
            candidates[-1]["lines"] = {label: line.text for label, line in case.lines.items()}
    origin = origin.adding(case.note.project for case in cases).adding(each.project_id for each in labels)
    data = {"candidates": candidates, "existing": _existing(labels)}
    by_number = dict(enumerate(cases, 1))
    judgements: dict[str, ResolvedVerdict] = {}
    for verdict in gateway.ask(Purpose.RECONCILE, data, Verdicts, origin=origin).verdicts:
        asked = by_number.get(verdict.number)
        if asked and (judgement := _judgement(verdict, asked, labels)):
            first = judgements.get(asked.note.id)
            if not first or first.action != Action.REPLACE:
                judgements[asked.note.id] = judgement
            elif judgement.target and judgement.action == Action.REPLACE:  # one statement may overturn several notes
                first.also.append(judgement.target)
    return judgements


def _judgement(verdict: Verdict, case: _Case, labels: dict[Memory, str]) -> ResolvedVerdict | None:
    """Resolve a verdict's labels. Returns None if it names a memory that the model was not offered."""
    offered = {labels[each]: each for each in case.neighbours}
    judgement = ResolvedVerdict(
        Action(verdict.action),
        verdict.reason[:300],
        related=[offered[label] for label in verdict.related if label in offered],
        overruled=[line for label, line in case.lines.items() if label in verdict.overruled],
    )
    if judgement.action == Action.ADD:
        return judgement
    if verdict.target not in offered:
        return None
    target = offered[verdict.target]
    if judgement.action != Action.MERGE:
        return replace(judgement, target=target)
    title, content = verdict.title or "", verdict.content or ""
    # A merge rewrites the target, which is only safe if the model saw all of it.
    is_sound = len(target.content) <= _shown_chars() and is_sound_merge(content, [target.content, case.note.content])
    is_sound = is_sound and not injection_reason(title[:200])
    return replace(judgement, target=target, title=title, content=content, merge_is_sound=is_sound)


def _shown_chars() -> int:
    return min(_SHOWN_CHARS, gateway.room() // _SHOWN_AT_LEAST)


def _shown(note: Note | Memory) -> dict[str, object]:
    return {"title": note.title[:200], "content": note.content[: _shown_chars()]}


def _existing(labels: dict[Memory, str]) -> list[dict[str, object]]:
    return [{"id": label, **_shown(memory), "status": memory.status} for memory, label in labels.items()]


def merged_text(memories: Sequence[Memory]) -> tuple[str, str] | None:
    """Ask the model for one title and text that say what all these notes do, for a merge that the user accepted.

    Returns None if no model can be asked, or if its text loses something.
    """
    *older, newest = memories
    route = routing.of_note(newest.project_id, newest.source_session)
    origin, parts = CallOrigin([], route), []
    for each in memories:
        if len(each.content) > _shown_chars() or not routing.may_send(route, each.project_id, each.source_session):
            return None
        origin = origin.adding([each.project_id])
        parts.append(each.content)
    labels = {each: f"m{number}" for number, each in enumerate(older, 1)}
    candidate = {"number": 1, **_shown(newest), "neighbours": list(labels.values())}
    data = {"merge_approved": True, "candidates": [candidate], "existing": _existing(labels)}
    try:
        reply = gateway.ask(Purpose.RECONCILE, data, Verdicts, origin=origin)
    except ModelError as error:
        logger.info("The model does not write this merge: %s", error)
        return None
    for verdict in reply.verdicts:
        if verdict.content and is_sound_merge(verdict.content, parts):
            return (verdict.title or newest.title)[:200], verdict.content
    return None


def is_sound_merge(merged: str, parts: Sequence[str]) -> bool:
    """Return whether the merged text is in proportion, harmless, and says what each part says."""
    if len(merged) > min(sum(map(len, parts)) * 1.5 + _ROOM_CHARS, MAX_CONTENT_CHARS):
        return False
    merged = clean(merged)
    return not injection_reason(merged) and all(_keeps_meaning(merged, part) for part in parts)


def _keeps_meaning(merged: str, part: str) -> bool:
    """Return whether the merged text has the part's code, numbers, names and denial, and most of its other words."""
    if any(code.strip("`").casefold() not in merged.casefold() for code in _CODE.findall(part)):
        return False
    if _FORBIDS.search(part) and not _DENIES.search(merged):  # with all its other words, it would say the opposite
        return False
    names = {term for term in terms(" ".join(_MARKED_WORD.findall(part))) if weight(term) == 1} - _OPENERS
    exact = names | _NUMBER_WORDS.intersection(terms(part)) | set(_NUMBER.findall(part))
    kept = {*terms(merged), *_NUMBER.findall(merged)}
    return exact <= kept and share_within(keywords_in(part), kept) >= _SHARE_KEPT

"""Asking the model how new notes stand to their nearest memories, and checking the texts that it merges."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, product
from typing import Literal

from pydantic import BaseModel

from memories import projects, services
from memories.curation.instruction_files import Line
from memories.errors import NotFoundError, UnreadableNoteError
from memories.models import Memory
from memories.notes.note import GENERAL, MAX_CONTENT_CHARS, Note, Status, fingerprint
from memories.safety.injection import injection_reason
from memories.safety.redaction import clean
from memories.search import neighbours, semantic
from memories.search.neighbours import nearest
from memories.search.terms import keywords_in, share_within, terms, weight
from memories.vault import general, screening, tombstones, writer
from memories.vault.audit import MINER
from mining import control
from mining.lessons import instructions
from mining.lessons.decision import Action
from mining.lessons.settlement import ResolvedVerdict, Settlement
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

Neighbours = dict[str, list[Memory]]  # each note's neighbours, by its id
Lines = dict[str, dict[str, Line]]  # likewise, the lines of instruction files that look like it, by their labels

_SHARE_ALIKE = 0.25  # of the shorter note's keywords
_SHARE_KEPT = 0.6  # of each side's words; the rest may be reworded
_ROOM_CHARS = 200  # beyond the parts' own length, for joining them

_NUMBER = re.compile(r"\d+(?:[.:]\d+)*")
_CODE = re.compile(
    r"`([^`\n]+)`"  # quoted as code
    r"|(?<![\w-])(--?[a-z][\w-]*)"  # a flag
    r"|((?<![\w./@])[\w./@]*[a-z0-9][_./@][a-z][\w./@]*\w)",  # a path, a host or snake_case
    re.ASCII | re.IGNORECASE,
)
# A command that is not quoted is known by its program.
_COMMAND = re.compile(
    r"\b(?:bun|bundle|cargo|docker|gh|git|go|gradle|helm|kubectl|make|mvn|npm|npx|pip|pnpm|poetry|rails|rake|terraform"
    r"|uv|yarn)(?: run)? ([a-z][\w:-]*)",
    re.ASCII,
)
_WORD = re.compile(r"\w+(?:-\w+)*")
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


def without_known(notes: Sequence[Note]) -> list[Note]:
    """Settle the mined notes whose very words are known, and return the others."""
    unique = {(note.project, fingerprint(note.content)): screening.held_if_steering(note) for note in notes}
    return [note for note in unique.values() if not _settled_by_its_text(note)]


def are_alike(notes: Sequence[Note], others: Sequence[Note]) -> bool:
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
    judgements = {}
    try:
        for id, judgement in _judge([note for note in notes if note.status == Status.ACTIVE], project, origin):
            judgements[id] = judgement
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
            if not services.find_duplicate(note):  # saved by someone else while the model thought
                Settlement(change, note).apply(judgements.get(note.id))
        _ask_about_lines(note.id, judgements.get(note.id))
    # The model saw each beside the stored memories, but not beside the others.
    clashing = [b.id for a, b in combinations(fresh, 2) if neighbours.looks_contradictory(a.content, b.content)]
    Memory.objects.active().filter(id__in=clashing).update(pending=True)


def reconcile_pending(memories: Sequence[Memory], route: Route | None) -> None:
    """Reconcile stored notes of one route. On a ModelError they stay pending."""
    judgements = dict(_judge([memory.as_note() for memory in memories], "", CallOrigin([], route)))
    for memory in memories:
        with writer.change(MINER) as change, suppress(NotFoundError, UnreadableNoteError):
            now = writer.refreshed(memory)
            if now.status == Status.ACTIVE and now.fingerprint == memory.fingerprint and now.id in judgements:
                Settlement(change, now.as_note(), now).apply(judgements[now.id])
        Memory.objects.filter(id=memory.id).update(pending=False)
        _ask_about_lines(memory.id, judgements.get(memory.id))


def _ask_about_lines(id: str, judgement: ResolvedVerdict | None) -> None:
    """Put into Review the lines that the note overrules. It may have become part of the one that it was like."""
    if judgement and judgement.overruled:
        agrees = judgement.action in (Action.KNOWN, Action.MERGE)
        ids = [id, judgement.target.id] if agrees and judgement.target else [id]
        if memory := Memory.objects.active().filter(id__in=ids).first():
            instructions.propose_rewording(judgement.overruled, memory)


def merged_text(memories: Sequence[Memory]) -> tuple[str, str] | None:
    """Ask the model for one title and text that say what all these notes do, for a merge that the user accepted.

    Returns None if no model can be asked, or if its text loses something.
    """
    *older, newest = memories
    route = routing.of_note(newest.project_id, newest.source_session)
    for each in memories:
        if len(each.content) > _shown_chars() or not routing.may_send(route, each.project_id, each.source_session):
            return None
    labels = [f"m{number}" for number in range(1, len(older) + 1)]
    data = {
        "merge_approved": True,
        "candidates": [{"number": 1, **_shown(newest), "neighbours": labels}],
        "existing": [{"id": id, **_shown(each), "status": each.status} for id, each in zip(labels, older, strict=True)],
    }
    try:
        reply = gateway.ask(
            Purpose.RECONCILE, data, Verdicts, origin=CallOrigin([each.project_id for each in memories], route)
        )
    except ModelError as error:
        logger.info("The model does not write this merge: %s", error)
        return None
    for verdict in reply.verdicts:
        if verdict.content and is_sound_merge(verdict.content, [each.content for each in memories]):
            return (verdict.title or newest.title)[:200], verdict.content
    return None


def _settled_by_its_text(note: Note) -> bool:
    """Settle a note whose very words are stored, retired or deleted, with no model. Return whether it was one."""
    stored = Memory.objects.filter(id=note.id)
    if stored.exists():
        stored.filter(status=Status.ACTIVE).update(pending=True)  # an earlier try may have died half-way
        return True
    text = fingerprint(note.content)
    with writer.change(MINER) as change:
        same = Memory.objects.filter(fingerprint=text, project__in=[note.project, GENERAL])
        twin = services.find_duplicate(note) or same.filter(status=Status.DEPRECATED).last()
        if twin and twin.only_on_branch:  # several branches may each have learned it
            twin = same.filter(status=Status.ACTIVE, only_on_branch__in=["", note.branch]).first() or twin
        if twin and note.status == Status.ACTIVE:
            Settlement(change, note).apply(ResolvedVerdict(Action.KNOWN, target=twin))
    return bool(twin) or any(tombstones.contains(text, project) for project in (note.project, GENERAL))


def _judge(notes: Sequence[Note], project: str, origin: CallOrigin) -> Iterator[tuple[str, ResolvedVerdict]]:
    """Yield each note's id and judgement. An excluded project's gets none, and one like nothing needs no call."""
    notes = [note for note in notes if not projects.is_project_excluded(note.project)]
    if notes:
        semantic.start(embed=200)
    near = {note.id: _earlier_neighbours(note, project, origin.route) for note in notes}
    lines = {note.id: instructions.lines_like(note, origin.route) for note in notes}
    yield from ((note.id, ResolvedVerdict(Action.ADD)) for note in notes if not (near[note.id] or lines[note.id]))
    for batch in _batches([note for note in notes if near[note.id] or lines[note.id]], near, lines):
        yield from _ask(batch, near, lines, origin).items()


def _batches(notes: Sequence[Note], near: Neighbours, lines: Lines) -> Iterator[list[Note]]:
    """Yield the notes in batches that fit one call, together with their neighbours."""
    batch: list[Note] = []
    sizes: dict[str, int] = {}
    for note in notes:
        shown: list[Note | Memory] = [note, *near[note.id]]
        own = {each.id: len(str(_shown(each))) for each in shown}
        own[note.id] += sum(len(line.text) for line in lines[note.id].values())
        if batch and sum((sizes | own).values()) > gateway.room():
            yield batch
            batch, sizes = [], {}
        batch.append(note)
        sizes |= own
    if batch:
        yield batch


def _ask(notes: list[Note], near: Neighbours, lines: Lines, origin: CallOrigin) -> dict[str, ResolvedVerdict]:
    existing = {memory.id: memory for note in notes for memory in near[note.id]}
    labels = {id: f"m{number}" for number, id in enumerate(existing, 1)}
    data = {
        "candidates": [
            {"number": number, **_shown(note), "neighbours": [labels[each.id] for each in near[note.id]]}
            | ({"lines": {id: line.text for id, line in lines[note.id].items()}} if lines[note.id] else {})
            for number, note in enumerate(notes, 1)
        ],
        "existing": [{"id": labels[id], **_shown(each), "status": each.status} for id, each in existing.items()],
    }
    origin = origin.adding(note.project for note in notes).adding(each.project_id for each in existing.values())
    judgements: dict[str, ResolvedVerdict] = {}
    for verdict in gateway.ask(Purpose.RECONCILE, data, Verdicts, origin=origin).verdicts:
        if 1 <= verdict.number <= len(notes):
            note = notes[verdict.number - 1]
            if judgement := _judgement(verdict, note, {labels[each.id]: each for each in near[note.id]}):
                judgements[note.id] = _combined(judgements.get(note.id), judgement)
            overruled = [line for id, line in lines[note.id].items() if id in verdict.overruled]
            if overruled and note.id in judgements:
                judgements[note.id] = replace(judgements[note.id], overruled=overruled)
    return judgements


def _combined(first: ResolvedVerdict | None, second: ResolvedVerdict) -> ResolvedVerdict:
    """Combine two verdicts on one note, since one statement may overturn several memories."""
    if not first or first.action != Action.REPLACE:
        return second
    if second.action == Action.REPLACE and second.target:
        return replace(first, also=[*first.also, second.target])
    return first


def _earlier_neighbours(note: Note, project: str, route: Route | None) -> list[Memory]:
    """Return the note's neighbours. Two stored notes are compared once, when it is the later one's turn."""
    stored = Memory.objects.filter(id=note.id).first()
    near = nearest(note, project=project if note.project == GENERAL else "")
    near = [each for each in near if each.status == Status.ACTIVE or not general.why_too_wide(each.as_note())]
    sendable = [each for each in near if _may_be_compared(each, note, route)]
    if not stored:
        return sendable
    later = [each for each in sendable if each.key > stored.key and (each.pending or stored.id in each.contradicts)]
    return [each for each in sendable if each not in later]


def _may_be_compared(memory: Memory, note: Note, route: Route | None) -> bool:
    """Return whether a memory may go into a call about the note. So may one that its session was told."""
    if projects.is_project_excluded(memory.project_id):
        return False
    if routing.may_send(route, memory.project_id, memory.source_session):
        return True
    session = origins.session_of(note)
    told = {term for statement in session.recalled for term in statement.split()} if session else set()
    return bool(told) and told.issuperset(terms(memory.content))


def _shown_chars() -> int:
    return min(_SHOWN_CHARS, gateway.room() // _SHOWN_AT_LEAST)


def _shown(note: Note | Memory) -> dict[str, str]:
    return {"title": note.title[:200], "content": note.content[: _shown_chars()]}


def _judgement(verdict: Verdict, note: Note, offered: dict[str, Memory]) -> ResolvedVerdict | None:
    """Resolve a verdict's labels. Returns None if it names a memory that the model was not offered."""
    related = [offered[label] for label in verdict.related if label in offered]
    action, reason = Action(verdict.action), verdict.reason[:300]
    if action == Action.ADD:
        return ResolvedVerdict(Action.ADD, related=related, reason=reason)
    target = offered.get(verdict.target or "")
    if not target:
        return None
    # A merge rewrites the target, which is only safe if the model saw all of it.
    if action == Action.MERGE and len(target.content) > _shown_chars():
        return ResolvedVerdict(Action.ADD, related=[target, *related], reason=reason)
    title, content = verdict.title or "", verdict.content or ""
    is_sound = action == Action.MERGE and is_sound_merge(content, [target.content, note.content])
    return ResolvedVerdict(
        action,
        reason,
        merge_is_sound=is_sound and not injection_reason(title[:200]),
        target=target,
        title=title,
        content=content,
        related=related,
    )


def is_sound_merge(merged: str, parts: Sequence[str]) -> bool:
    """Return whether the merged text is in proportion, harmless, and says what each part says."""
    longest = min(sum(map(len, parts)) * 1.5 + _ROOM_CHARS, MAX_CONTENT_CHARS)
    if len(merged) > longest:
        return False
    merged = clean(merged)
    return bool(merged.strip()) and not injection_reason(merged) and all(_keeps_meaning(merged, part) for part in parts)


def _keeps_meaning(merged: str, part: str) -> bool:
    kept = set(terms(merged))
    if not set(_NUMBER.findall(part)) <= set(_NUMBER.findall(merged)):
        return False
    if any(code.casefold() not in merged.casefold() for code in _code_in(part)):
        return False
    if _FORBIDS.search(part) and not _DENIES.search(merged):  # with all its other words, it would say the opposite
        return False
    words = keywords_in(part)
    return _names_in(part) <= kept and (not words or share_within(words, kept) >= _SHARE_KEPT)


def _code_in(text: str) -> list[str]:
    spans = ["".join(groups) for groups in _CODE.findall(text)]
    spans += [found[0] for found in _COMMAND.finditer(text) if keywords_in(found[1])]  # and not "make sure"
    return [span for span in spans if span not in ("e.g", "i.e")]


def _names_in(text: str) -> set[str]:
    """Return the terms of uncommon words that have a capital or a hyphen, and of numbers that are spelled out."""
    marked = " ".join(word for word in _WORD.findall(text) if word != word.lower() or "-" in word)
    names = {term for term in terms(marked) if weight(term) == 1} - _OPENERS
    return names | _NUMBER_WORDS.intersection(terms(text))

"""Setting new notes beside their nearest memories. One model call judges a whole batch."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any, Literal

from pydantic import BaseModel

from memories import services
from memories.errors import NotFoundError, UnreadableNoteError
from memories.models import Memory
from memories.note import GENERAL, Note, Status, fingerprint
from memories.search import contradictions, semantic
from memories.search.neighbours import neighbours
from memories.storage import screening, tombstones, writer
from memories.storage.audit import MINER
from mining import control
from mining.lessons.settlement import Judgement, Settlement
from mining.llm import gateway
from mining.llm.failures import ModelError, ModelUnavailableError
from mining.models import Purpose

logger = logging.getLogger(__name__)

RETRY_SECONDS = 900
_SHOWN_CHARS = 2000


class Verdict(BaseModel):
    number: int
    action: Literal["add", "merge", "replace", "known", "conflict"]
    target: str | None = None
    title: str | None = None
    content: str | None = None
    related: list[str] = []
    reason: str = ""


class Verdicts(BaseModel):
    verdicts: list[Verdict]


def store_candidates(notes: Sequence[Note], *, project: str, ask_model: bool) -> None:
    """If the model is not asked or fails, the notes are added and reconciled later.

    `project` is the session's: a general lesson may reverse one of that project's memories too.
    """
    unique = {(note.project, fingerprint(note.content)): screening.held_if_steering(note) for note in notes}
    fresh = [note for note in unique.values() if not _settled_by_its_text(note)]
    judgements: dict[str, Judgement] = {}
    if ask_model:
        try:
            judgements = _judge([note for note in fresh if note.status == Status.ACTIVE], project)
        except ModelUnavailableError as error:
            logger.info("Reconciling waits: %s", error)
        except ModelError as error:
            logger.warning("Reconciling failed: %s", error)
            control.start_wait(Purpose.RECONCILE, RETRY_SECONDS, message=str(error))
    for note in fresh:
        with writer.change(MINER) as change:
            if not services.find_duplicate(note):  # saved by someone else while the model thought
                Settlement(change, note).apply(judgements.get(note.id))
    # The model saw each beside the stored memories, but not beside the others.
    clashing = [b.id for a, b in combinations(fresh, 2) if contradictions.looks_contradictory(a.content, b.content)]
    Memory.objects.active().filter(id__in=clashing).update(pending=True)


def reconcile_pending(memories: Sequence[Memory]) -> None:
    """For notes that are already stored. Raises ModelError, and they stay pending."""
    judgements = _judge([memory.as_note() for memory in memories])
    for memory in memories:
        with writer.change(MINER) as change, suppress(NotFoundError, UnreadableNoteError):
            now = writer.refreshed(memory)
            if now.status == Status.ACTIVE and now.fingerprint == memory.fingerprint and now.id in judgements:
                Settlement(change, now.as_note(), now).apply(judgements[now.id])
        Memory.objects.filter(id=memory.id).update(pending=False)


def _settled_by_its_text(note: Note) -> bool:
    """The same words need no model: they are stored, were retired, or were deleted."""
    stored = Memory.objects.filter(id=note.id)
    if stored.exists():
        stored.filter(status=Status.ACTIVE).update(pending=True)  # an earlier try may have died half-way
        return True
    text = fingerprint(note.content)
    with writer.change(MINER) as change:
        same = Memory.objects.filter(fingerprint=text, project__in=[note.project, GENERAL])
        twin = services.find_duplicate(note) or same.filter(status=Status.DEPRECATED).last()
        if twin and note.status == Status.ACTIVE:
            Settlement(change, note).apply(Judgement("known", twin))
    return bool(twin) or any(tombstones.contains(text, project) for project in (note.project, GENERAL))


def _judge(notes: Sequence[Note], project: str = "") -> dict[str, Judgement]:
    if notes:
        semantic.start(embed=200)
    near = {note.id: _earlier_neighbours(note, project) for note in notes}
    judgements = {note.id: Judgement("add") for note in notes if not near[note.id]}
    if not (asked := [note for note in notes if near[note.id]]):
        return judgements
    existing = {memory.id: memory for note in asked for memory in near[note.id]}
    labels = {id: f"m{number}" for number, id in enumerate(existing, 1)}
    data = {
        "candidates": [
            {"number": number, **_shown(note), "neighbours": [labels[each.id] for each in near[note.id]]}
            for number, note in enumerate(asked, 1)
        ],
        "existing": [{"id": labels[id], **_shown(each), "status": each.status} for id, each in existing.items()],
    }
    for verdict in gateway.ask(Purpose.RECONCILE, data, Verdicts, project=asked[0].project).verdicts:
        if 1 <= verdict.number <= len(asked):
            note = asked[verdict.number - 1]
            if judgement := _judgement(verdict, {labels[each.id]: each for each in near[note.id]}):
                judgements[note.id] = _joined(judgements.get(note.id), judgement)
    return judgements


def _joined(first: Judgement | None, second: Judgement) -> Judgement:
    """One statement may overturn several memories."""
    if first and first.action == "replace":
        return (
            replace(first, also=[*first.also, second.target]) if second.action == "replace" and second.target else first
        )
    return second


def _earlier_neighbours(note: Note, project: str) -> list[Memory]:
    """Two notes that both await judgement are compared once, when it is the later one's turn."""
    stored = Memory.objects.filter(id=note.id).first()
    return [
        each for each in neighbours(note, project=project) if not (stored and each.pending and each.key > stored.key)
    ]


def _shown(note: Note | Memory) -> dict[str, Any]:
    return {"title": note.title, "content": note.content[:_SHOWN_CHARS]}


def _judgement(verdict: Verdict, offered: dict[str, Memory]) -> Judgement | None:
    """None if the verdict names a memory that the model was not offered."""
    related = [offered[label] for label in verdict.related if label in offered]
    judgement = Judgement("add", related=related, reason=verdict.reason[:300])
    if verdict.action == "add":
        return judgement
    if not (target := offered.get(verdict.target or "")):
        return None
    # A merge rewrites the target, which is only safe if the model saw all of it.
    if verdict.action == "merge" and (not (verdict.content or "").strip() or len(target.content) > _SHOWN_CHARS):
        return replace(judgement, related=[target, *related])
    return replace(
        judgement,
        action=verdict.action,
        target=target,
        title=verdict.title or "",
        content=verdict.content or "",
    )

"""Giving cues and triggers to the notes that did not come from the extractor, or came before it wrote triggers."""

from contextlib import suppress
from typing import Any

from django.db.models import Q
from pydantic import BaseModel

from memories.errors import ConflictError, NotFoundError, UnreadableNoteError
from memories.models import Memory
from memories.note import Kind
from memories.safety.injection import steering
from memories.search.terms import terms
from memories.sharing import arrivals
from memories.storage import writer
from memories.storage.audit import MINER
from mining.lessons import batches, labels
from mining.llm import gateway
from mining.llm.gateway import Origin
from mining.models import Purpose

_MOST_CONSIDERED = 200  # a whole vault may have just arrived, and the planner asks often


class NoteCues(BaseModel):
    number: int
    cues: list[str]
    kind: Kind | None = None
    commands: list[str] = []
    errors: list[str] = []


class Cues(BaseModel):
    notes: list[NoteCues]


def next_batch() -> list[Memory]:
    waiting = batches.sendable(Memory.objects.filter(Q(needs_cues=True) | Q(needs_triggers=True)))
    newest = waiting.order_by("-key")[:_MOST_CONSIDERED].iterator(batches.BATCH)
    return batches.first_of(memory for memory in newest if _is_worth_a_call(memory))


def write() -> None:
    memories = next_batch()
    if not memories:
        return
    origin = Origin([memory.project_id for memory in memories])
    reply = gateway.ask(Purpose.CUES, {"notes": batches.numbered(memories)}, Cues, origin=origin)
    answers = {each.number: each for each in reply.notes}
    for number, memory in enumerate(memories, 1):
        fields = _new_labels(memory, answers[number]) if number in answers else {}
        # The mark is in the file, so that neither another machine nor a rebuilt database pays for the note again.
        with writer.change(MINER) as change, suppress(ConflictError, NotFoundError, UnreadableNoteError):
            change.update(memory, expected_hash=memory.file_hash, triggers_checked=True, **fields)
        # A file that cannot take the mark is not offered again until it changes.
        Memory.objects.filter(key=memory.key, revision=memory.revision).update(needs_cues=False, needs_triggers=False)


def _is_worth_a_call(memory: Memory) -> bool:
    """A trigger comes from what the note says, and a single word states no rule and no cure."""
    if arrivals.left_to_its_author(memory):
        return False
    words = [term for term in terms(memory.content[:200]) if not term.isdecimal()]
    return memory.needs_cues or len(words) > 1


def _new_labels(memory: Memory, answer: NoteCues) -> dict[str, Any]:
    """Only what the note lacks. What a guard stops is for the user alone to say."""
    fields: dict[str, Any] = {}
    cues = labels.short_list(answer.cues)
    if not memory.cues and not steering("\n".join(cues)):
        fields["cues"] = cues
    if not memory.kind and answer.kind:
        fields["kind"] = answer.kind.value
    texts = [memory.title, memory.content, memory.evidence]
    if not (memory.commands or memory.guard):
        fields["commands"] = labels.commands_about(answer.commands, [*texts, *memory.cues, *cues])
    if not memory.errors:
        fields["errors"] = labels.errors_in(answer.errors, texts)
    return fields

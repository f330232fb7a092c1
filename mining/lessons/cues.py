"""Giving cues and triggers to the notes that did not come from the extractor, or came before it wrote triggers."""

from contextlib import suppress
from typing import Any

from django.db.models import Q
from django.db.models.functions import Length
from pydantic import BaseModel

from memories.errors import ConflictError, NotFoundError, UnreadableNoteError
from memories.models import Memory
from memories.note import Kind
from memories.safety.injection import steering
from memories.sharing import arrivals
from memories.storage import writer
from memories.storage.audit import MINER
from mining.lessons import batches, labels
from mining.llm import gateway
from mining.llm.gateway import Origin
from mining.models import Purpose

_MOST_CONSIDERED = 200  # a whole vault may have just arrived, and the planner asks often
_SHORTEST_CHARS = 12  # a note that has its cues and is shorter than this names no command and quotes no error


class NoteCues(BaseModel):
    number: int
    cues: list[str]
    kind: Kind | None = None
    commands: list[str] = []
    errors: list[str] = []


class Cues(BaseModel):
    notes: list[NoteCues]


def next_batch() -> list[Memory]:
    lacking = Q(needs_cues=True) | Q(needs_triggers=True, chars__gte=_SHORTEST_CHARS)
    waiting = batches.sendable(Memory.objects.alias(chars=Length("content")).filter(lacking))
    newest = waiting.order_by("-key")[:_MOST_CONSIDERED].iterator(batches.BATCH)
    return batches.first_of(memory for memory in newest if not arrivals.left_to_its_author(memory))


def write() -> None:
    memories = next_batch()
    if not memories:
        return
    origin = Origin([memory.project for memory in memories])
    reply = gateway.ask(Purpose.CUES, {"notes": batches.numbered(memories)}, Cues, origin=origin)
    answers = {each.number: each for each in reply.notes}
    for number, memory in enumerate(memories, 1):
        fields = _new_labels(memory, answers[number]) if number in answers else {}
        # The mark is in the file, so that neither another machine nor a rebuilt database pays for the note again.
        with writer.change(MINER) as change, suppress(ConflictError, NotFoundError, UnreadableNoteError):
            change.update(memory, expected_hash=memory.file_hash, triggers_checked=True, **fields)
        # A file that cannot take the mark is not offered again until it changes.
        Memory.objects.filter(key=memory.key, revision=memory.revision).update(needs_cues=False, needs_triggers=False)


def _new_labels(memory: Memory, answer: NoteCues) -> dict[str, Any]:
    """Only what the note lacks. What a guard stops is for the user alone to say."""
    fields: dict[str, Any] = {}
    cues = labels.short_list(answer.cues)
    if not memory.cues and not steering("\n".join(cues)):
        fields["cues"] = cues
    if not memory.kind and answer.kind:
        fields["kind"] = answer.kind.value
    if not (memory.commands or memory.guard):
        fields["commands"] = labels.telling_commands(answer.commands)
    if not memory.errors:
        fields["errors"] = labels.errors_in(answer.errors, [memory.title, memory.content, memory.evidence])
    return fields

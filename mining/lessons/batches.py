"""Choosing the stored notes for one model call."""

from collections.abc import Iterable, Sequence

from django.db.models import QuerySet

from memories import projects
from memories.models import Memory
from mining.llm import gateway

BATCH = 20
_SHOWN_CHARS = 1000
_NOTE_CHARS = 50  # what the JSON around a note adds
_REPLY_CHARS = 250  # a small model's reply about a note takes room too


def sendable(memories: QuerySet[Memory]) -> QuerySet[Memory]:
    """Without the notes of excluded projects."""
    names = memories.order_by().values_list("project", flat=True).distinct()
    return memories.exclude(project__in=[name for name in names if projects.is_project_excluded(name)])


def first_of(memories: Iterable[Memory], most: int = BATCH) -> list[Memory]:
    """As many as the model has room for, and at least one if there is one."""
    room = gateway.room()
    batch: list[Memory] = []
    for memory in memories:
        room -= len(memory.title) + len(memory.content[:_SHOWN_CHARS]) + _NOTE_CHARS + _REPLY_CHARS
        if len(batch) == most or (batch and room < 0):
            break
        batch.append(memory)
    return batch


def numbered(memories: Sequence[Memory]) -> list[dict[str, object]]:
    return [
        {"number": number, "title": memory.title, "content": memory.content[:_SHOWN_CHARS]}
        for number, memory in enumerate(memories, 1)
    ]

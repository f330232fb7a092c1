"""What a session was given, and for what cause."""

from dataclasses import dataclass
from datetime import datetime

from memories.errors import MememError, NotFoundError
from memories.models import Memory
from recall.models import Delivery


@dataclass(frozen=True)
class GivenNote:
    id: str
    title: str  # as it is now; empty if the note is gone
    how: str  # "whole", "title" or "withdrawn"
    key: int | None  # its row, for a link


@dataclass(frozen=True)
class Given:
    time: datetime
    trigger: str
    occasion: str  # the trigger, in words
    cause: str
    subagent: str
    project: str
    notes: list[GivenNote]
    text: str


def given_to(session: str) -> list[Given]:
    """In order, with what its subagents were given."""
    deliveries = list(Delivery.objects.filter(session=session).exclude(text="", ids=[], listed=[]).order_by("pk"))
    ids = {id for each in deliveries for id in (*each.ids, *each.listed, *each.withdrawn)}
    memories = Memory.objects.in_bulk(list(ids), field_name="id")
    return [_given(each, memories) for each in deliveries]


def find_session(start: str = "") -> str:
    """The id of the session that starts so, or of the one that a hook last came from."""
    sessions = Delivery.objects.exclude(session="").values_list("session", flat=True)
    if not start:
        return sessions.order_by("-pk").first() or ""
    found = set(sessions.filter(session__startswith=start))
    if start in found:
        return start
    if len(found) > 1:
        raise MememError(f"More than one session starts with {start}; give more of its id")
    if not found:
        raise NotFoundError(f"No session that starts with {start[:40]!r} is in the log of what was given")
    return found.pop()


def _given(delivery: Delivery, memories: dict[str, Memory]) -> Given:
    notes = []
    for how, ids in (("withdrawn", delivery.withdrawn), ("whole", delivery.ids), ("title", delivery.listed)):
        for id in ids:
            memory = memories.get(id)
            notes.append(GivenNote(id, memory.title, how, memory.key) if memory else GivenNote(id, "", how, None))
    return Given(
        time=delivery.timestamp,
        trigger=delivery.trigger,
        occasion=delivery.get_trigger_display(),
        cause=delivery.cause,
        subagent=delivery.agent,
        project=delivery.project_id,
        notes=notes,
        text=delivery.text,
    )

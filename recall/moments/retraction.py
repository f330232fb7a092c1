"""Telling a context that a note which it was given no longer holds."""

import re
from dataclasses import replace

from memories import queries
from memories.models import Memory, Revision
from memories.note import Status
from memories.queries import Retraction
from recall import framing
from recall.framing import Context, Frame
from recall.models import Trigger
from recall.moments.place import Place

_HEADING = "memem correction"
_ENTRY = re.compile(r"(?m)^\[([^\s,\]]{8})[,\]]")


def tell(place: Place) -> None:
    window = place.window
    if not window.given_at or (revision := Revision.current()) == window.checked_revision:
        return
    changes = queries.retractions(window.given_at)
    notice = place.frame(_HEADING)
    told = [change for change in changes if _add(notice, change, _successor(place, change))]
    if told:
        context = replace(notice.context(), withdrawn=[change.id for change in told])
        cause = "; ".join(change.id[:8] for change in told)
        place.give(Trigger.RETRACTION, cause, context)
        for change in told:
            if now := _successor(place, change):
                place.name("corrected", [now.title])
            else:
                place.name("withdrawn", [change.title])
    if len(told) == len(changes):  # or the rest are told at the next prompt
        window.checked_revision = revision


def watch_fetched(place: Place, text: str) -> None:
    """The notes that the agent looked up by itself can go out of date too."""
    ids = _ENTRY.findall(text)
    memories = list(Memory.objects.named(ids).filter(status=Status.ACTIVE)) if ids else []
    if memories:
        place.log(Trigger.FETCH, "", Context("The tool's answer", [memory.id for memory in memories]))


def _successor(place: Place, change: Retraction) -> Memory | None:
    now = change.now
    return now if now and now.project_id in place.projects and place.holds(now) else None


def _add(notice: Frame, change: Retraction, now: Memory | None) -> bool:
    old = f"The note {change.id[:8]} that you were given"
    if not now:
        return notice.add_text(f'{old}, "{framing.shortened(change.title, 200)}", is withdrawn. Do not rely on it.')
    if now.id in notice.ids:
        return notice.add_text(f"{old} is replaced by {now.short_id} too.")
    verb = "corrected. It now says" if now.id == change.id else "replaced by this one"
    return notice.add_whole_or_title(now, lead=f"{old} has been {verb}:\n")

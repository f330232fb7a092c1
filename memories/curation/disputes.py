"""Telling the agent that a note is disputed, and by what, until the user settles it in Review."""

from functools import lru_cache
from pathlib import Path

from django.conf import settings
from django.utils.text import Truncator

from memories import services
from memories.models import Memory, Revision
from memories.notes.note import GENERAL, Status
from memories.vault import screening

_RIVALS_NAMED = 3
_RIVAL_CHARS = 300


def warning(memory: Memory, project: str = "", *, briefly: bool = False) -> str:
    """Return the warning that goes beside a disputed note, or nothing. `briefly` names its rivals by title.

    `project` is the one that the note is given in. A general note may be disputed there and nowhere else.
    """
    rivals = _open_rivals(memory, project)
    if not rivals:
        return ""
    in_reach = (memory.project_id, project, GENERAL)
    named = [_named(each, briefly) if _may_be_shown(each, in_reach) else "another note" for each in rivals]
    listed = " and by ".join(list(dict.fromkeys(named))[:_RIVALS_NAMED])
    if briefly:
        return f"(Disputed by {listed}.)"
    return f"(Disputed by {listed}. The user has not settled which holds; ask before you rely on either.)"


def _open_rivals(memory: Memory, project: str) -> list[Memory]:
    rivals = services.rivals_of(memory) if memory.contradicts else []
    if project and memory.project_id == GENERAL:  # its file names no project's note
        waiting = _waiting_in(settings.MEMEM.dir, Revision.current(), project)
        rivals += [each for each in waiting if memory.id in each.contradicts]
    return [each for each in rivals if each.needs_review or memory.needs_review]


@lru_cache(maxsize=32)
def _waiting_in(state_dir: Path, revision: int, project: str) -> list[Memory]:
    """Return the project's notes in Review. A prompt asks this for each general note that it weighs."""
    return list(Memory.objects.filter(needs_review=True, project=project))


def _may_be_shown(rival: Memory, projects: tuple[str, ...]) -> bool:
    """Return whether the agent may read the rival. Held text may be meant to steer, or be anyone's output."""
    if rival.status == Status.HELD and (rival.said_by == "output" or screening.objection(rival.as_note())):
        return False
    return rival.project_id in projects


def _named(rival: Memory, briefly: bool) -> str:
    text = " ".join((rival.title if briefly else rival.content).split())
    return f"[{rival.short_id}, {rival.updated}]: “{Truncator(text).chars(_RIVAL_CHARS)}”"

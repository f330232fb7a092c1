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
    rivals = services.rivals_of(memory) if memory.contradicts else []
    if project and memory.project_id == GENERAL:  # its file names no project's note
        waiting = _waiting_in(settings.MEMEM.dir, Revision.current(), project)
        rivals += [each for each in waiting if memory.id in each.contradicts]
    names = []
    for rival in rivals:
        if not (rival.needs_review or memory.needs_review):
            continue
        # Held text may be meant to steer, or be anyone's output.
        is_unsafe = rival.status == Status.HELD and (rival.said_by == "output" or screening.objection(rival.as_note()))
        if is_unsafe or rival.project_id not in (memory.project_id, project, GENERAL):
            names.append("another note")
        else:
            text = Truncator(" ".join((rival.title if briefly else rival.content).split())).chars(_RIVAL_CHARS)
            names.append(f"[{rival.short_id}, {rival.updated}]: “{text}”")
    listed = " and by ".join(list(dict.fromkeys(names))[:_RIVALS_NAMED])
    advice = "" if briefly else " The user has not settled which holds; ask before you rely on either."
    return f"(Disputed by {listed}.{advice})" if names else ""


@lru_cache(maxsize=32)
def _waiting_in(state_dir: Path, revision: int, project: str) -> list[Memory]:
    """Return the project's notes in Review. A prompt asks this for each general note that it weighs."""
    return list(Memory.objects.filter(needs_review=True, project=project))

"""What the user deleted, so that mining and import do not write it again."""

from collections.abc import Sequence

from django.db.models import Q

from memories.models import Event, Memory
from memories.note import GENERAL, Note, fingerprint
from memories.search.commonness import share_within, telling
from memories.search.contradictions import looks_contradictory
from memories.system import state
from memories.system.files import append_line

_MOST_COMPARED = 500


def add(memories: Sequence[Memory]) -> None:
    append_line(state.path(".deleted"), "\n".join(f"{each.fingerprint} {each.project}" for each in memories))


def contains(digest: str, project: str) -> bool:
    """Whether the text with this fingerprint was deleted from this project."""
    file = state.path(".deleted")
    return file.exists() and f"{digest} {project}\n".encode() in file.read_bytes()


def resembles(note: Note) -> bool:
    """Whether it says much the same as a note that was deleted lately."""
    said = telling(note.content)
    deletions = Event.objects.filter(op="delete", project__in=[note.project, GENERAL]).order_by("-pk")
    for id, text in deletions.values_list("memory_id", "before__content")[:_MOST_COMPARED]:
        gone = telling(str(text)[:2000])
        if min(share_within(said, set(gone)), share_within(gone, set(said))) < 0.6:
            continue
        back = Memory.objects.filter(Q(id=id) | Q(fingerprint=fingerprint(str(text))))  # restored, or only renamed
        if not (back.exists() or looks_contradictory(str(text), note.content)):
            return True
    return False

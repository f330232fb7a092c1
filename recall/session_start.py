"""What a context starts with: the user's preferences and the project's main conventions."""

from collections.abc import Collection

from memories.importers import original
from memories.models import Memory
from memories.note import GENERAL, Kind
from recall import framing
from recall.already_loaded import without_loaded
from recall.framing import Context

MAX_CHARS = 1500
_HEADING = "memem: standing preferences and conventions"
_PROFILE_CHARS = 600
_LEAST_IMPORTANCE = {Kind.PREFERENCE: 2, Kind.CONVENTION: 3}


def standing(project: str, folder: str, seen: Collection[str] = ()) -> Context:
    found = [
        memory
        for kind, least in _LEAST_IMPORTANCE.items()
        for memory in Memory.objects.active()
        .filter(kind=kind, project__in=[project, GENERAL], importance__gte=least)
        .order_by("-importance", "-updated", "-key")[:20]
        if memory.id not in seen
    ]
    found.sort(key=lambda each: (bool(each.missing_paths), -each.importance - (each.kind == Kind.PREFERENCE)))
    return framing.pack(_HEADING, without_loaded(found, folder), lead=_profile(project), room=MAX_CHARS)


def _profile(project: str) -> list[str]:
    text = ""
    for line in original.profile_lines(project):
        if len(text) + len(line) < _PROFILE_CHARS:
            text += f"\n- {line}"
    return [f"From the user's profile:{text}"] if text else []

"""Fingerprints of notes whose files the user deleted, so that mining and import do not write them again."""

from collections.abc import Sequence

from memories import state
from memories.files import append_line
from memories.models import Memory


def add(memories: Sequence[Memory]) -> None:
    append_line(state.path(".deleted"), "\n".join(f"{each.fingerprint} {each.project}" for each in memories))


def contains(fingerprint: str, project: str | None = None) -> bool:
    """Whether that text was deleted from this project, or from any."""
    file = state.path(".deleted")
    line = fingerprint if project is None else f"{fingerprint} {project}\n"
    return file.exists() and line.encode() in file.read_bytes()

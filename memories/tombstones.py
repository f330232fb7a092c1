"""Fingerprints of notes whose files the user deleted, so that mining does not write them again."""

from memories import state
from memories.files import append_line


def add(fingerprints: list[str]) -> None:
    append_line(state.path(".deleted"), "\n".join(fingerprints))


def contains(fingerprint: str) -> bool:
    file = state.path(".deleted")
    return file.exists() and fingerprint.encode() in file.read_bytes()

"""The record of what was erased, which outlives the database and holds none of the text.

`erasures.json` says where text was cut out of the dialogue, so that reading a transcript again does not bring it back.
A marker in the vault tells other machines, which find the text in their own history.
"""

import hashlib
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from memories.errors import DamagedStateError
from memories.models import Memory
from memories.system import state
from memories.system.files import BY_UMASK, stamp_at, write_atomically
from memories.system.state import StateFile
from memories.vault import vault_files

BLOT = "[erased]"

_MARKERS = "erased"
_MARKER_TEXT = b"A note was erased. This file has your other machines erase it too; its name is a digest of the id.\n"


class Cut(BaseModel):
    """What one erasure took out of a turn's text."""

    length: int  # of the text before
    spans: list[tuple[int, int]]


class Repeater(BaseModel):
    """A note that still repeats some erased text."""

    file_hash: str
    sentences: set[str]  # their digests


class Erasures(BaseModel):
    turns: dict[str, list[Cut]] = {}  # by uuid; a turn with no cuts went whole
    session_texts: set[str] = set()  # digests of titles, and of what else a session's row takes from its transcript
    repeaters: dict[str, Repeater] = {}  # by id
    markers_done: set[str] = set()

    def text_of(self, uuid: str, text: str) -> str:
        """Return a recorded turn's text as the erasures left it. If it reads otherwise now, all of it goes."""
        for cut in self.turns[uuid]:
            if len(text) != cut.length:
                return ""
            for start, end in reversed(cut.spans):
                text = text[:start] + BLOT + text[end:]
        return text if self.turns[uuid] else ""


FILE = StateFile("erasures.json", Erasures, must_stay=True)


def current() -> Erasures:
    """Return the record, which must not be changed. Damage raises DamagedStateError."""
    file = state.path(FILE.name)
    return _parsed(file, stamp_at(file))


@lru_cache(maxsize=1)
def _parsed(file: Path, stamp: str) -> Erasures:
    return FILE.read()


def damage() -> str:
    """Return why the record cannot be read, or an empty string."""
    try:
        current()
    except DamagedStateError as error:
        return error.cause
    return ""


def digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:24]


def mark(ids: Iterable[str]) -> list[str]:
    """Write a marker for each of these notes, and return their names. No two machines write the same file."""
    names = [f"{digest(id)}-{time.time_ns()}.md" for id in ids]
    with vault_files.writing():
        vault_files.file(_MARKERS).mkdir(exist_ok=True)
        for name in names:
            write_atomically(vault_files.file(_MARKERS) / name, _MARKER_TEXT, mode=BY_UMASK)
    return names


def markers() -> dict[str, str]:
    """Return the name of each marker in the vault, with the digest of the id that it is for."""
    names = [vault_files.real_name(file.name) for file in vault_files.file(_MARKERS).glob("*")]
    return {name: name.partition("-")[0] for name in names if name.endswith(".md")}


def is_unfinished() -> bool:
    """Return whether another machine has erased a note, or one that repeated erased text has changed."""
    names = markers()
    if not names or damage():
        return False
    return bool(names.keys() - current().markers_done or changed_repeaters())


def changed_repeaters() -> dict[str, Repeater]:
    repeaters = current().repeaters
    now = dict(Memory.objects.filter(id__in=list(repeaters)).values_list("id", "file_hash"))
    return {id: each for id, each in repeaters.items() if now.get(id) != each.file_hash}

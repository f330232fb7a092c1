"""The record of what the user erased or deleted, which outlives the database and holds none of the text.

A deleted note leaves a tombstone, so that mining and import do not write it again. If it returns, that is lifted.
`erasures.json` says where text was cut out of the dialogue, so that reading a transcript again does not bring it back.
A marker in the vault tells other machines, which find the text in their own history.
"""

import hashlib
import re
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from memories import projects
from memories.errors import DamagedStateError
from memories.models import Event, Memory
from memories.notes.note import GENERAL, Note, fingerprint
from memories.search.neighbours import looks_contradictory
from memories.search.terms import keywords_in, share_within
from memories.system import state
from memories.system.files import BY_UMASK, append_line, stamp_at, write_atomically
from memories.system.state import StateFile
from memories.vault import vault_files

BLOT = "[erased]"

_MARKERS = "erased"
_MARKER_TEXT = b"A note was erased. This file has your other machines erase it too; its name is a digest of the id.\n"

TOMBSTONES = ".deleted"  # a line is a text's fingerprint and its project
_LINE = re.compile(r"^([0-9a-f]{24}) ([^\0\n]*)\n", re.MULTILINE)
_MOST_COMPARED = 500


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


def add_tombstone(memory: Memory) -> None:
    append_line(state.path(TOMBSTONES), f"{memory.fingerprint} {memory.project_id}")


def lift_tombstones(memories: Sequence[Memory]) -> None:
    back = {each.fingerprint: each.project_id for each in memories}
    lifted = {
        (digest, name) for digest, name in _tombstones() if digest in back and back[digest] == projects.canonical(name)
    }
    if lifted and not tombstone_damage():  # writing would hide the damage
        _write_tombstones(_tombstones() - lifted)


def move_tombstones(old: str, new: str) -> None:
    """Let a renamed project keep its tombstones, even if another project takes its former name."""
    for digest, name in _tombstones():
        if name == old:
            append_line(state.path(TOMBSTONES), f"{digest} {new}")


def was_deleted(digest: str, project: str) -> bool:
    """Whether the text with this fingerprint was deleted from this project. Damage raises DamagedStateError."""
    if cause := tombstone_damage():
        raise DamagedStateError(state.path(TOMBSTONES), cause)
    return projects.canonical(project) in {projects.canonical(name) for found, name in _tombstones() if found == digest}


def resembles_deleted(note: Note) -> bool:
    """Whether it says much the same as a note that was deleted lately."""
    said = keywords_in(note.content)
    buried = {digest for digest, name in _tombstones() if projects.canonical(name) in (note.project, GENERAL)}
    deletions = Event.objects.filter(op="delete").order_by("-pk")
    for text in map(str, deletions.values_list("before__content", flat=True)[:_MOST_COMPARED]):
        if fingerprint(text) not in buried:
            continue
        gone = keywords_in(text[:2000])
        is_alike = min(share_within(said, set(gone)), share_within(gone, set(said))) >= 0.6
        if is_alike and not looks_contradictory(text, note.content):
            return True
    return False


def tombstone_damage() -> str:
    """Return why the log cannot be read, or an empty string."""
    return "a line is not a fingerprint and a project" if _LINE.sub("", _tombstone_lines()).strip() else ""


def rewrite_tombstones() -> None:
    """Write the lines that can be read, and from the history those that were lost."""
    deletions = Event.objects.standing().filter(op="delete").values_list("before__content", "project")
    deleted = {(fingerprint(str(text)), project) for text, project in deletions}
    living = set(Memory.objects.values_list("fingerprint", "project"))
    _write_tombstones(_tombstones() | (deleted - living))


def _tombstone_lines() -> str:
    file = state.path(TOMBSTONES)
    return file.read_text("utf-8-sig", errors="replace") if file.exists() else ""


def _tombstones() -> set[tuple[str, str]]:
    return set(_LINE.findall(_tombstone_lines()))


def _write_tombstones(tombstones: set[tuple[str, str]]) -> None:
    write_atomically(
        state.path(TOMBSTONES), "".join(f"{digest} {project}\n" for digest, project in tombstones).encode()
    )

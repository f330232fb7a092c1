"""What the user deleted, so that mining and import do not write it again. A note that returns lifts its own."""

import re
from collections.abc import Sequence

from memories import projects
from memories.errors import DamagedStateError
from memories.models import Event, Memory
from memories.notes.note import GENERAL, Note, fingerprint
from memories.search.neighbours import looks_contradictory
from memories.search.terms import keywords_in, share_within
from memories.system import state
from memories.system.files import append_line, write_atomically

FILE = ".deleted"  # a line is a text's fingerprint and its project
_LINE = re.compile(r"^([0-9a-f]{24}) ([^\0\n]*)\n", re.MULTILINE)
_MOST_COMPARED = 500


def add(memory: Memory) -> None:
    append_line(state.path(FILE), f"{memory.fingerprint} {memory.project_id}")


def lift(memories: Sequence[Memory]) -> None:
    back = {each.fingerprint: each.project_id for each in memories}
    lifted = {(digest, name) for digest, name in _read() if digest in back and back[digest] == projects.canonical(name)}
    if lifted and not damage():  # writing would hide the damage
        _write(_read() - lifted)


def move(old: str, new: str) -> None:
    """Let a renamed project keep its tombstones, even if another project takes its former name."""
    for digest, name in _read():
        if name == old:
            append_line(state.path(FILE), f"{digest} {new}")


def contains(digest: str, project: str) -> bool:
    """Whether the text with this fingerprint was deleted from this project. Damage raises DamagedStateError."""
    if cause := damage():
        raise DamagedStateError(state.path(FILE), cause)
    return projects.canonical(project) in {projects.canonical(name) for found, name in _read() if found == digest}


def resembles(note: Note) -> bool:
    """Whether it says much the same as a note that was deleted lately."""
    said = keywords_in(note.content)
    buried = {digest for digest, name in _read() if projects.canonical(name) in (note.project, GENERAL)}
    deletions = Event.objects.filter(op="delete").order_by("-pk")
    for text in map(str, deletions.values_list("before__content", flat=True)[:_MOST_COMPARED]):
        if fingerprint(text) not in buried:
            continue
        gone = keywords_in(text[:2000])
        is_alike = min(share_within(said, set(gone)), share_within(gone, set(said))) >= 0.6
        if is_alike and not looks_contradictory(text, note.content):
            return True
    return False


def damage() -> str:
    """Return why the log cannot be read, or an empty string."""
    return "a line is not a fingerprint and a project" if _LINE.sub("", _text()).strip() else ""


def rewrite() -> None:
    """Write the lines that can be read, and from the history those that were lost."""
    deletions = Event.objects.standing().filter(op="delete").values_list("before__content", "project")
    deleted = {(fingerprint(str(text)), project) for text, project in deletions}
    living = set(Memory.objects.values_list("fingerprint", "project"))
    _write(_read() | (deleted - living))


def _text() -> str:
    file = state.path(FILE)
    return file.read_text("utf-8-sig", errors="replace") if file.exists() else ""


def _read() -> set[tuple[str, str]]:
    return set(_LINE.findall(_text()))


def _write(tombstones: set[tuple[str, str]]) -> None:
    write_atomically(state.path(FILE), "".join(f"{digest} {project}\n" for digest, project in tombstones).encode())

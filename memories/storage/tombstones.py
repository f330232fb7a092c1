"""What the user deleted, so that mining and import do not write it again. A note that returns lifts its own."""

from collections.abc import Iterable, Sequence

from memories import projects
from memories.models import Event, Memory
from memories.note import GENERAL, Note, fingerprint
from memories.search.commonness import share_within, telling
from memories.search.contradictions import looks_contradictory
from memories.system import state
from memories.system.files import append_line, write_atomically

_FILE = ".deleted"  # a line is a text's fingerprint and its project
_MOST_COMPARED = 500


def add(memories: Sequence[Memory]) -> None:
    _append((each.fingerprint, each.project_id) for each in memories)


def lift(memories: Sequence[Memory]) -> None:
    stored = _read()
    back = {each.fingerprint: each.project_id for each in memories}
    lifted = {(digest, name) for digest, name in stored if digest in back and back[digest] == projects.canonical(name)}
    if lifted:
        lines = [f"{digest} {name}\n" for digest, name in stored if (digest, name) not in lifted]
        write_atomically(state.path(_FILE), "".join(lines).encode())


def move(old: str, new: str) -> None:
    """Let a renamed project keep its tombstones, even if another project takes its former name."""
    _append((digest, new) for digest, name in _read() if name == old)


def contains(digest: str, project: str) -> bool:
    """Whether the text with this fingerprint was deleted from this project."""
    return any(found == digest and projects.canonical(name) == projects.canonical(project) for found, name in _read())


def resembles(note: Note) -> bool:
    """Whether it says much the same as a note that was deleted lately."""
    said = telling(note.content)
    buried = {digest for digest, name in _read() if projects.canonical(name) in (note.project, GENERAL)}
    deletions = Event.objects.filter(op="delete").order_by("-pk")
    for text in map(str, deletions.values_list("before__content", flat=True)[:_MOST_COMPARED]):
        if fingerprint(text) not in buried:
            continue
        gone = telling(text[:2000])
        is_alike = min(share_within(said, set(gone)), share_within(gone, set(said))) >= 0.6
        if is_alike and not looks_contradictory(text, note.content):
            return True
    return False


def _read() -> list[tuple[str, str]]:
    file = state.path(_FILE)
    lines = file.read_text("utf-8", "replace").splitlines() if file.exists() else []
    return [(digest, name) for digest, _, name in (line.partition(" ") for line in lines)]


def _append(tombstones: Iterable[tuple[str, str]]) -> None:
    if lines := [f"{digest} {project}" for digest, project in tombstones]:
        append_line(state.path(_FILE), "\n".join(lines))

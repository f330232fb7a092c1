"""The line that tells the user that a rule has armed itself, or is only watched again.

Each waits as a file, so that a hook with nothing to say makes no query for it.
"""

from contextlib import suppress
from pathlib import Path

from memories.models import Memory
from memories.system import state
from memories.system.files import write_atomically

_FOLDER = "guard-notices"


def leave(memory: Memory, *, overruled: int = 0) -> None:
    state.path(_FOLDER).mkdir(mode=0o700, exist_ok=True)
    write_atomically(state.path(_FOLDER) / f"{memory.key}.notice", f"{overruled} {memory.id}".encode())


def take() -> list[str]:
    """Return the lines that wait and are still true. Each is returned once."""
    lines = []
    for file in _waiting():
        with suppress(FileNotFoundError):  # another hook has taken it
            overruled, _, id = file.read_text("utf-8").partition(" ")
            file.unlink()
            if memory := Memory.objects.active().filter(id=id, guard=overruled == "0").first():
                lines.append(_line(memory, overruled))
    return lines


def _waiting() -> list[Path]:
    folder = state.path(_FOLDER)
    return sorted(folder.glob("*.notice")) if folder.is_dir() else []


def _line(memory: Memory, overruled: str) -> str:
    command = f"memem guard {memory.short_id}"
    if memory.guard:
        return f"[memem] now a guard: “{memory.title}”. To take that back: {command} --off"
    return f"[memem] only watched again, after {overruled} overrulings: “{memory.title}”. To guard it: {command}"

""".mined_sessions: how far each session is mined. It outlives the database, so nothing is paid for twice."""

import json
from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from memories.system import state
from memories.system.files import append_line, write_atomically
from mining.models import Session, State

FILE = ".mined_sessions"
VERSION = "3"  # the original memem wrote "2", and later bare ids

_STATUS: dict[str, str] = {State.WAITING: "in_progress", State.PARKED: "failed"}


@dataclass(frozen=True)
class Position:
    status: str
    offset: int | None  # None: to the end of the file, wherever that was


def record(session: Session) -> None:
    """Call this only once the session's memories are on disk."""
    entry = {
        "session_id": session.id,
        "status": _STATUS.get(session.state, session.state),
        "position": session.mined_to,
        "version": VERSION,
        "updated_at": timezone.now().isoformat(timespec="seconds"),
        "message": session.error,
    }
    with state.lock("positions"):
        append_line(state.path(FILE), json.dumps(entry))


def load() -> dict[str, Position]:
    return {id: position for id, (_, entry) in _latest().items() if (position := _position(id, entry))}


def compact() -> None:
    """Keep each session's last line."""
    with state.lock("positions"):
        if lines := [line for line, _ in _latest().values()]:
            write_atomically(state.path(FILE), "".join(f"{line}\n" for line in lines).encode())


def _latest() -> dict[str, tuple[str, dict[str, Any]]]:
    file = state.path(FILE)
    found = {}
    for line in map(str.strip, file.read_text("utf-8-sig", "replace").splitlines() if file.exists() else []):
        try:
            entry = json.loads(line) if line.startswith("{") else {"session_id": line}
        except ValueError:
            continue  # cut short by a crash
        if entry.get("session_id"):
            found[str(entry["session_id"])] = line, entry
    return found


def _position(id: str, entry: dict[str, Any]) -> Position | None:
    if isinstance(entry.get("position"), int):
        return Position(str(entry.get("status")), entry["position"])
    if "status" in entry:  # the original memem 0.7
        size = entry.get("size")
        return (
            Position(State.COMPLETE, size if isinstance(size, int) else None) if entry["status"] == "complete" else None
        )
    try:  # 2.9
        return Position(State.COMPLETE, int((state.path(".offsets") / id).read_bytes()))
    except (OSError, ValueError):
        return Position(State.COMPLETE, None)

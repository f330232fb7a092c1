""".mined_sessions: how far each session is mined. It outlives the database, so nothing is paid for twice."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone
from pydantic import BaseModel, ValidationError

from memories.errors import DamagedStateError
from memories.system import state
from memories.system.files import append_line, stamp_at, write_atomically
from mining.models import Session, State

FILE = ".mined_sessions"
VERSION = "3"  # the original memem wrote "2", and later bare ids

_STATUS: dict[str, str] = {State.WAITING: "in_progress", State.PARKED: "failed"}
_BARE_ID = re.compile(r"\A[\w.-]+\Z")


class Position(NamedTuple):
    status: str
    offset: int | None  # None: to the end of the file, wherever that was


class PositionLine(BaseModel):
    """One line of the log. A session's last line counts."""

    session_id: str
    status: str | None = None
    position: int | None = None
    size: int | None = None  # what the original memem 0.7 wrote in place of `position`
    version: str | int | None = None
    updated_at: str | float | None = None
    message: str | None = None


@dataclass(frozen=True)
class _Log:
    latest: dict[str, PositionLine]
    damage: str  # the cause, if a line or the file cannot be read

    @cached_property
    def positions(self) -> dict[str, Position]:
        return {id: position for id, line in self.latest.items() if (position := _position(line))}


def record(session: Session) -> None:
    """Append the session's position. Call this only once its memories are on disk."""
    with state.lock("positions"):
        append_line(state.path(FILE), _line_for(session).model_dump_json(exclude_none=True))


def load() -> dict[str, Position]:
    """Return each session's position. Damage raises DamagedStateError."""
    if cause := damage():
        raise DamagedStateError(state.path(FILE), cause)
    return _read().positions


def damage() -> str:
    """Return why the log cannot be read, or an empty string."""
    return _read().damage


def compact() -> None:
    """Keep each session's last line. A damaged log is left as it is, for `doctor`."""
    with state.lock("positions"):
        if not damage():
            rewrite()


def rewrite() -> None:
    """Write the lines that can be read, and from the database those that were lost."""
    with state.lock("positions"):
        worth_a_line = Session.objects.filter(Q(mined_to__gt=0) | Q(state__in=[State.SKIPPED, State.FORGOTTEN]))
        lines = {each.id: _line_for(each) for each in worth_a_line.only("state", "mined_to", "error")}
        for id, line in _read().latest.items():
            if id not in lines or lines[id].status != State.FORGOTTEN:
                lines[id] = line
        text = "".join(f"{line.model_dump_json(exclude_none=True)}\n" for line in lines.values())
        write_atomically(state.path(FILE), text.encode())


def _line_for(session: Session) -> PositionLine:
    return PositionLine(
        session_id=session.id,
        status=_STATUS.get(session.state, session.state),
        position=session.mined_to,
        version=VERSION,
        updated_at=timezone.now().isoformat(timespec="seconds"),
        message=session.error,
    )


def _read() -> _Log:
    file = state.path(FILE)
    return _parse(file, stamp_at(file))


@lru_cache(maxsize=1)  # every banner and every job asks whether the log is damaged
def _parse(file: Path, stamp: str) -> _Log:
    try:
        data = file.read_bytes()
    except FileNotFoundError:
        return _Log({}, "")
    except OSError as error:
        return _Log({}, str(error.strerror))
    latest, damage = {}, ""
    for number, text in enumerate(data.decode("utf-8-sig", "replace").split("\n"), 1):
        text = _BARE_ID.sub(r'{"session_id": "\g<0>"}', text.strip())
        if text:
            try:
                line = PositionLine.model_validate_json(text, strict=True)
            except ValidationError as error:
                damage = damage or f"line {number}: {state.first_error(error)}"
            else:
                latest[line.session_id] = line
    return _Log(latest, damage)


def _position(line: PositionLine) -> Position | None:
    if line.position is not None:
        return Position(str(line.status), line.position)
    if line.status:  # the original memem 0.7
        return Position(State.COMPLETE, line.size) if line.status == "complete" else None
    try:  # the original memem 2.9
        return Position(State.COMPLETE, int((state.path(".offsets") / line.session_id).read_bytes()))
    except (OSError, ValueError):
        return Position(State.COMPLETE, None)

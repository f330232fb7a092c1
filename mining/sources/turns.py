"""What a transcript is read into, whichever agent wrote it."""

from dataclasses import dataclass, field
from datetime import datetime

from mining.models import TurnKind


@dataclass(frozen=True)
class Speech:
    """Something that was said or run. `TurnKind` tells what `text` and `about` hold."""

    role: str
    text: str
    kind: str = TurnKind.TEXT
    about: str = ""


@dataclass(frozen=True)
class Turn:
    """A speech with its place in a session."""

    role: str
    text: str
    uuid: str  # the same in every file that holds a copy of the turn
    position: int
    said_at: datetime | None = None
    branch: str = ""
    cwd: str = ""
    files: list[str] = field(default_factory=list)  # that the agent read or changed just before it
    ran: list[str] = field(default_factory=list)  # the shell lines that worked just before it
    kind: str = TurnKind.TEXT
    about: str = ""

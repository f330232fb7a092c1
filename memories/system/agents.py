"""Which agents the user has connected, besides Claude Code. memem reads nothing of the others."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import RootModel

from memories.system.state import StateFile


@dataclass(frozen=True)
class Connection:
    since: float  # sessions from before this time are history
    homes: list[Path]  # the agent's own folders, such as ~/.codex: one for each profile
    made: list[Path] = field(default_factory=list)  # the settings files there that memem had to create
    mine_with: str = ""  # whose model reads its sessions, if the user has said: "claude", "codex" or "none"


class Connections(RootModel[dict[str, Connection]]):
    root: dict[str, Connection] = {}


FILE = StateFile("agents.json", Connections)


def connections() -> dict[str, Connection]:
    """Return each agent's connection. While the file is damaged, no agent counts as connected."""
    return FILE.read_or(Connections()).root


def connection(agent: str) -> Connection | None:
    return connections().get(agent)


def record(agent: str, new: Connection | None) -> None:
    """Store an agent's connection, or with None remove it."""
    with FILE.editing() as connections:
        if new:
            connections.root[agent] = new
        else:
            connections.root.pop(agent, None)

"""Which agents the user has connected, besides Claude Code. memem reads nothing of the others."""

from dataclasses import dataclass, field
from pathlib import Path

from memories.system import state
from memories.system.files import read_json, write_json

FILE = "agents.json"


@dataclass(frozen=True)
class Connection:
    since: float  # sessions from before this time are history
    homes: list[Path]  # the agent's own folders, such as ~/.codex: one for each profile
    made: list[Path] = field(default_factory=list)  # the settings files there that memem had to create


def connection(agent: str) -> Connection | None:
    match read_json(state.path(FILE)).get(agent):
        case {"since": float(since) | int(since), "homes": list(homes), "made": list(made)}:
            return Connection(since, [Path(str(home)) for home in homes], [Path(str(file)) for file in made])
    return None


def record(agent: str, new: Connection | None) -> None:
    """Store an agent's connection, or with None remove it."""
    with state.lock("agents"):
        records = read_json(state.path(FILE))
        if new:
            records[agent] = {"since": new.since, "homes": list(map(str, new.homes)), "made": list(map(str, new.made))}
        else:
            records.pop(agent, None)
        write_json(state.path(FILE), records)

"""Connecting and disconnecting an agent, and telling how each one stands."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from django.template.defaultfilters import pluralize
from pydantic import computed_field

from hooks.agents import codex, gemini, settings_files
from hooks.agents.settings_files import SettingsFile
from memories.errors import MememError
from memories.system import agents, state
from memories.system.agents import Connection
from mining import control, profiles, sources
from mining.llm import claude_cli, routing
from mining.models import CLAUDE_CODE, Session
from mining.sessions import lifecycle


class Setup(Protocol):
    """A module that edits one agent's settings. It has the name of the agent's program."""

    def home(self) -> Path:
        """The agent's own folder, as this process's environment has it."""

    def edit(self, home: Path, *, connected: bool) -> list[SettingsFile]:
        """The agent's settings with memem put in or taken out, not yet saved."""

    def steps_left(self, home: Path) -> list[str]:
        """What only the user can do before the installed hooks run."""


SETUPS: dict[str, Setup] = {"codex": codex, "gemini": gemini}


@dataclass
class AgentStatus:
    agent: str
    name: str
    connected: bool
    sessions: int  # that memem knows of
    on_path: bool
    homes: list[str] = field(default_factory=list)
    to_do: list[str] = field(default_factory=list)  # sentences for the user; empty when all works

    @computed_field  # type: ignore[prop-decorator]  # so that it is in the JSON
    @property
    def summary(self) -> str:
        sessions = f"{self.sessions:,} session{pluralize(self.sessions)}"
        if self.agent == CLAUDE_CODE and self.on_path and not self.homes:
            return f"{sessions}, but it gets no notes without the plugin (`/plugin install memem`)"
        if self.connected:
            return f"connected, {sessions}"
        return f"not connected (`memem connect {self.agent}`)" if self.on_path else "not connected"


def connect(agent: str, mine_with: str = "") -> list[Path]:
    """Put memem into the agent's settings, and return the files that changed.

    None changes unless all can be read. A second run finishes one that broke off. `mine_with` says whose
    model reads its sessions; without it, an earlier answer stays.
    """
    home = SETUPS[agent].home()
    with _changing_connections():
        files = _changed_files(agent, home, connected=True)
        earlier = agents.connection(agent) or Connection(time.time(), [])
        homes = list(dict.fromkeys([*earlier.homes, home]))
        made = sorted({*earlier.made, *(file.path for file in files if not file.path.exists())})
        settings_files.write_script()
        agents.record(agent, Connection(earlier.since, homes, made, mine_with or earlier.mine_with))
        if mine_with:
            routing.lend_to(agent)
        for file in files:
            file.save()
    control.wake()
    return [file.path for file in files]


def disconnect(agent: str) -> list[Path]:
    """Take memem out of the agent's settings, and return the files that changed. Its notes stay."""
    with _changing_connections():
        connection = agents.connection(agent) or Connection(time.time(), [])
        homes = {home.resolve(): home for home in [SETUPS[agent].home(), *connection.homes]}
        files = [file for home in homes.values() for file in _changed_files(agent, home, connected=False)]
        for file in files:
            file.save(remove_if_empty=file.path in connection.made)
        agents.record(agent, None)
        lifecycle.stop_watching(agent)
        if not any(map(agents.connection, SETUPS)):
            settings_files.script_path().unlink(missing_ok=True)
    return [file.path for file in files]


def describe_agents() -> list[AgentStatus]:
    """Return how each agent stands, Claude Code first."""
    return list(map(describe, [CLAUDE_CODE, *SETUPS]))


def describe(agent: str) -> AgentStatus:
    """Return how the agent stands. No file of an unconnected one is opened."""
    name = next(source.name for source in sources.SOURCES if source.agent == agent)
    sessions = Session.objects.filter(agent=agent).count()
    if agent == CLAUDE_CODE:  # whose sessions are read wherever it is found
        is_found = bool(claude_cli.find())
        with_plugin = [str(folder) for folder in profiles.known() if profiles.plugin_names(folder)]
        return AgentStatus(agent, name, is_found or bool(sessions), sessions, is_found, with_plugin)
    setup, connection = SETUPS[agent], agents.connection(agent)
    status = AgentStatus(agent, name, bool(connection), sessions, bool(shutil.which(agent)))
    for home in connection.homes if connection else []:
        status.homes.append(str(home))
        try:
            if settings_files.script_path().exists() and not _changed_files(agent, home, connected=True):
                status.to_do += setup.steps_left(home)
            else:
                problem = f"memem's hooks or MCP server in {home} are missing or out of date"
                status.to_do.append(f"{problem}: run `memem connect {agent}`.")
        except MememError as error:
            status.to_do.append(f"{error}.")
    return status


def _changed_files(agent: str, home: Path, *, connected: bool) -> list[SettingsFile]:
    return [file for file in SETUPS[agent].edit(home, connected=connected) if file.is_changed]


@contextmanager
def _changing_connections() -> Iterator[None]:
    try:
        with state.lock("connect"):
            yield
    except OSError as error:
        raise MememError(f"{state.path('')} cannot be written: {error.strerror}") from None

"""The seam between an agent's hooks and recall."""

from importlib import import_module
from typing import Any, Protocol, cast

from hooks.hosts import AGENTS
from memories.errors import MememError
from recall.moments.events import Answer, Event

Json = dict[str, Any]


class Host(Protocol):
    """A module that translates one agent's hook payloads and replies."""

    def read(self, payload: Json) -> Event | None:
        """What happened, or None if memem has no interest in it. Raises ValueError if the payload is malformed."""

    def write(self, payload: Json, answer: Answer) -> Json:
        """The hook's output, which is empty if there is nothing to say."""


def host_for(agent: str) -> Host:
    if agent not in AGENTS:
        raise MememError(f"memem has no hooks for {agent[:40]!r}; it has them for {', '.join(AGENTS)}")
    return cast(Host, import_module(f"hooks.hosts.{agent.replace('-', '_')}"))

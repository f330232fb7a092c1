"""The seam between an agent's hooks and recall, and what the agents have in common."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypedDict

from pydantic import BaseModel, JsonValue

from memories.checks.steps import Call
from memories.system import git
from mining.sources import tool_uses
from mining.sources.records import Json
from recall.events.protocol import Agent, Event, EventOrigin, HookAnswer, Start

HookInput = Mapping[str, object]  # as the agent sent it; each agent's module validates what it needs


class HookOutput(TypedDict, total=False):
    systemMessage: str
    hookSpecificOutput: dict[str, str]
    decision: str
    reason: str


class Host(Protocol):
    """A module that translates one agent's hook payloads and replies."""

    def read(self, payload: HookInput) -> Event | None:
        """Return what happened, or None if memem has no interest in it. Raise ValueError for a malformed payload."""

    def write(self, payload: HookInput, answer: HookAnswer) -> HookOutput:
        """Return the hook's output, which is empty if there is nothing to say."""


class Payload(BaseModel):
    """The keys that the agents' payloads have in common."""

    hook_event_name: str = ""
    session_id: str = ""
    agent_id: str = ""
    agent_type: str = ""
    cwd: str = ""
    transcript_path: str = ""
    source: str = ""
    reason: str = ""
    prompt: str = ""
    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: JsonValue = None
    tool_response: JsonValue = None
    stop_hook_active: bool = False

    @property
    def start(self) -> Start:
        return Start(self.source) if self.source in set(Start) else Start.NEW

    def origin(self, agent: Agent) -> EventOrigin:
        return EventOrigin(agent, self.session_id, self.cwd, self.agent_id, self.transcript_path)

    def call(self) -> Call:
        arguments, original = Json(self.tool_input), ""
        if arguments["content"]:
            file = Path(self.cwd, arguments.text("file_path"))
            with suppress(OSError, ValueError):  # it may be new
                original = file.read_text("utf-8", "replace") if file.is_file() else ""
        call = tool_uses.call_of(self.tool_name, arguments, original)
        call.id = self.tool_use_id
        return call


def output_of(payload: HookInput, message: str, **specific: str) -> HookOutput:
    """Return the output with a message for the user and this event's own keys, leaving out what is empty."""
    output: HookOutput = {"systemMessage": message} if message else {}
    if given := {key: value for key, value in specific.items() if value}:
        output["hookSpecificOutput"] = {"hookEventName": str(payload["hook_event_name"]), **given}
    return output


def folders_up_to_root(folder: Path) -> list[Path]:
    """Return the folder and its parents, as far as its repository's root."""
    repository = git.repository_at(folder)
    top = repository.root if repository else folder
    return [each for each in (folder, *folder.parents) if each.is_relative_to(top)] or [folder]

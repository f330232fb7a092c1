"""The seam between an agent's hooks and recall, and what the agents have in common."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, TypedDict

from memories.system import git
from recall.events.protocol import Event, HookAnswer

HookInput = Mapping[str, object]  # as the agent sent it; each agent's module validates what it needs


class HookOutput(TypedDict, total=False):
    systemMessage: str
    hookSpecificOutput: dict[str, str]
    decision: str  # this and the reason are Gemini's
    reason: str


class Host(Protocol):
    """A module that translates one agent's hook payloads and replies."""

    def read(self, payload: HookInput) -> Event | None:
        """Return what happened, or None if memem has no interest in it. Raise ValueError for a malformed payload."""

    def write(self, payload: HookInput, answer: HookAnswer) -> HookOutput:
        """Return the hook's output, which is empty if there is nothing to say."""


def folders_up_to_root(folder: Path) -> list[Path]:
    """Return the folder and its parents, as far as its repository's root."""
    repository = git.repository_at(folder)
    top = repository.root if repository else folder
    return [each for each in (folder, *folder.parents) if each.is_relative_to(top)] or [folder]

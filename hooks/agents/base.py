"""The seam between an agent's hooks and recall, and what the agents have in common."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, TypedDict

from memories.system import git
from recall.events.protocol import Event, HookAnswer

HookInput = Mapping[str, object]  # as the agent sent it; each agent's module validates what it needs
_MOST_CHARS_READ = 1_000_000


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


def text_on_disk(file: Path) -> str:
    """Return what a file holds before a tool writes it afresh: nothing if it is new, and of a long one its start."""
    try:
        if not file.is_file():
            return ""
        with file.open(encoding="utf-8", errors="replace") as opened:
            return opened.read(_MOST_CHARS_READ)
    except (OSError, ValueError):
        return ""


def folders_up_to_root(folder: Path) -> list[Path]:
    """Return the folder and its parents, as far as its repository's root."""
    repository = git.repository_at(folder)
    top = repository.root if repository else folder
    return [each for each in (folder, *folder.parents) if each.is_relative_to(top)] or [folder]

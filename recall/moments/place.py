"""The context that an event happens in, and giving notes to it."""

from collections.abc import Sequence
from pathlib import Path

from memories import projects
from memories.models import Memory
from memories.system import git
from recall import deliveries, framing
from recall.already_loaded import without_loaded
from recall.deliveries import Window
from recall.framing import Context
from recall.moments.events import Answer, Origin


class Place:
    def __init__(self, origin: Origin) -> None:
        self.window = deliveries.window(origin.session[:200], origin.subagent[:200])
        self.folder = _session_folder(self.window, origin.cwd)
        self.project = projects.for_folder(self.folder)

    @property
    def is_private(self) -> bool:
        return projects.is_excluded(self.folder)

    def give(self, trigger: str, cause: str, context: Context) -> str:
        self.window.give(trigger, self.project, "" if self.is_private else cause, context)
        return context.text

    def give_unseen(self, trigger: str, cause: str, memories: Sequence[Memory], most: int) -> Answer:
        with self.window.lock:
            unseen = without_loaded([each for each in memories if each.id not in self.window.seen], self.folder)
            context = framing.pack(framing.RECALLED, unseen[:most])
            return Answer(self.give(trigger, cause, context)) if context.text else Answer()


def _session_folder(window: Window, cwd: str) -> str:
    """`cwd` follows the agent's `cd`. Outside git, a subfolder would otherwise be a project of its own."""
    window.folder = window.folder or cwd
    inside = cwd != window.folder and Path(cwd).is_relative_to(window.folder)
    return window.folder if inside and not git.repository_at(Path(cwd)) else cwd

"""The released names for answering Claude Code's hooks."""

from collections.abc import Sequence

from hooks import answers
from hooks.hosts import claude_code
from hooks.hosts.claude_code import Payload as Event
from hooks.hosts.claude_code import ToolInput
from memories.models import Memory
from recall.framing import Context
from recall.moments import place
from recall.moments.events import Answer

__all__ = ["Answer", "Event", "Place", "ToolInput", "answer"]


class Place:
    """The context that an event happens in, and its project."""

    def __init__(self, event: Event) -> None:
        self._place = place.Place(event.origin)
        self.window, self.folder, self.project = self._place.window, self._place.folder, self._place.project

    @property
    def is_private(self) -> bool:
        return self._place.is_private

    def give(self, trigger: str, cause: str, context: Context) -> str:
        return self._place.give(trigger, cause, context)

    def give_unseen(self, trigger: str, cause: str, memories: Sequence[Memory], most: int) -> Answer:
        return self._place.give_unseen(trigger, cause, memories, most)


def answer(event: Event) -> dict[str, object]:
    return answers.respond(claude_code, event.model_dump())

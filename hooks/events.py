"""The released names for answering Claude Code's hooks."""

from collections.abc import Sequence

from hooks import answers
from hooks.hosts import claude_code
from hooks.hosts.claude_code import Payload as Event
from hooks.hosts.claude_code import ToolInput
from memories.models import Memory
from recall import framing
from recall.framing import Context
from recall.moments import place
from recall.moments.events import Answer, Started

__all__ = ["Answer", "Event", "Place", "ToolInput", "answer"]


class Place:
    """The context that an event happens in, and its project."""

    def __init__(self, event: Event) -> None:
        self._place = place.Place.of(Started(event.origin))
        self.window, self.folder, self.project = self._place.window, event.cwd, self._place.scope.project

    @property
    def is_private(self) -> bool:
        return self._place.scope.excluded

    def give(self, trigger: str, cause: str, context: Context) -> str:
        self._place.log(trigger, cause, context)
        return context.text

    def give_unseen(self, trigger: str, cause: str, memories: Sequence[Memory], most: int) -> Answer:
        with self.window.lock:
            context = framing.pack(framing.RECALLED, list(filter(self._place.lacks, memories))[:most])
            return Answer(self.give(trigger, cause, context)) if context.text else Answer()


def answer(event: Event) -> dict[str, object]:
    return answers.respond(claude_code, event.model_dump())

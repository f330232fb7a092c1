from typing import Any

from memories.curation import actions
from memories.management.terminal import ActionCommand
from memories.models import Memory


class Command(ActionCommand):
    help = "Make deprecated or held memories active."

    def act(self, memories: list[Memory], options: dict[str, Any]) -> actions.Outcome:
        return actions.restore(memories)

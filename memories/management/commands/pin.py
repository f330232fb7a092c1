from argparse import ArgumentParser
from typing import Any

from memories.curation import actions
from memories.management.terminal import ActionCommand
from memories.models import Memory


class Command(ActionCommand):
    help = "Give memories in full at the start of every context."

    def arguments(self, parser: ArgumentParser) -> None:
        super().arguments(parser)
        parser.add_argument("--off", action="store_true", help="make them ordinary memories again")

    def act(self, memories: list[Memory], options: dict[str, Any]) -> actions.Outcome:
        return actions.pin(memories, on=not options["off"])

from typing import Any

from hooks import launch
from memories.command import BaseCommand


class Command(BaseCommand):
    help = "Stop the server and its worker. The next session starts it again."

    def run(self, **options: Any) -> dict[str, bool]:
        return {"stopped": launch.stop()}

    def show(self, result: dict[str, bool]) -> None:
        self.say("memem has stopped." if result["stopped"] else "memem was not running.")

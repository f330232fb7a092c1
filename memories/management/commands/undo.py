from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from memories import history
from memories.command import BaseCommand, catch_up
from memories.errors import ChangedSinceError, MememError


class Command(BaseCommand):
    help = "Take back the last action. Run it again for the one before."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("change", nargs="?", metavar="CHANGE", help="another action, as `memem events` names it")
        parser.add_argument("--yes", action="store_true", help="go ahead even if that overwrites a later change")

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        change = history.find_set(options["change"]) if options["change"] else history.last_action()
        try:
            undone = history.undo_set(change, force=options["yes"])
        except ChangedSinceError as error:
            self._ask(error.summary)
            undone = history.undo_set(change, force=True)
        return asdict(undone) | {"message": undone.message}

    def show(self, result: dict[str, Any]) -> None:
        self.say(result["message"], *result["skipped"])

    def exit_code(self, result: dict[str, Any]) -> int:
        return 0 if result["did_something"] else 1

    def _ask(self, summary: str) -> None:
        try:
            agreed = self.confirm(f"{summary} Undo it anyway?")
        except MememError as nobody:
            raise MememError(f"{summary} {nobody}") from None
        if not agreed:
            raise MememError("Nothing changed.")

from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from memories.command import BaseCommand, catch_up
from memories.storage import renaming
from mining import refiling


class Command(BaseCommand):
    help = "Rename a project, or merge it into one that exists."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("old", metavar="PROJECT")
        parser.add_argument("new", metavar="NAME")
        parser.add_argument("--dry-run", action="store_true", help="only say what would happen")
        parser.add_argument("--yes", action="store_true", help="go ahead without asking")

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        plan = renaming.plan(options["old"], options["new"])
        preview = refiling.preview(plan)
        if not self.quiet:
            self.say(*preview)
        done = not options["dry_run"] and (options["yes"] or self.confirm("Go ahead?"))
        if done:
            plan = renaming.rename(plan.old, plan.new)
        return asdict(plan) | {"preview": preview, "done": done}

    def show(self, result: dict[str, Any]) -> None:
        if result["done"]:
            self.say(f"{result['old']} is now {result['new']}. `memem undo` takes that back.")
        else:
            self.say("Nothing was changed.")

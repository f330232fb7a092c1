from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from memories import queries
from memories.command import BaseCommand, catch_up
from memories.sharing import teammates


class Command(BaseCommand):
    help = "Write notes into their repository, as rules that teammates' agents load without memem."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("ids", nargs="+", metavar="ID")
        parser.add_argument("--agents", action="store_true", help="into AGENTS.md, and not .claude/rules/")
        parser.add_argument("--remove", action="store_true", help="take the notes out of the repository again")
        parser.add_argument("--folder", type=Path, default=Path(), help="the checkout; default: this one")
        parser.add_argument("--dry-run", action="store_true", help="only show the diff")
        parser.add_argument("--yes", action="store_true", help="write without asking")

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        memories = [queries.get_memory(id) for id in options["ids"]]
        root = teammates.destination(memories, options["folder"].resolve())
        plan = teammates.plan(memories, root, in_agents_md=options["agents"], remove=options["remove"])
        written = False
        if plan.edits and not self.quiet:
            self.say(plan.diff)
        if plan.edits and not options["dry_run"]:
            written = options["yes"] or self.confirm(f"Write this into {root}?")
        if written:
            teammates.write(plan)
        return {"written": written, "files": [str(edit.file) for edit in plan.edits], "diff": plan.diff}

    def show(self, result: dict[str, Any]) -> None:
        if not result["files"]:
            self.say("The repository already stands so; there is nothing to write.")
        elif result["written"]:
            self.say(*(f"Changed {file}" for file in result["files"]), "Nothing is committed; that is yours to do.")
        else:
            self.say("Nothing was written.")

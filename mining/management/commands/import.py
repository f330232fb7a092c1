from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from memories.command import BaseCommand, catch_up
from mining.importing import import_path

_SHOWN = 30


class Command(BaseCommand):
    help = "Import notes, an agent's rules, auto-memory, a claude-mem database, a chat export, or memem's own export."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("path", type=Path)
        parser.add_argument("--project", default="", help="default: the one that the source names, or general")
        parser.add_argument("--dry-run", action="store_true", help="only report what would happen")

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        with self.progress("Importing") as progress:
            path = options["path"].absolute()
            return import_path(path, project=options["project"], dry_run=options["dry_run"], progress=progress)

    def show(self, result: dict[str, Any]) -> None:
        skipped = result["skipped"]
        counts = f"{result['created']:,} new · {result['duplicates']:,} already known · {len(skipped):,} skipped"
        self.say(f"{'Would import' if result['dry_run'] else 'Imported'}: {counts}")
        if result["sessions"]:
            self.say(f"Sessions: {result['sessions']:,}")
        for each in skipped[:_SHOWN]:
            self.say("  {source}: {reason}".format(**each))
        if len(skipped) > _SHOWN:
            self.say("  … --json lists the rest.")
        if result["held"]:
            self.say(f"Held for review: {result['held']:,}. `memem open` shows them.")
        if result["next"]:
            self.say(result["next"])

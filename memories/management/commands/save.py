from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from memories import services
from memories.command import BaseCommand, catch_up
from memories.note import GENERAL, Kind
from memories.notefile import values


class Command(BaseCommand):
    help = "Store one memory."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("text")
        parser.add_argument("--title", default="")
        parser.add_argument("--project", help="default: that of what it replaces, or general, which applies everywhere")
        parser.add_argument("--tags", default="", help="separated by commas")
        parser.add_argument("--kind", default="", choices=Kind.values)
        parser.add_argument("--replaces", action="append", default=[], metavar="ID")

    def run(self, **options: Any) -> dict[str, Any]:
        if options["replaces"]:
            catch_up()
        fields = {key: options[key] for key in ("title", "kind")}
        fields["project"] = options["project"] or services.project_of(options["replaces"]) or GENERAL
        note = services.draft(options["text"], tags=values.items(options["tags"]), **fields)
        saved = services.save_memory(note, replaces=options["replaces"])

        if saved.outcome == "rejected":
            self.stderr.write(f"memem: {saved.reason}")
        return asdict(saved)

    def show(self, result: dict[str, Any]) -> None:
        if result["id"]:
            self.say(f"{result['outcome'].capitalize()}: {result['id'][:8]}. {result['reason']}".rstrip())

    def exit_code(self, result: dict[str, Any]) -> int:
        return int(result["outcome"] == "rejected")

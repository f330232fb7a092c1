from argparse import ArgumentParser
from typing import Any

from memories import queries
from memories.command import BaseCommand, catch_up
from memories.management.terminal import byline
from memories.storage import vault

_DETAILS = ("reason", "updated", "importance", "tags", "cues", "paths", "commands", "errors", "evidence")
_LINKS = ("replaced_by", "contradicts", "related")


class Command(BaseCommand):
    help = "Show one memory."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", metavar="ID", help="a memory's id, or its first eight characters")

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        return queries.described(queries.get_memory(options["id"]))

    def show(self, result: dict[str, Any]) -> None:
        self.say(result["title"], byline(result), "", result["content"], "")
        for key in (*_DETAILS, *_LINKS):
            values = result[key] if isinstance(result[key], list) else [result[key]]
            shown = [str(each)[:8] if key in _LINKS else str(each) for each in values if each]
            if shown:
                self.say(f"{key.replace('_', ' '):12} {', '.join(shown)}")
        self.say(f"{'file':12} {vault.file(result['path'])}")

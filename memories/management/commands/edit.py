from argparse import ArgumentParser
from typing import Any

from memories import queries
from memories.command import BaseCommand, catch_up
from memories.curation import drafts
from memories.note import Status


class Command(BaseCommand):
    help = "Edit a memory's note in $EDITOR."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", metavar="ID", help="a memory's id, or its first eight characters")

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        memory = queries.get_memory(options["id"])
        changed = drafts.edit(memory)
        return queries.described(queries.get_memory(memory.id)) | {"changed": changed}

    def show(self, result: dict[str, Any]) -> None:
        self.say(f"Saved “{result['title']}”." if result["changed"] else "Nothing changed.")
        if result["changed"] and result["status"] == Status.HELD:
            self.say(f"It is held for review. {result['reason']}")

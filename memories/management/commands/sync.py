from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from memories import queries, staleness
from memories.branches import following
from memories.command import BaseCommand
from memories.curation import tidying
from memories.generated import pages
from memories.importers import original
from memories.search import semantic
from memories.storage import rescan


class Command(BaseCommand):
    help = "Bring the database up to date with the vault. Returns when every note is searchable."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--rebuild", action="store_true", help="read every note again")

    def run(self, **options: Any) -> dict[str, Any]:
        with self.progress("Reading notes") as progress:
            rescan.sync(rebuild=options["rebuild"], progress=progress)
        original.adopt_state()
        staleness.check()
        following.check()
        tidying.run()
        pages.refresh()  # those that could not be written when their memories changed
        search = semantic.describe()
        if (search.pending or search.semantic == "off") and (index := semantic.start(download=True)):
            with self.progress("Embedding") as progress:
                index.embed_missing(progress=progress)
        return {
            "memories": queries.counts(),
            "problems": queries.problems(),
            "search": asdict(semantic.describe()),
        }

    def show(self, result: dict[str, Any]) -> None:
        self.say("{active:,} active, {deprecated:,} deprecated, {held:,} held".format(**result["memories"]))
        if result["search"]["semantic"] != "on":
            self.say(f"Search is by keyword: {result['search']['reason']}.")
        for problem in result["problems"]:
            self.say("{path}: {message}".format(**problem))

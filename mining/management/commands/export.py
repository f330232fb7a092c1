from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.template.defaultfilters import pluralize

from memories.command import BaseCommand, catch_up
from mining.exporting import export


class Command(BaseCommand):
    help = "Write the notes and project identities as one archive, which `import` reads back."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("path", type=Path)
        parser.add_argument("--dialogue", action="store_true", help="add the sessions' stored dialogue")

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        return asdict(export(options["path"].absolute(), with_dialogue=options["dialogue"]))

    def show(self, result: dict[str, Any]) -> None:
        notes, sessions = result["memories"], result["sessions"]
        counts = f"{notes:,} note{pluralize(notes)} and {sessions:,} session{pluralize(sessions)}"
        self.say(f"Wrote {counts} to {result['path']}.")
        self.say("The notes are whole, with their private passages, so keep the archive to yourself.")

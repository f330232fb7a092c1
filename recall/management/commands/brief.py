from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from memories.command import BaseCommand, catch_up
from memories.search import semantic
from recall import api


class Command(BaseCommand):
    help = "Show the briefing that a session's first prompt would get."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("query")
        parser.add_argument("--project", help="this project and general; default: every project")

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        semantic.start(embed=200)
        fields = {"query": options["query"], "project": options["project"], "asked_in": str(Path.cwd())}
        return api.brief(api.BriefingIn.model_construct(**fields))

    def show(self, result: dict[str, Any]) -> None:
        self.say(result["text"] or "No memory bears on that, so memem would stay silent.")

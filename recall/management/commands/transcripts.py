import textwrap
from argparse import ArgumentParser
from typing import Any

from memories.command import BaseCommand, positive
from mining.jobs import worker
from recall import api


class Command(BaseCommand):
    help = "Search earlier conversations."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("query")
        parser.add_argument("--project")
        parser.add_argument("--limit", type=positive, default=5)

    def run(self, **options: Any) -> dict[str, Any]:
        worker.read_what_is_new()
        fields = {key: options[key] for key in ("query", "project", "limit")}
        return api.transcripts(api.TranscriptsIn.model_construct(**fields))

    def show(self, result: dict[str, Any]) -> None:
        for each in result["results"]:
            self.say(
                "{date}  {project}  session {session:.8}".format(**each),
                textwrap.indent(each["text"], "    "),
                "",
            )
        if not result["results"]:
            self.say("No conversation matches.")

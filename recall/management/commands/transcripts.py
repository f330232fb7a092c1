import textwrap
from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from django.utils import timezone

from memories.command import BaseCommand, positive
from mining.jobs import worker
from recall import conversations_api, days
from recall.transcripts import open_hit


class Command(BaseCommand):
    help = "Search earlier conversations, or open a hit with the turns around it."

    def arguments(self, parser: ArgumentParser) -> None:
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("query", nargs="?")
        what.add_argument("--open", type=turn_number, metavar="TURN", help="the number that a hit shows")
        parser.add_argument("--project")
        parser.add_argument("--since", type=days.day_argument, metavar="DATE", help=days.FORMS)
        parser.add_argument("--until", type=days.day_argument, metavar="DATE", help="the last day")
        parser.add_argument("--limit", type=positive, default=5)
        parser.add_argument("--around", type=positive, default=5, help="with --open, the turns on each side")

    def run(self, **options: Any) -> dict[str, Any]:
        if options["open"]:
            return asdict(open_hit(options["open"], options["around"]))
        worker.read_what_is_new()
        fields = {key: options[key] for key in ("query", "project", "limit", "since", "until")}
        return conversations_api.transcripts(conversations_api.TranscriptsIn.model_construct(**fields))

    def show(self, result: dict[str, Any]) -> None:
        if "turns" in result:
            self._show_opened(result)
            return
        for each in result["results"]:
            heading = "{date}  {project}  session {session:.8}  turn {turn}".format(**each)
            self.say(heading, textwrap.indent(each["text"], "    "), "\n")
        if not result["results"]:
            self.say("No conversation matches.")

    def _show_opened(self, opened: dict[str, Any]) -> None:
        self.say("{project}  {title}  (session {session:.8})".format(**opened))
        for each in opened["turns"]:
            heading = f"{timezone.localtime(each['time']):%Y-%m-%d %H:%M}  {each['speaker']}  turn {each['turn']}"
            self.say("", heading, textwrap.indent(each["text"], "    "))


def turn_number(text: str) -> int:
    if not 0 < int(text) < 2**63:
        raise ValueError(text)
    return int(text)

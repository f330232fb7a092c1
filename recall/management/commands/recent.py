import textwrap
from argparse import ArgumentParser
from typing import Any

from django.utils import timezone

from memories.command import BaseCommand, positive
from mining.conversations.handoffs import Handoff
from mining.jobs import worker
from recall import conversations_api, days


class Command(BaseCommand):
    help = "Show what was done in recent sessions, and where each stopped."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--project")
        parser.add_argument("--since", type=days.day_argument, metavar="DATE", help=days.FORMS)
        parser.add_argument("--limit", type=positive, default=20)

    def run(self, **options: Any) -> dict[str, Any]:
        worker.read_what_is_new()
        fields = {key: options[key] for key in ("project", "since", "limit")}
        return conversations_api.recent(conversations_api.RecentIn.model_construct(**fields))

    def show(self, result: dict[str, Any]) -> None:
        for fields in result["sessions"]:
            handoff = Handoff(**fields)
            ended = f"{timezone.localtime(handoff.ended):%Y-%m-%d %H:%M}"
            heading = [ended, handoff.project, handoff.title, f"(session {handoff.session[:8]})"]
            self.say("  ".join(filter(None, heading)), textwrap.indent(handoff.text, "    "), "\n")
        if result["more"]:
            self.say("There are more; raise --limit to see them.")
        elif not result["sessions"]:
            self.say("No session fits.")

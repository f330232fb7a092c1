from argparse import ArgumentParser
from typing import Any

from django.utils import timezone

from memories.command import BaseCommand, positive
from memories.models import Event

_SHOWN = ("timestamp", "change", "op", "actor", "memory_id", "title", "project")


class Command(BaseCommand):
    help = "Show the latest changes to memories."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--limit", type=positive, default=20)

    def run(self, **options: Any) -> dict[str, Any]:
        latest = Event.objects.order_by("-pk").values(*_SHOWN)
        return {"events": list(latest[: options["limit"]])[::-1]}

    def show(self, result: dict[str, Any]) -> None:
        for event in result["events"]:
            time = f"{timezone.localtime(event['timestamp']):%Y-%m-%d %H:%M}"
            self.say(time + "  change {change:.8}  {op:9} {actor:6} {memory_id:8.8}  {title}".format(**event))
        if not result["events"]:
            self.say("Nothing has changed yet.")

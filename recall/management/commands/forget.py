from argparse import ArgumentParser
from typing import Any

from memories.command import BaseCommand
from mining.jobs import worker
from recall import forgetting


class Command(BaseCommand):
    help = "Erase the stored dialogue of a session or a project, and never read it again. Memories stay."

    def arguments(self, parser: ArgumentParser) -> None:
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("session", nargs="?", help="its id, or the first eight characters")
        what.add_argument("--project")

    def run(self, **options: Any) -> dict[str, int]:
        worker.read_what_is_new(wait=True)  # an unread session's project is not known yet
        if options["project"]:
            return {"sessions": forgetting.forget_project(options["project"])}
        return {"sessions": forgetting.forget_sessions([forgetting.find_session(options["session"] or "")])}

    def show(self, result: dict[str, int]) -> None:
        self.say(f"Sessions forgotten: {result['sessions']:,}. The agent's own transcript files are untouched.")

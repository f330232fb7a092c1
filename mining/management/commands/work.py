from argparse import ArgumentParser
from typing import Any

from memories.command import BaseCommand
from mining.jobs import worker


class Command(BaseCommand):
    help = "Work through the queue of mining tasks, then exit. The server starts this."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--chores", action="store_true", help="also reconcile, write cues and refine playbooks")

    def run(self, **options: Any) -> None:
        worker.work_in_background(with_chores=options["chores"])

    def show(self, result: None) -> None:
        pass

from argparse import ArgumentParser
from typing import Any

from memories import projects, queries
from memories.command import BaseCommand, catch_up, positive
from memories.management.terminal import marks
from memories.models import Memory
from memories.note import Kind, Status


class Command(BaseCommand):
    help = "List memories, the latest first."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--project")
        parser.add_argument("--kind", choices=Kind.values)
        parser.add_argument("--status", choices=[*Status.values, "all"], default=Status.ACTIVE.value)
        parser.add_argument("--limit", type=positive)

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        found = Memory.objects.order_by("-updated", "-key")
        if options["project"]:
            found = found.filter(project=projects.canonical(options["project"]))
        if options["kind"]:
            found = found.filter(kind=options["kind"])
        if options["status"] != "all":
            found = found.filter(status=options["status"])
        return {"total": found.count(), "results": [queries.described(each) for each in found[: options["limit"]]]}

    def show(self, result: dict[str, Any]) -> None:
        width = min(max((len(each["project"]) for each in result["results"]), default=0), 24)
        for memory in result["results"]:
            notes = "".join(f" [{mark}]" for mark in marks(memory))
            columns = f"{memory['id']:8.8}  {memory['updated'] or '':10}  {memory['project']:{width}}"
            self.say(f"{columns}  {memory['kind']:10}  {memory['title']}{notes}")
        if not result["total"]:
            self.say("No memory fits. `memem status` names the projects, and `--status all` adds retired notes.")
        elif more := result["total"] - len(result["results"]):
            self.say(f"… and {more:,} more")

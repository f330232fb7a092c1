"""What the commands that show and change memories share."""

from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from memories import queries
from memories.command import BaseCommand, catch_up
from memories.curation.actions import Outcome
from memories.models import Memory
from memories.note import Status


class ActionCommand(BaseCommand):
    """One action on the memories that are named. If an id is unknown, none of them is changed."""

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("ids", nargs="+", metavar="ID", help="a memory's id, or its first eight characters")

    def act(self, memories: list[Memory], options: dict[str, Any]) -> Outcome:
        raise NotImplementedError

    def run(self, **options: Any) -> dict[str, Any]:
        catch_up()
        outcome = self.act([queries.get_memory(id) for id in options["ids"]], options)
        for failure in outcome.failures:
            self.stderr.write(f"memem: {failure}")
        return asdict(outcome)

    def show(self, result: dict[str, Any]) -> None:
        self.say(*outcome_lines(Outcome(**result)))

    def exit_code(self, result: dict[str, Any]) -> int:
        return 1 if result.get("failures") else 0


def outcome_lines(outcome: Outcome) -> list[str]:
    hint = " `memem undo` takes it back." if outcome.change else ""
    return [outcome.message + hint, *outcome.warnings]


def marks(memory: dict[str, Any]) -> list[str]:
    """What sets a memory, as `queries.described` gives it, apart from a plain active one."""
    found = [] if memory["status"] == Status.ACTIVE else [memory["status"]]
    if memory["status"] == Status.ACTIVE and memory["contradicts"]:
        found.append("in conflict")
    found += [key for key in ("pinned", "guard") if memory[key]]
    if memory["only_on_branch"]:
        found.append(f"only on {memory['only_on_branch']}")
    return found


def byline(memory: dict[str, Any]) -> str:
    facts = [memory["id"][:8], memory["project"], memory["kind"], *marks(memory)]
    return " · ".join(filter(None, facts))

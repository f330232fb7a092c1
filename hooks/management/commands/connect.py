from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from hooks.connect import services
from memories.command import BaseCommand


class Command(BaseCommand):
    help = "Share the memory with Codex or Gemini: read its sessions, and install memem's hooks and MCP server."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("agent", type=str.lower, choices=services.SETUPS)

    def run(self, **options: Any) -> dict[str, Any]:
        changed = services.connect(options["agent"])
        return asdict(services.describe(options["agent"])) | {"changed": list(map(str, changed))}

    def show(self, result: dict[str, Any]) -> None:
        name = result["name"]
        if result["changed"]:
            self.say(f"{name} is connected. memem's hooks and MCP server are in {' and '.join(result['changed'])}.")
        else:
            self.say(f"{name} is connected. Its settings needed no change.")
        self.say("Its sessions are mined from now on. Earlier ones wait for `memem mine --history`.")
        steps = list(result["to_do"])
        if not result["on_path"]:
            steps.insert(0, f"`{result['agent']}` is not on PATH. Install it, unless you run it some other way.")
        elif result["changed"]:
            steps.insert(0, f"Restart {name} if it is running.")
        if steps:
            self.say("Left to do:", *(f"- {step}" for step in steps))

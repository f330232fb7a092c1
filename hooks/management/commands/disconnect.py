from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from hooks.connect import services
from memories.command import BaseCommand


class Command(BaseCommand):
    help = "Stop reading an agent's sessions, and take memem's hooks and MCP server out of its settings."

    def arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("agent", type=str.lower, choices=services.SETUPS)

    def run(self, **options: Any) -> dict[str, Any]:
        was_connected = services.describe(options["agent"]).connected
        changed = list(map(str, services.disconnect(options["agent"])))
        return asdict(services.describe(options["agent"])) | {"was_connected": was_connected, "changed": changed}

    def show(self, result: dict[str, Any]) -> None:
        if not result["was_connected"] and not result["changed"]:
            self.say(f"{result['name']} was not connected.")
            return
        self.say(f"{result['name']} is disconnected. The notes that came from its sessions stay.")
        if result["changed"]:
            self.say(f"memem's hooks and MCP server are gone from {' and '.join(result['changed'])}.")

import json
from contextlib import suppress
from typing import Any

from hooks.connection import find_server
from memem_site import status
from memories.command import BaseCommand, catch_up


class Command(BaseCommand):
    help = "Show memories, projects, the miner's health and today's model calls."

    def run(self, **options: Any) -> Any:
        # A running server knows more: its own PATH, its model, and how its threads are doing.
        if server := find_server():
            with suppress(OSError):
                code, body = server.request("GET", "/status", b"", 5)
                if code == 200:
                    return json.loads(body)
        catch_up()
        return status.report()

    def show(self, result: dict[str, Any]) -> None:
        miner, search, server = result["miner"], result["search"], result["server"]
        agents = {each["name"]: ". ".join([each["summary"], *each["to_do"]]) for each in result.get("agents", [])}
        rows = {
            "Memories": "{active:,} active, {deprecated:,} deprecated, {held:,} held".format(**result["memories"]),
            "Review": result["review"] and f"{result['review']:,} waiting; `memem review` settles them",
            "Projects": _largest(result["projects"]) or "none",
            **agents,
            "Miner": f"{miner['state']}. {miner['detail'].rstrip('.')}. {miner['fix']}".rstrip(),
            "Sessions": ", ".join(f"{count:,} {name}" for name, count in result["sessions"].items() if count) or "none",
            "Calls today": "{today:,} of {cap:,}".format(**result["calls"]),
            "Assembly": result["assembly"],
            "Search": f"by keyword ({search['reason']})" if search["reason"] else "by keyword and meaning",
            "To embed": search["pending"] and f"{search['pending']:,}",
            "Vault": result["vault"],
            "Database": f"{result['database_bytes'] / 10**6:.1f} MB",
            "Server": "port {port}, process {pid}".format(**server) if server else "not running",
        }
        self.say(f"memem {result['version']}", *(f"{name:12} {value}" for name, value in rows.items() if value))
        for problem in result["problems"]:
            self.say("Problem      {path}: {message}".format(**problem))


def _largest(projects: dict[str, int]) -> str:
    names = sorted(projects, key=lambda name: -projects[name])
    shown = [f"{name} ({projects[name]:,})" for name in names[:12]]
    if len(names) > len(shown):
        shown.append("…")
    return ", ".join(shown)

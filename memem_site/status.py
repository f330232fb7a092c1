"""How memem is doing: one report for the API, the command and the dashboard."""

from dataclasses import asdict
from typing import Any

from django.conf import settings

from hooks import __version__
from hooks.connect.services import describe_agents
from hooks.connection import find_server
from memem_site import database
from memem_site.daemon import threads
from memories import projects, queries
from memories.search import semantic
from memories.storage import vault
from memories.system import state
from mining import health
from mining.llm import ledger
from recall import briefing


def report(*, serving: bool = False) -> dict[str, Any]:
    server = find_server()
    files = [database.file(), database.file().with_suffix(".db-wal")]
    return {
        "version": __version__,
        "vault": str(vault.root()),
        "memories": queries.counts(),
        "projects": queries.active_by_project(),
        "review": queries.awaiting_review(),
        "search": asdict(semantic.describe(serving=serving)),
        "miner": asdict(health.miner_health()),
        "agents": [asdict(each) | {"summary": each.summary} for each in describe_agents()],
        "assembly": briefing.assembly_state(),
        "sessions": health.session_counts(),
        "calls": {"today": ledger.today().count(), "cap": settings.MEMEM.daily_calls},
        "database_bytes": sum(file.stat().st_size for file in files if file.exists()),
        "server": server and {"port": server.port, "pid": server.pid},
        "problems": problems(),
    }


def problems() -> list[dict[str, str]]:
    log = str(state.path("server.log"))
    failing = [
        {"path": log, "message": f"the {name} is failing: {error}"} for name, error in list(threads.failures.items())
    ]
    return [*database.problems(), *failing, *projects.problems(), *queries.problems(), *health.problems()]

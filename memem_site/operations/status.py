"""How memem is doing: one report for the API, the command and the dashboard."""

from contextlib import suppress
from dataclasses import dataclass

from django.conf import settings
from pydantic import BaseModel, ValidationError

from hooks import __version__
from hooks.agents.connecting import AgentStatus, describe_agents
from hooks.client.connection import find_server
from memem_site import database
from memem_site.server import threads
from memories import projects, queries
from memories.errors import Problem
from memories.exchange.syncing import catch_up
from memories.search import semantic
from memories.search.semantic import SearchState
from memories.system import state
from memories.vault import vault_files
from mining import health
from mining.health import MinerHealth
from mining.llm import ledger
from recall import briefing


@dataclass(frozen=True)
class MemoryCounts:
    active: int
    deprecated: int
    held: int


@dataclass(frozen=True)
class CallCounts:
    today: int
    cap: int


@dataclass(frozen=True)
class ServerProcess:
    port: int
    pid: int


class StatusReport(BaseModel):
    version: str
    vault: str
    memories: MemoryCounts
    projects: dict[str, int]
    review: int
    search: SearchState
    miner: MinerHealth
    agents: list[AgentStatus]
    assembly: str
    sessions: dict[str, int]
    calls: CallCounts
    database_bytes: int
    server: ServerProcess | None
    problems: list[Problem]


def current() -> StatusReport:
    """Return a running server's report, which knows its PATH, model and threads; or else this process's."""
    if settings.CONFIG_ERROR:  # the stand-in settings may name another vault, so nothing is synced
        return report()
    if server := find_server():
        with suppress(OSError, ValidationError):  # it hangs, fails, or is of another version
            _, body = server.request("GET", "/status", b"", 5)
            return StatusReport.model_validate_json(body)
    catch_up()
    return report()


def report(*, serving: bool = False) -> StatusReport:
    server = find_server()
    files = [database.file(), database.file().with_suffix(".db-wal")]
    return StatusReport(
        version=__version__,
        vault=str(vault_files.root()),
        memories=MemoryCounts(**queries.counts()),
        projects=queries.active_by_project(),
        review=queries.awaiting_review(),
        search=semantic.describe(serving=serving),
        miner=health.miner_health(),
        agents=describe_agents(),
        assembly=briefing.assembly_state(),
        sessions=health.session_counts(),
        calls=CallCounts(ledger.calls_today().total, settings.MEMEM.daily_calls),
        database_bytes=sum(file.stat().st_size for file in files if file.exists()),
        server=ServerProcess(server.port, server.pid) if server else None,
        problems=[*database.problems(), *file_problems(), *health.problems()],
    )


def file_problems() -> list[Problem]:
    """Return the problems that the user has to mend: failing threads, and unreadable files in the vault."""
    log = str(state.path("server.log"))
    failing = [Problem(log, f"the {name} is failing: {error}") for name, error in list(threads.failures.items())]
    return failing + [Problem(**each) for each in (*projects.problems(), *queries.problems())]

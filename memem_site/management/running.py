"""The commands that run memem, check it, and connect it to agents."""

import os
import sys
import textwrap
import webbrowser
from collections import Counter
from dataclasses import asdict
from typing import Annotated, Literal, get_args

from django.conf import settings
from typer import Argument, BadParameter, Option

from hooks.agents import connecting as agents
from hooks.client import launch
from memem_site import access, cli
from memem_site.management.terminal import indented, terminal
from memem_site.operations import doctor, erasing, status, uninstalling
from memem_site.server import resident
from memories.errors import MememError
from memories.models import Memory
from memories.vault import vault_files
from mining import profiles, worker
from mining.health import MinerState
from mining.llm import routing

Miner = Literal["claude", "codex", "none"]
Port = Annotated[int | None, Option(help=f"0 picks a free one; default: {resident.DEFAULT_PORT} if it is free")]


def serve(port: Port = None, idle_exit: Annotated[bool, Option("--idle-exit", hidden=True)] = False) -> None:
    """Run the server in the foreground."""

    def announce(port: int) -> None:
        if not idle_exit:  # which a hook gives the server that it starts
            terminal.say(
                "memem is running; Ctrl-C stops it. This link to the admin works once:", access.login_link(port)
            )

    if not idle_exit:  # started by hand, it needs no plugin
        profiles.go_on_without_plugin()
    resident.serve(port, idle_exit=idle_exit, announce=announce, finish_erasures=erasing.finish)


def stop() -> dict[str, bool]:
    """Stop the server and its worker. The next session starts it again."""
    stopped = launch.stop()
    terminal.say("memem has stopped." if stopped else "memem was not running.")
    return {"stopped": stopped}


def open_admin(print: Annotated[bool, Option("--print", help="Only print the link")] = False) -> dict[str, str]:
    """Open the admin by a one-time link, starting the server if need be."""
    port = launch.require_server().port
    # Without a screen, `webbrowser` would take over the terminal with a text browser.
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
    if has_screen and not print:
        webbrowser.open(access.login_link(port))
    url = access.login_link(port)
    terminal.say(url)
    return {"url": url}


def show_status() -> status.StatusReport:
    """Show memories, projects, the miner's health and today's model calls."""
    report = status.current()
    report.projects = {name: count for name, count in report.projects.items() if terminal.asker.may_enter(name)}
    largest = [f"{name} ({count:,})" for name, count in Counter(report.projects).most_common()]
    counts, miner, search = report.memories, report.miner, report.search
    sessions = [f"{count:,} {name}" for name, count in report.sessions.items() if count]
    state = "" if miner.state == MinerState.PAUSED else f"{miner.state}. "  # of a pause, the detail says the same
    rows = {
        "Memories": f"{counts.active:,} active, {counts.deprecated:,} deprecated, {counts.held:,} held",
        "Review": report.review and f"{report.review:,} waiting; `memem review` settles them",
        "Projects": textwrap.shorten(", ".join(largest), 240, placeholder=" …"),
        **{agent.name: ". ".join([agent.summary, *agent.to_do]) for agent in report.agents},
        "Miner": f"{state}{miner.detail.rstrip('.')}. {miner.fix}".rstrip(),
        "Sessions": ", ".join(sessions),
        "Calls today": f"{report.calls.today:,} of {report.calls.cap:,}",
        "Assembly": report.assembly,
        "Search": f"by keyword ({search.reason})" if search.reason else "by keyword and meaning",
        "To embed": search.pending,
        "Vault": report.vault,
        "Database": f"{report.database_bytes / 10**6:.1f} MB",
        "Server": f"port {report.server.port}, process {report.server.pid}" if report.server else "not running",
    }
    terminal.say(f"memem {report.version}", *(f"{name:12} {value}" for name, value in rows.items() if value))
    for problem in report.problems:
        terminal.say(f"Problem      {problem.path}: {problem.message}")
    return report


def run_doctor(fix: Annotated[bool, Option("--fix", help="First mend what is safe to")] = False) -> doctor.Diagnosis:
    """Check the installation, and name a fix for each finding."""
    diagnosis = doctor.diagnose(fix=fix)
    width = max(len(check.name) for check in diagnosis.checks)
    for check in diagnosis.checks:
        heading = f"{'ok' if check.ok else '!!'}  {check.name:{width}}  "
        text = check.detail if check.ok else f"{check.detail}\nFix: {check.fix}"
        terminal.say(heading + text.replace("\n", "\n" + " " * len(heading)))
    terminal.say("", diagnosis.verdict)
    terminal.exit_code = int(diagnosis.verdict == "FAILING")
    return diagnosis


def setup() -> dict[str, object]:
    """Create the state folder and the vault, and test that both can be written."""
    # Under a mirror that has notes, a new, empty vault would read as "everything was deleted".
    vault_files.create(again=not Memory.objects.exists())
    for check in doctor.folders():
        if not check.ok:
            raise MememError(f"{check.detail}. {check.fix}")
    capabilities = doctor.write_capabilities()
    terminal.say(f"memem is ready. Its notes are in {vault_files.root()}.")
    return capabilities


def demo(port: int = 0, no_serve: Annotated[bool, Option("--no-serve", help="Stop before the admin")] = False) -> None:
    """Show a habit found and a rule kept, in a throw-away folder, and serve the admin on it."""
    from memem_site.operations.demo import scenes  # it loads all the hooks and the miner

    for heading, text in scenes():
        terminal.say(heading, "", indented(text), "\n")
    if not no_serve:
        terminal.say(f"The notes are in {vault_files.root()}.")
        serve(port)
    terminal.say("The demo's folder is deleted, and nothing of yours was touched.")


def mcp() -> None:
    """Serve the MCP tools on standard input and output."""
    cli.serve_mcp()


def _known_agent(name: str) -> str:
    if name.lower() not in agents.SETUPS:
        raise BadParameter(f"{name[:40]!r} is not one of {', '.join(agents.SETUPS)}")
    return name.lower()


Agent = Annotated[str, Argument(parser=_known_agent, help=" or ".join(agents.SETUPS))]


def connect(
    agent: Agent,
    mine_with: Annotated[Miner | None, Option(help="Whose model reads its sessions", case_sensitive=False)] = None,
) -> dict[str, object]:
    """Share the memory with Codex or Gemini: read its sessions, and install memem's hooks and MCP server."""
    miner: str = mine_with or ""
    is_decided = miner or routing.program_for(agent) or routing.is_mined(agent)
    if not is_decided and sys.stdin.isatty() and not terminal.as_json:
        terminal.say(f"Whose model may read {agent}'s sessions to mine them? [{'/'.join(get_args(Miner))}]", end=" ")
        miner = sys.stdin.readline().strip().lower()
        if miner not in ("", *get_args(Miner)):
            raise MememError(f"{miner[:40]!r} is not one of {', '.join(get_args(Miner))}")
    changed = list(map(str, agents.connect(agent, miner)))
    now = agents.describe(agent)
    steps = list(now.to_do)
    terminal.say(f"{now.name} is connected.")
    if changed:
        terminal.say(f"memem's hooks and MCP server are in {' and '.join(changed)}.")
        steps.append(f"Restart {now.name} if it is running.")
    if routing.is_mined(agent):
        miner = "MEMEM_MODEL_URL" if settings.MEMEM.model_url else routing.program_for(agent)
        terminal.say(f"Its new sessions are mined through {miner}. Earlier ones wait for `memem mine --history`.")
    else:
        how = f"`memem connect {agent} --mine-with claude` (or codex)"
        terminal.say(f"Its sessions are searchable, but not mined. {how} says whose model may read them.")
    if not now.on_path:
        steps.append(f"`{agent}` is not on PATH. Install it, unless you run it some other way.")
    for step in steps:
        terminal.say(f"To do: {step}")
    return asdict(now) | {"changed": changed}


def disconnect(agent: Agent) -> dict[str, object]:
    """Stop reading an agent's sessions, and take memem's hooks and MCP server out of its settings."""
    was_connected = agents.describe(agent).connected
    changed = list(map(str, agents.disconnect(agent)))
    now = agents.describe(agent)
    outcome = "is disconnected. The notes that came from its sessions stay" if was_connected else "was not connected"
    terminal.say(f"{now.name} {outcome}.", *(f"memem is gone from {file}." for file in changed))
    return asdict(now) | {"was_connected": was_connected, "changed": changed}


def uninstall() -> uninstalling.Uninstalled:
    """Disconnect every agent, stop the server, and say what is left where. Nothing stored is deleted."""
    done = uninstalling.uninstall()
    terminal.say(
        *(f"memem is gone from {place}." for place in done.changed),
        "The server has stopped." if done.stopped else "The server was not running.",
        f"Your notes stay in {done.vault}.",
        f"The stored dialogue, the settings and the exclusions stay in {done.state}; delete it to erase them.",
        "If you installed the `memem` command with uv, `uv tool uninstall memem` removes it.",
        *(f"To do: {step}" for step in done.to_do),
    )
    terminal.exit_code = int(bool(done.to_do))
    return done


def work() -> None:
    """Do the mining that is due, then exit. The server starts this."""
    worker.work_in_background()

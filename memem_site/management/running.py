"""The commands that run memem, check it, and connect it to agents."""

import os
import sys
import textwrap
import webbrowser
from argparse import SUPPRESS
from dataclasses import asdict
from typing import Annotated

from django.conf import settings

from hooks.agents import connecting as agents
from hooks.client import launch
from memem_site import access, cli
from memem_site.management.parsing import Arg, command
from memem_site.management.report import report_lines
from memem_site.management.terminal import Terminal
from memem_site.operations import doctor, erasing, reporting, status, uninstalling
from memem_site.server import resident
from memories.errors import MememError
from memories.models import Memory
from memories.vault import vault_files
from mining import profiles, worker
from mining.llm import routing

AgentName = Annotated[str, Arg(choices=agents.SETUPS, parse=str.lower)]
_MINERS = ("claude", "codex", "none")
_PROJECTS_SHOWN = 12


@command("serve")
def serve(
    terminal: Terminal,
    *,
    port: Annotated[int | None, Arg(f"0 picks a free one; default: {resident.DEFAULT_PORT} if it is free")] = None,
    idle_exit: Annotated[bool, Arg(SUPPRESS)] = False,  # for a server that a hook starts
) -> None:
    """Run the server in the foreground."""

    def announce(port: int) -> None:
        if not idle_exit:
            link = access.login_link(port)
            terminal.say("memem is running; Ctrl-C stops it. This link to the admin works once:", link)

    if not idle_exit:  # started by hand, it needs no plugin
        profiles.go_on_without_plugin()
    resident.serve(port, idle_exit=idle_exit, announce=announce, finish_erasures=erasing.finish)


@command("stop")
def stop(terminal: Terminal) -> dict[str, bool]:
    """Stop the server and its worker. The next session starts it again."""
    stopped = launch.stop()
    terminal.say("memem has stopped." if stopped else "memem was not running.")
    return {"stopped": stopped}


@command("open")
def open_admin(terminal: Terminal, *, print: Annotated[bool, Arg("only print the link")] = False) -> dict[str, str]:
    """Open the admin by a one-time link, starting the server if need be."""
    port = launch.require_server().port
    # Without a screen, `webbrowser` would take over the terminal with a text browser.
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
    if has_screen and not print:
        webbrowser.open(access.login_link(port))
    url = access.login_link(port)
    terminal.say(url)
    return {"url": url}


@command("status")
def show_status(terminal: Terminal) -> status.StatusReport:
    """Show memories, projects, the miner's health and today's model calls."""
    report = status.current()
    counts, miner, search = report.memories, report.miner, report.search
    sessions = [f"{count:,} {state}" for state, count in report.sessions.items() if count]
    rows = {
        "Memories": f"{counts.active:,} active, {counts.deprecated:,} deprecated, {counts.held:,} held",
        "Review": report.review and f"{report.review:,} waiting; `memem review` settles them",
        "Projects": _largest_projects(report.projects) or "none",
        **{agent.name: ". ".join([agent.summary, *agent.to_do]) for agent in report.agents},
        "Miner": f"{miner.state}. {miner.detail.rstrip('.')}. {miner.fix}".rstrip(),
        "Sessions": ", ".join(sessions) or "none",
        "Calls today": f"{report.calls.today:,} of {report.calls.cap:,}",
        "Assembly": report.assembly,
        "Search": f"by keyword ({search.reason})" if search.reason else "by keyword and meaning",
        "To embed": search.pending and f"{search.pending:,}",
        "Vault": report.vault,
        "Database": f"{report.database_bytes / 10**6:.1f} MB",
        "Server": f"port {report.server.port}, process {report.server.pid}" if report.server else "not running",
    }
    terminal.say(f"memem {report.version}", *(f"{name:12} {value}" for name, value in rows.items() if value))
    for problem in report.problems:
        terminal.say(f"Problem      {problem.path}: {problem.message}")
    return report


def _largest_projects(counts: dict[str, int]) -> str:
    names = sorted(counts, key=lambda name: -counts[name])
    shown = [f"{name} ({counts[name]:,})" for name in names[:_PROJECTS_SHOWN]]
    if len(names) > len(shown):
        shown.append("…")
    return ", ".join(shown)


@command("doctor")
def run_doctor(
    terminal: Terminal, *, fix: Annotated[bool, Arg("first mend what can be mended safely")] = False
) -> doctor.Diagnosis:
    """Check the installation, and name a fix for each finding."""
    diagnosis = doctor.diagnose(fix=fix)
    for check in diagnosis.checks:
        lines = check.detail.splitlines()
        if not check.ok:
            lines.append(f"Fix: {check.fix}")
        terminal.say(f"{'ok' if check.ok else '!!'}  {check.name:13} " + ("\n" + " " * 18).join(lines))
    terminal.say("", diagnosis.verdict)
    if diagnosis.verdict == "FAILING":
        terminal.exit_code = 1
    return diagnosis


@command("setup")
def setup(terminal: Terminal) -> doctor.Capabilities:
    """Create the state folder and the vault, and test that both can be written."""
    # Under a mirror that has notes, a new, empty vault would read as "everything was deleted".
    vault_files.create(again=not Memory.objects.exists())
    for check in doctor.folders():
        if not check.ok:
            raise MememError(f"{check.detail}. {check.fix}")
    capabilities = doctor.write_capabilities()
    terminal.say(f"memem is ready. Its notes are in {vault_files.root()}.")
    return capabilities


@command("demo")
def demo(terminal: Terminal, *, port: int = 0, no_serve: Annotated[bool, Arg("stop before the admin")] = False) -> None:
    """Show a habit found and a rule kept, in a throw-away folder, and serve the admin on it."""
    from memem_site.operations.demo import scenes  # it loads all the hooks and the miner

    for heading, text in scenes(lambda project: "\n".join(report_lines(reporting.report(project)))):
        terminal.say(heading, "", textwrap.indent(text, "  "), "\n")
    if not no_serve:
        terminal.say(f"The notes are in {vault_files.root()}.")
        serve(terminal, port=port)
    terminal.say("The demo's folder is deleted, and nothing of yours was touched.")


@command("mcp")
def mcp(terminal: Terminal) -> None:
    """Serve the MCP tools on standard input and output."""
    cli.serve_mcp()


@command("connect")
def connect(
    terminal: Terminal,
    agent: AgentName,
    *,
    mine_with: Annotated[str, Arg("whose model reads its sessions", choices=_MINERS, parse=str.lower)] = "",
) -> dict[str, object]:
    """Share the memory with Codex or Gemini: read its sessions, and install memem's hooks and MCP server."""
    is_undecided = not (mine_with or routing.program_for(agent) or routing.is_mined(agent))
    if is_undecided and sys.stdin.isatty() and not terminal.as_json:
        terminal.say(f"Whose model may read {agent}'s sessions to mine them? [{'/'.join(_MINERS)}]", end=" ")
        answer = sys.stdin.readline().strip().lower()
        if answer and answer not in _MINERS:
            raise MememError(f"{answer[:40]!r} is not one of {', '.join(_MINERS)}")
        mine_with = answer
    changed = [str(file) for file in agents.connect(agent, mine_with)]
    now = agents.describe(agent)
    if changed:
        terminal.say(f"{now.name} is connected. memem's hooks and MCP server are in {' and '.join(changed)}.")
    else:
        terminal.say(f"{now.name} is connected. Its settings needed no change.")
    if routing.is_mined(agent):
        miner = "MEMEM_MODEL_URL" if settings.MEMEM.model_url else routing.program_for(agent)
        terminal.say(
            f"Its sessions are mined from now on, through {miner}. Earlier ones wait for `memem mine --history`."
        )
    else:
        how = f"`memem connect {agent} --mine-with claude` (or codex)"
        terminal.say(f"Its sessions are searchable, but not mined. {how} says whose model may read them.")
    steps = list(now.to_do)
    if not now.on_path:
        steps.insert(0, f"`{agent}` is not on PATH. Install it, unless you run it some other way.")
    elif changed:
        steps.insert(0, f"Restart {now.name} if it is running.")
    if steps:
        terminal.say("Left to do:", *(f"- {step}" for step in steps))
    return asdict(now) | {"changed": changed}


@command("disconnect")
def disconnect(terminal: Terminal, agent: AgentName) -> dict[str, object]:
    """Stop reading an agent's sessions, and take memem's hooks and MCP server out of its settings."""
    was_connected = agents.describe(agent).connected
    changed = [str(file) for file in agents.disconnect(agent)]
    now = agents.describe(agent)
    if was_connected or changed:
        terminal.say(f"{now.name} is disconnected. The notes that came from its sessions stay.")
    else:
        terminal.say(f"{now.name} was not connected.")
    if changed:
        terminal.say(f"memem's hooks and MCP server are gone from {' and '.join(changed)}.")
    return asdict(now) | {"was_connected": was_connected, "changed": changed}


@command("uninstall")
def uninstall(terminal: Terminal) -> uninstalling.Uninstalled:
    """Disconnect every agent, stop the server, and say what is left where. Nothing stored is deleted."""
    done = uninstalling.uninstall()
    terminal.say(
        *(f"memem is gone from {place}." for place in done.changed),
        "The server has stopped." if done.stopped else "The server was not running.",
        f"Your notes stay in {done.vault}.",
        f"The stored dialogue, the settings and the exclusions stay in {done.state}; delete it to erase them.",
        "If you installed the `memem` command with uv, `uv tool uninstall memem` removes it.",
    )
    if done.to_do:
        terminal.say("Left to do:", *(f"- {step}" for step in done.to_do))
        terminal.exit_code = 1
    return done


@command("work", is_listed=False)
def work(terminal: Terminal) -> None:
    """Do the mining that is due, then exit. The server starts this."""
    worker.work_in_background()

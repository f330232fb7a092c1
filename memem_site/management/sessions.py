"""The commands that search memories and conversations, and that mine or forget sessions."""

import json
import textwrap
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated

from django.template.defaultfilters import pluralize
from django.utils import timezone

from hooks.client import launch
from memem_site.management.parsing import Arg, Count, UsageError, command, positive
from memem_site.management.terminal import Terminal
from memem_site.operations import erasing, excluding
from memories import projects
from memories.errors import NotFoundError
from memories.exchange.syncing import catch_up
from memories.projects.folders import known_project
from memories.search import semantic
from mining import services as mining_services
from mining import worker
from mining.lessons.chunks import Estimate
from mining.llm import choice
from mining.services import MineReport, MineRequest
from recall import briefing, deliveries
from recall import services as recall_services
from recall.models import Delivery
from recall.services import Explanation, FoundMemories, RecentSessions
from recall.transcripts import DAY_FORMS, Opened, day_argument, search_transcripts

SearchedProject = Annotated[str, Arg("this project and general; default: every project")]
OwnProject = Annotated[str, Arg("a name, or all; default: the project of this folder")]
FirstDay = Annotated[date | None, Arg(DAY_FORMS, metavar="DATE", parse=day_argument)]
LastDay = Annotated[date | None, Arg("the last day", metavar="DATE", parse=day_argument)]


@command("recall")
def recall(
    terminal: Terminal,
    query: str,
    *,
    project: SearchedProject = "",
    limit: Count = 10,
    explain: Annotated[bool, Arg("show each signal, and what a hook would do")] = False,
) -> FoundMemories:
    """Search the memories."""
    catch_up()
    semantic.start(embed=200)
    found = recall_services.search_memories(
        query, _scope(project), limit=limit, explain=explain, asker=terminal.audience.asker
    )
    if not found.results:
        terminal.say("No memory matches.")
    elif not any(result.fits for result in found.results):
        terminal.say("No memory fits that. These come nearest:")
    for result in found.results:
        day = result.updated if result.dated else "undated"
        terminal.say(f"{result.id:.8}  {result.score:.2f}  {result.title}  ({result.project}, {day})")
        terminal.say(_indented(f"{result.content} {result.warning}".rstrip()))
        if result.explain:
            _explain(terminal, result.explain)
        terminal.say("")
    if found.search == "keyword":
        terminal.say(f"Search is by keyword: {semantic.describe().reason}.")
    return found


def _explain(terminal: Terminal, explanation: Explanation) -> None:
    for label, numbers in (("score", explanation.parts), ("gate", explanation.signals)):
        terminal.say(f"    {label}: " + " · ".join(f"{name} {value:.2f}" for name, value in numbers.items()))
    verdict = "injected" if explanation.injected else f"not injected: {explanation.objection}"
    terminal.say(f"    confidence {explanation.confidence:.2f}, {verdict}")


@command("brief")
def brief(terminal: Terminal, query: str, *, project: OwnProject = "") -> briefing.Briefing:
    """Show the briefing that a session's first prompt would get."""
    catch_up()
    semantic.start(embed=200)
    asker = terminal.audience.asker
    given = recall_services.brief(
        query, own_scope(project), asked_in=str(Path.cwd()), session=asker.session, asker=asker
    )
    terminal.say(given.text or "No memory bears on that, so memem would stay silent.")
    return given


@command("why")
def show_given(
    terminal: Terminal, session: Annotated[str, Arg("its id, or the start of it; default: the latest")] = ""
) -> dict[str, object]:
    """Show what a session was given, and for what cause."""
    session = deliveries.find_session(session)
    if not session:
        terminal.say("No session has reached memem yet.")
        return {"session": session, "given": []}
    worked_in = set(Delivery.objects.filter(session=session).values_list("project", flat=True))
    if not all(terminal.audience.may_see(project, session) for project in worked_in):
        raise NotFoundError(f"Session {session[:8]} ran on another route. Name this one, or ask in a terminal.")
    log = deliveries.given_to(session)
    terminal.say(f"Session {session}" if log else f"Session {session} was given nothing.")
    for given in log:
        to = f", to subagent {given.subagent[:8]}" if given.subagent else ""
        cause = f": {given.cause}" if given.cause else ""
        terminal.say("", f"{timezone.localtime(given.time):%Y-%m-%d %H:%M}  {given.occasion}{to}{cause}")
        for note in given.notes:
            terminal.say(f"    {note.id[:8]}  {note.how:<9}  {note.title or '(no longer there)'}")
        if not given.notes:
            terminal.say(f"    {given.text}")
    return {"session": session, "given": log}


@command("recent")
def recent(terminal: Terminal, *, project: str = "", since: FirstDay = None, limit: Count = 20) -> RecentSessions:
    """Show what was done in recent sessions, and where each stopped."""
    worker.read_what_is_new()
    found = recall_services.recent_sessions(_scope(project), since=since, limit=limit, asker=terminal.audience.asker)
    for handoff in found.sessions:
        ended = f"{timezone.localtime(handoff.ended):%Y-%m-%d %H:%M}"
        heading = [ended, handoff.project, handoff.title, f"(session {handoff.session[:8]})"]
        terminal.say("  ".join(filter(None, heading)), _indented(handoff.text), "\n")
    if found.more:
        terminal.say("There are more; raise --limit to see them.")
    elif not found.sessions:
        terminal.say("No session fits.")
    return found


def turn_number(text: str) -> int:
    if not 0 < int(text) < 2**63:
        raise ValueError(text)
    return int(text)


@command("transcripts")
def transcripts(
    terminal: Terminal,
    query: str | None = None,
    *,
    open: Annotated[int, Arg("the number that a hit shows", metavar="TURN", parse=turn_number)] = 0,
    project: Annotated[str, Arg("a name, or all; default: all, or for an agent the project of its folder")] = "",
    since: FirstDay = None,
    until: LastDay = None,
    limit: Count = 5,
    around: Annotated[int, Arg("with --open, the turns on each side", parse=positive)] = 5,
) -> Opened | dict[str, object]:
    """Search earlier conversations, or open a hit with the turns around it."""
    if open and query is None:
        return _open_turn(terminal, open, around)
    if open or query is None:
        raise UsageError("give either a query or --open")
    worker.read_what_is_new()
    is_shown = terminal.audience.asker.is_shown
    scope = own_scope(project or ("" if terminal.audience.is_agent else "all"))
    passages = search_transcripts(query, scope, limit=limit, since=since, until=until, is_shown=is_shown)
    for passage in passages:
        heading = f"{passage.date}  {passage.project}  session {passage.session:.8}  turn {passage.turn}"
        terminal.say(heading, _indented(passage.text), "\n")
    if not passages:
        terminal.say("No conversation matches.")
    return {"results": passages}


def _open_turn(terminal: Terminal, turn: int, around: int) -> Opened:
    opened = recall_services.open_turn(turn, around, terminal.audience.asker)
    terminal.say(f"{opened.project}  {opened.title}  (session {opened.session:.8})")
    for said in opened.turns:
        heading = f"{timezone.localtime(said.time):%Y-%m-%d %H:%M}  {said.speaker}  turn {said.turn}"
        terminal.say("", heading, _indented(said.text))
    return opened


@command("mine")
def mine(
    terminal: Terminal,
    transcripts: Annotated[Sequence[Path], Arg(metavar="TRANSCRIPT")] = (),
    *,
    history: Annotated[bool, Arg("also sessions from before installation")] = False,
    again: Annotated[bool, Arg("also what an older memem missed in mined sessions")] = False,
    yes: Annotated[bool, Arg("do not ask before mining earlier sessions")] = False,
    dry_run: Annotated[bool, Arg("only show what it would take")] = False,
    retry: Annotated[bool, Arg("also failed and parked sessions")] = False,
    background: Annotated[bool, Arg("leave the mining to the server")] = False,
    pause: Annotated[bool, Arg("stop mining until --resume")] = False,
    resume: bool = False,
) -> MineReport:
    """Mine the sessions that have settled, or the transcripts named."""
    if pause and resume:
        raise UsageError("give either --pause or --resume")
    if pause or resume:
        return _say_report(terminal, mining_services.report() if dry_run else mining_services.set_paused(pause))

    def approve(cost: Estimate) -> bool:
        terminal.say(_estimate_line(cost))
        return yes or not cost.calls or terminal.confirm("Mine them?")

    request = MineRequest(
        transcripts, history=history, again=again, retry=retry, background=background, dry_run=dry_run
    )
    report = mining_services.mine(request, approve=approve, progress=terminal.progress)
    if report.dry_run and report.estimate:
        terminal.say(_estimate_line(report.estimate))
        return report
    if background and (keys := mining_services.keys_for_server()):
        status, _ = launch.require_server().request("POST", "/keys", json.dumps({"keys": keys}).encode(), 60)
        if status != 204:
            terminal.fail(f"The server did not take this terminal's keys (status {status}). Run `memem mine` instead.")
    return _say_report(terminal, report)


def _estimate_line(cost: Estimate) -> str:
    if not cost.sessions:
        return "To mine: nothing."
    if choice.backend_for():
        places = [f"  {project}: {'; '.join(routes)}" for project, routes in cost.destinations.items()]
        return "\n".join([f"To mine: {cost}. Each project's text goes through:", *places])
    return f"To mine by rules: {cost.sessions:,} session{pluralize(cost.sessions)}."


def _say_report(terminal: Terminal, report: MineReport) -> MineReport:
    terminal.say(
        f"Sessions mined: {report.sessions:,} · new memories: {report.created:,} · model calls: {report.model_calls:,}"
        f" · waiting: {report.waiting:,} · failed: {report.failed:,}"
    )
    if report.miner.fix or report.waiting:
        terminal.say(f"{report.miner.detail} {report.miner.fix}".strip())
    if report.history > report.again:
        terminal.say(f"Earlier sessions: {report.history:,}. `memem mine --history` mines them.")
    if report.again:
        terminal.say(f"Mined sessions with newly read text: {report.again:,}. `memem mine --again` mines that.")
    return report


@command("forget")
def forget(
    terminal: Terminal,
    session: Annotated[str, Arg("its id, or the first eight characters")] = "",
    *,
    project: str = "",
) -> dict[str, int]:
    """Erase the stored dialogue of a session or a project, and never read it again. Memories stay."""
    if bool(session) == bool(project):
        raise UsageError("give either a session or --project")
    worker.read_what_is_new(wait=True)  # an unread session's project is not known yet
    if project:
        count = erasing.forget_project(project)
    else:
        found = erasing.find_session(session)
        count = erasing.forget_sessions([found])
    terminal.say(f"Sessions forgotten: {count:,}. The agent's own transcript files are untouched.")
    return {"sessions": count}


@command("exclude")
def exclude(
    terminal: Terminal,
    project: Annotated[str, Arg("its name; with no argument, list what is excluded")] = "",
    *,
    folder: Annotated[Sequence[str], Arg("in quotes, such as '~/clients/*'", metavar="GLOB")] = (),
    off: Annotated[bool, Arg("lift the exclusion")] = False,
) -> excluding.Excluded:
    """Keep a project or folders out of memem for good: not read, mined or searched, and sent to no model."""
    is_path = project.startswith(("/", "~", "./", "../")) or project in (".", "..") or "*" in project
    if is_path and folder:
        raise UsageError("put the glob in quotes, or the shell expands it")
    if off and not (project or folder):
        raise UsageError("--off needs a project or --folder")
    if is_path:
        project, folder = "", [project]
    if project or folder:
        terminal.say(*excluding.change(project, folder, off=off))
    now = excluding.current()
    lines = [*(f"project  {name}" for name in now.projects), *(f"folder   {entry}" for entry in now.folders)]
    lines += [f"not understood, so nothing is mined: {entry} ({why})" for entry, why in now.not_understood.items()]
    terminal.say(*lines or ["Nothing is excluded."])
    return now


def own_scope(project: str) -> str | None:
    """As `_scope`, but with no name given it is the project of the folder that the command runs in, if any."""
    return None if project == "all" else _scope(project or known_project(Path.cwd()))


def _scope(project: str) -> str | None:
    """Return the project's present name, or None for every project."""
    return projects.canonical(project) if project else None


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")

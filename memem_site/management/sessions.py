"""The commands that search memories and conversations, that mine or forget sessions, and that report on them."""

import json
import shutil
from datetime import date
from pathlib import Path
from typing import Annotated

from django.template.defaultfilters import pluralize
from django.utils import timezone
from rich.text import Text
from typer import Argument, BadParameter, Option

from hooks.client import launch
from memem_site.management.terminal import DryRun, Limit, Yes, indented, terminal
from memem_site.operations import erasing, excluding, reporting
from memories import projects
from memories.errors import MememError, NotFoundError
from memories.exchange.syncing import catch_up
from memories.projects.scope import known_project
from memories.search import semantic
from mining import health, worker
from mining import services as mining_services
from mining.lessons import habits
from mining.lessons.chunks import Estimate
from mining.llm import gateway, routing
from mining.services import MineReport, MineRequest
from recall import briefing, deliveries
from recall import services as recall_services
from recall.models import Delivery
from recall.services import FoundMemories, RecentSessions
from recall.transcripts import DAY_FORMS, Opened, parse_day, search_transcripts

AnyProject = Annotated[str, Option(help="Default: every project")]
OwnProject = Annotated[str, Option(help="A name, or all; default: the project of this folder")]
Day = Annotated[date | None, Option(help=DAY_FORMS, metavar="DATE", parser=parse_day)]


def recall(
    query: str,
    project: AnyProject = "",
    limit: Limit = 10,
    explain: Annotated[bool, Option("--explain", help="Show each signal, and what a hook would do")] = False,
) -> FoundMemories:
    """Search the memories."""
    catch_up()
    semantic.start(embed=200)
    found = recall_services.search_memories(query, _scope(project), limit=limit, explain=explain, asker=terminal.asker)
    if not found.results:
        terminal.say("No memory matches.")
    elif not any(result.fits for result in found.results):
        terminal.say("No memory fits that. These come nearest:")
    for result in found.results:
        day = result.updated if result.dated else "undated"
        terminal.say(f"{result.id:.8}  {result.score:.2f}  {result.title}  ({result.project}, {day})")
        terminal.say(indented(f"{result.content} {result.warning}".rstrip()))
        if why := result.explain:
            verdict = "injected" if why.injected else f"not injected: {why.objection}"
            terminal.say(f"    score: {_numbers(why.parts)}", f"    gate: {_numbers(why.signals)}")
            terminal.say(f"    confidence {why.confidence:.2f}, {verdict}")
        terminal.say("")
    if found.search == "keyword":
        terminal.say(f"Search is by keyword: {semantic.describe().reason}.")
    return found


def _numbers(signals: dict[str, float]) -> str:
    return " · ".join(f"{name} {value:.2f}" for name, value in signals.items())


def brief(query: str, project: OwnProject = "") -> briefing.Briefing:
    """Show the briefing that a session's first prompt would get."""
    catch_up()
    semantic.start(embed=200)
    asker = terminal.asker
    given = recall_services.brief(query, _own(project), asked_in=str(Path.cwd()), session=asker.session, asker=asker)
    terminal.say(given.text or "No memory bears on that, so memem would stay silent.")
    return given


def why(session: Annotated[str, Argument(help="Its id, or the start of it; default: the latest")] = "") -> object:
    """Show what a session was given, and for what cause."""
    session = deliveries.find_session(session)
    for project in set(Delivery.objects.filter(session=session).values_list("project", flat=True)):
        if not terminal.asker.may_read(project, session):
            raise NotFoundError(f"Session {session[:8]} ran on another route. Name this one, or ask in a terminal.")
    log = deliveries.given_to(session) if session else []
    terminal.say(f"Session {session}" if log else "Nothing has been given.")
    for given in log:
        to = f", to subagent {given.subagent[:8]}" if given.subagent else ""
        heading = f"{timezone.localtime(given.time):%Y-%m-%d %H:%M}  {given.occasion}{to}: {given.cause}"
        notes = [f"{note.id[:8]}  {note.how:<9}  {note.title or '(no longer there)'}" for note in given.notes]
        terminal.say("", heading.removesuffix(": "), indented("\n".join(notes) or given.text))
    return {"session": session, "given": log}


def recent(project: AnyProject = "", since: Day = None, limit: Limit = 20) -> RecentSessions:
    """Show what was done in recent sessions, and where each stopped."""
    worker.read_what_is_new()
    found = recall_services.recent_sessions(_scope(project), since=since, limit=limit, asker=terminal.asker)
    for each in found.sessions:
        heading = f"{timezone.localtime(each.ended):%Y-%m-%d %H:%M}  {each.project}  {each.title}"
        terminal.say(f"{heading}  (session {each.session[:8]})", indented(each.text), "\n")
    if found.more:
        terminal.say("There are more; raise --limit to see them.")
    elif not found.sessions:
        terminal.say("No session fits.")
    return found


def transcripts(
    query: Annotated[str | None, Argument()] = None,
    open: Annotated[int, Option(help="The number that a hit shows", metavar="TURN", min=0, max=2**62)] = 0,
    project: Annotated[str, Option(help="A name, or all; default: all, or for an agent its own")] = "",
    since: Day = None,
    until: Day = None,
    limit: Limit = 5,
    around: Limit = 5,
) -> Opened | dict[str, object]:
    """Search earlier conversations, or open a hit with the turns around it."""
    if bool(open) == (query is not None):
        raise BadParameter("give either a query or --open")
    if query is None:
        opened = recall_services.open_turn(open, around, terminal.asker)
        terminal.say(f"{opened.project}  {opened.title}  (session {opened.session:.8})")
        for said in opened.turns:
            heading = f"{timezone.localtime(said.time):%Y-%m-%d %H:%M}  {said.speaker}  turn {said.turn}"
            terminal.say("", heading, indented(said.text))
        return opened
    worker.read_what_is_new()
    scope = _own(project) if terminal.audience.is_agent else _scope(project)
    passages = search_transcripts(query, scope, limit=limit, since=since, until=until, is_shown=terminal.asker.is_shown)
    for passage in passages:
        heading = f"{passage.date}  {passage.project}  session {passage.session:.8}  turn {passage.turn}"
        terminal.say(heading, indented(passage.text), "\n")
    if not passages:
        terminal.say("No conversation matches.")
    return {"results": passages}


def mine(
    transcripts: Annotated[list[Path], Argument()] = [],  # noqa: B006  typer makes a new list
    history: Annotated[bool, Option("--history", help="Also sessions from before installation")] = False,
    again: Annotated[bool, Option("--again", help="Also what an older memem missed in mined sessions")] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    retry: Annotated[bool, Option("--retry", help="Also failed and parked sessions")] = False,
    background: Annotated[bool, Option("--background", help="Leave the mining to the server")] = False,
    pause: Annotated[bool, Option("--pause", help="Stop mining until --resume")] = False,
    resume: Annotated[bool, Option("--resume")] = False,
) -> MineReport:
    """Mine the sessions that have settled, or the transcripts named."""
    if pause and resume:
        raise BadParameter("give either --pause or --resume")
    if pause or resume:
        return _say_mined(mining_services.report() if dry_run else mining_services.set_paused(pause))

    def approve(cost: Estimate) -> bool:
        _say_estimate(cost)
        return yes or not cost.calls or terminal.confirm("Mine them?")

    request = MineRequest(
        transcripts, history=history, again=again, retry=retry, background=background, dry_run=dry_run
    )
    report = mining_services.mine(request, approve=approve, progress=terminal.progress)
    if report.dry_run and report.estimate:
        _say_estimate(report.estimate)
        return report
    if background and (keys := mining_services.keys_for_server()):
        status, _ = launch.require_server().request("POST", "/keys", json.dumps({"keys": keys}).encode(), 60)
        if status != 204:
            terminal.fail(f"The server did not take this terminal's keys (status {status}). Run `memem mine` instead.")
    return _say_mined(report)


def _say_estimate(cost: Estimate) -> None:
    if not cost.sessions:
        terminal.say("To mine: nothing.")
    elif gateway.backend_for():
        places = [f"  {project}: {'; '.join(routes)}" for project, routes in cost.destinations.items()]
        terminal.say(f"To mine: {cost}. Each project's text goes through:", *places)
    else:
        terminal.say(f"To mine by rules: {cost.sessions:,} session{pluralize(cost.sessions)}.")


def _say_mined(report: MineReport) -> MineReport:
    terminal.say(
        f"Sessions mined: {report.sessions:,} · new memories: {report.created:,} · model calls: {report.model_calls:,}"
        f" · waiting: {report.waiting:,} · failed: {report.failed:,}",
        f"{report.miner.detail} {report.miner.fix}".strip(),
    )
    if report.history > report.again:
        terminal.say(f"Earlier sessions: {report.history:,}. `memem mine --history` mines them.")
    if report.again:
        terminal.say(f"Mined sessions with newly read text: {report.again:,}. `memem mine --again` mines that.")
    return report


def forget(
    session: Annotated[str, Argument(help="Its id, or the first eight characters")] = "", project: str = ""
) -> object:
    """Erase the stored dialogue of a session or a project, and never read it again. Memories stay."""
    if bool(session) == bool(project):
        raise BadParameter("give either a session or --project")
    worker.read_what_is_new(wait=True)  # an unread session's project is not known yet
    count = erasing.forget_project(project) if project else erasing.forget_sessions([erasing.find_session(session)])
    terminal.say(f"Sessions forgotten: {count:,}. The agent's own transcript files are untouched.")
    return {"sessions": count}


def exclude(
    name: Annotated[str, Argument(metavar="[PROJECT]", help="With no argument, list what is excluded")] = "",
    folder: Annotated[list[str], Option(help="In quotes, such as '~/clients/*'", metavar="GLOB")] = [],  # noqa: B006
    off: Annotated[bool, Option("--off", help="Lift the exclusion")] = False,
) -> excluding.Excluded:
    """Keep a project or folders out of memem for good: not read, mined or searched, and sent to no model."""
    if name.startswith(("/", "~", "./", "../")) or name in (".", "..") or "*" in name:
        if folder:
            raise BadParameter("put the glob in quotes, or the shell expands it")
        name, folder = "", [name]
    if name or folder:
        terminal.say(*excluding.change(name, folder, off=off))
    elif off:
        raise BadParameter("--off needs a project or --folder")
    now = excluding.current()
    lines = [*map("project  {}".format, now.projects), *map("folder   {}".format, now.folders)]
    lines += [f"not understood, so nothing is mined: {entry} ({why})" for entry, why in now.not_understood.items()]
    terminal.say(*lines or ["Nothing is excluded."])
    return now


def report(
    project: OwnProject = "",
    since: Day = None,
    limit: Annotated[int, Option(help="Rows in each list; default: 5, or 100 with --json", min=0)] = 0,
    open: Annotated[str, Option(help="List the sessions behind a row", metavar="KEY")] = "",
    learn: Annotated[bool, Option("--learn", help="Make notes of the top five that have none")] = False,
    yes: Yes = False,
) -> reporting.Report | dict[str, object]:
    """Show what you keep asking for, what keeps failing, how rules fare, and what memem cost."""
    catch_up()
    worker.read_what_is_new(wait=True)
    if learn:
        return _learn(_own(project), yes=yes)
    if open:
        occasions = reporting.sessions_behind(open, _own(project), since, asker=terminal.asker)
        _say_cut("\n".join(map(str, occasions)) or "No session.")
        return {"sessions": occasions}
    most = limit or (reporting.MOST if terminal.as_json else 5)
    found = reporting.report(_own(project), since, most=most, asker=terminal.asker)
    _say_cut(str(found))
    return found


def _say_cut(text: str) -> None:
    """Print each line cut to the terminal's width, in which a Chinese character takes two columns."""
    for line in map(Text, terminal.audience.screened(text).splitlines()):
        line.truncate(max(shutil.get_terminal_size().columns, 80), overflow="ellipsis")
        terminal.say(line.plain)


def _learn(project: str | None, *, yes: bool) -> dict[str, object]:
    if not project:
        raise BadParameter("--learn needs --project, or a project's folder")
    health.require_readable_files()
    route = routing.of_project(project)
    question = f"Send examples from {project}'s sessions through {gateway.destination(route)}?"
    if gateway.backend_for(route) and not (yes or terminal.confirm(question)):
        raise MememError("Nothing was sent.")
    with worker.in_foreground():
        notes = habits.learn(project)
    lines = [f"{note.short_id}  {note.title}" for note in notes]
    terminal.say(f"Learned: {len(notes)}." + (" `memem undo` takes that back." if notes else ""), *lines)
    return {"learned": [{"id": note.id, "title": note.title} for note in notes]}


def _scope(project: str) -> str | None:
    """Return the project's present name, or None for every project."""
    return None if project in ("", "all") else projects.canonical(project)


def _own(project: str) -> str | None:
    """As `_scope`, but with no name given it is the project of the folder that the command runs in, if any."""
    return _scope(project or known_project(Path.cwd()))

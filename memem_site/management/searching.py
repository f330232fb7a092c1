"""The commands that search memories and conversations, and show what sessions were given."""

from datetime import date
from pathlib import Path
from typing import Annotated

from django.utils import timezone
from typer import Argument, BadParameter, Option

from memem_site.management.terminal import Limit, indented, terminal
from memories import projects
from memories.errors import NotFoundError
from memories.exchange.syncing import catch_up
from memories.projects.folders import known_project
from memories.search import semantic
from mining import worker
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
    given = recall_services.brief(
        query, own_scope(project), asked_in=str(Path.cwd()), session=asker.session, asker=asker
    )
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
    scope = own_scope(project) if terminal.audience.is_agent else _scope(project)
    passages = search_transcripts(query, scope, limit=limit, since=since, until=until, is_shown=terminal.asker.is_shown)
    for passage in passages:
        heading = f"{passage.date}  {passage.project}  session {passage.session:.8}  turn {passage.turn}"
        terminal.say(heading, indented(passage.text), "\n")
    if not passages:
        terminal.say("No conversation matches.")
    return {"results": passages}


def _scope(project: str) -> str | None:
    """Return the project's present name, or None for every project."""
    return None if project in ("", "all") else projects.canonical(project)


def own_scope(project: str) -> str | None:
    """As `_scope`, but with no name given it is the project of the folder that the command runs in, if any."""
    return _scope(project or known_project(Path.cwd()))

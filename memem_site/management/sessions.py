"""The commands that search memories and conversations, and that mine or forget sessions."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Annotated

from django.db.models import Max, QuerySet
from django.template.defaultfilters import pluralize
from django.utils import timezone

from memem_site import erasing
from memem_site.management.parsing import Arg, Count, UsageError, command, positive
from memem_site.management.terminal import Terminal
from memories import projects
from memories.command import catch_up
from memories.models import Event
from memories.search import semantic
from memories.storage import audit, vault
from mining import control, health, profiles, tasks
from mining.control import Hold
from mining.conversations import discovery, lifecycle
from mining.jobs import planner, worker
from mining.jobs.planner import Job, Task
from mining.lessons.estimate import Estimate, estimate
from mining.llm import choice, outages
from mining.models import Message, ModelCall, Purpose, Session, State
from recall import api, briefing, conversations_api, days, deliveries
from recall.transcripts import Opened, open_hit, search_transcripts

SearchedProject = Annotated[str, Arg("this project and general; default: every project")]
FirstDay = Annotated[date | None, Arg(days.FORMS, metavar="DATE", parse=days.day_argument)]
LastDay = Annotated[date | None, Arg("the last day", metavar="DATE", parse=days.day_argument)]


@command("recall")
def recall(
    terminal: Terminal,
    query: str,
    *,
    project: SearchedProject = "",
    limit: Count = 10,
    explain: Annotated[bool, Arg("show each signal, and what a hook would do")] = False,
) -> api.RecallOut:
    """Search the memories."""
    catch_up()
    semantic.start(embed=200)
    found = api.RecallOut(
        **api.recall(api.RecallIn.model_construct(query=query, project=project, limit=limit, explain=explain))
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


def _explain(terminal: Terminal, explanation: api.ExplanationOut) -> None:
    for label, numbers in (("score", explanation.parts), ("gate", explanation.signals)):
        terminal.say(f"    {label}: " + " · ".join(f"{name} {value:.2f}" for name, value in numbers.items()))
    verdict = "injected" if explanation.injected else f"not injected: {explanation.objection}"
    terminal.say(f"    confidence {explanation.confidence:.2f}, {verdict}")


@command("brief")
def brief(terminal: Terminal, query: str, *, project: SearchedProject = "") -> briefing.Briefing:
    """Show the briefing that a session's first prompt would get."""
    catch_up()
    semantic.start(embed=200)
    given = briefing.Briefing(
        **api.brief(api.BriefingIn.model_construct(query=query, project=project, asked_in=str(Path.cwd())))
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
def recent(terminal: Terminal, *, project: str = "", since: FirstDay = None, limit: Count = 20) -> object:
    """Show what was done in recent sessions, and where each stopped."""
    worker.read_what_is_new()
    found = conversations_api.RecentOut(
        **conversations_api.recent(
            conversations_api.RecentIn.model_construct(project=project, since=since, limit=limit)
        )
    )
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
    project: str = "",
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
    scope = projects.canonical(project) if project else None
    passages = search_transcripts(query, scope, limit=limit, since=since, until=until)
    for passage in passages:
        heading = f"{passage.date}  {passage.project}  session {passage.session:.8}  turn {passage.turn}"
        terminal.say(heading, _indented(passage.text), "\n")
    if not passages:
        terminal.say("No conversation matches.")
    return {"results": passages}


def _open_turn(terminal: Terminal, turn: int, around: int) -> Opened:
    opened = open_hit(turn, around)
    terminal.say(f"{opened.project}  {opened.title}  (session {opened.session:.8})")
    for said in opened.turns:
        heading = f"{timezone.localtime(said.time):%Y-%m-%d %H:%M}  {said.speaker}  turn {said.turn}"
        terminal.say("", heading, _indented(said.text))
    return opened


@dataclass(frozen=True)
class MiningRun:
    """What one `memem mine` did."""

    sessions: int = 0
    created: int = 0
    model_calls: int = 0


@dataclass(frozen=True, kw_only=True)
class MiningReport(MiningRun):
    """What one `memem mine` did, and what is left."""

    waiting: int
    failed: int
    history: int  # sessions from before installation
    again: int  # mined sessions with text that an older memem did not read
    miner: health.MinerHealth
    estimate: Estimate | None = None
    dry_run: bool = False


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
) -> MiningReport:
    """Mine the sessions that have settled, or the transcripts named."""
    if pause or resume:
        _pause_or_resume(pause=pause, resume=resume, dry_run=dry_run)
        return _say_report(terminal, _report(MiningRun()))
    vault.require()
    catch_up()
    scope = _read_sessions(terminal, transcripts)
    earlier = scope.none()  # those that are mined only because the user asks
    if history or transcripts:
        earlier = scope.filter(state=State.HISTORY)
    elif again:
        earlier = _with_missed_text(scope)
    cost = estimate(scope.filter(state__in=lifecycle.OPEN) | earlier)
    needs_consent = history or again
    if dry_run or needs_consent:
        terminal.say(_estimate_line(cost))
    if dry_run:
        return replace(_report(MiningRun(sessions=cost.sessions)), estimate=cost, dry_run=True)
    if needs_consent and cost.calls and not (yes or terminal.confirm("Mine them?")):
        return _say_report(terminal, _report(MiningRun()))
    earlier_ids = list(earlier.values_list("id", flat=True))
    with worker.in_foreground():
        try:
            named = _request(scope, earlier, is_named=bool(transcripts), retry=retry)
            run = MiningRun() if background else _mine_now(terminal, scope, named)
        except KeyboardInterrupt:  # or the server would go on spending
            lifecycle.withdraw(earlier_ids)
            raise
    return _say_report(terminal, replace(_report(run), estimate=cost if needs_consent else None))


def _pause_or_resume(*, pause: bool, resume: bool, dry_run: bool) -> None:
    if pause and resume:
        raise UsageError("give either --pause or --resume")
    if dry_run:
        return
    if resume:
        profiles.go_on_without_plugin()
    control.set_paused(pause)


def _read_sessions(terminal: Terminal, transcripts: Sequence[Path]) -> QuerySet[Session]:
    """Read the named transcripts, or all. It skips the work lock, so an estimate does not wait for a running miner."""
    scope = Session.objects.all()
    if transcripts:
        scope = scope.filter(id__in=[discovery.notice(path).id for path in transcripts])
    else:
        discovery.scan()
    discovery.reconsider_excluded()
    total = scope.filter(unread=True).count()
    with terminal.progress("Reading sessions") as progress:
        while job := planner.next_reading(scope):
            tasks.read(*job.arguments)
            progress(total - scope.filter(unread=True).count(), total)
    return scope


def _with_missed_text(scope: QuerySet[Session]) -> QuerySet[Session]:
    return scope.filter(state=State.HISTORY, id__in=Message.objects.filter(on_request=True).values("session"))


def _estimate_line(cost: Estimate) -> str:
    if not cost.sessions:
        return "To mine: nothing."
    if choice.backend_for():
        return f"To mine: {cost}."
    return f"To mine by rules: {cost.sessions:,} session{pluralize(cost.sessions)}."


def _request(scope: QuerySet[Session], earlier: QuerySet[Session], *, is_named: bool, retry: bool) -> list[str] | None:
    """Put the sessions in line for mining. Returns the ids of the transcripts named, if any were."""
    outages.end_all()  # the user is here, and may have mended the cause
    control.end_wait(Hold.VAULT)
    if retry:
        for purpose in Purpose.values:
            control.end_wait(purpose)
        lifecycle.request(scope.filter(state__in=[State.FAILED, State.PARKED]))
    if not is_named:
        lifecycle.request(earlier)
        return None
    for session in lifecycle.request(scope):
        lifecycle.update(session, wanted=True)
    return list(scope.values_list("id", flat=True))


def _mine_now(terminal: Terminal, scope: QuerySet[Session], named: list[str] | None) -> MiningRun:
    last_event = Event.objects.aggregate(last=Max("pk", default=0))["last"]
    last_call = ModelCall.objects.aggregate(last=Max("pk", default=0))["last"]
    total = scope.filter(state__in=lifecycle.OPEN).count()
    mined: set[str] = set()
    with terminal.progress("Mining") as progress:

        def count(job: Job) -> None:
            if job.task in (Task.MINE, Task.MINE_BY_RULES):
                mined.update(job.arguments)
            progress(len(mined), total)

        worker.work(named, count)
    done = Session.objects.filter(id__in=mined)
    if choice.backend_for():
        done = done.filter(state=State.COMPLETE)
    return MiningRun(
        sessions=done.count(),
        created=Event.objects.filter(pk__gt=last_event, op="save", actor=audit.MINER).count(),
        model_calls=ModelCall.objects.filter(pk__gt=last_call).exclude(purpose=Purpose.BRIEFING).count(),
    )


def _report(run: MiningRun) -> MiningReport:
    states = health.session_counts()
    return MiningReport(
        run.sessions,
        run.created,
        run.model_calls,
        waiting=states[State.WAITING],
        failed=states[State.FAILED] + states[State.PARKED],
        history=states[State.HISTORY],
        again=_with_missed_text(Session.objects.all()).count(),
        miner=health.miner_health(),
    )


def _say_report(terminal: Terminal, report: MiningReport) -> MiningReport:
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


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")

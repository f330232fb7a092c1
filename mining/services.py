"""What `memem mine` does: estimating, mining on request, pausing and resuming."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from django.conf import settings
from django.db.models import Max, Q, QuerySet
from pydantic import BaseModel, Field

from memories.exchange.syncing import catch_up
from memories.models import Event
from memories.vault import audit, vault_files
from mining import control, health, planner, profiles, tasks, worker
from mining.control import Hold
from mining.health import MinerHealth
from mining.lessons.chunks import Estimate, estimate
from mining.llm import gateway, routing
from mining.models import Message, ModelCall, Purpose, Session, State
from mining.planner import JobKind
from mining.sessions import discovery, lifecycle

# Takes a label, and yields a function that is told how much is done of how much.
ProgressBar = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]


@dataclass(frozen=True)
class MineRequest:
    transcripts: Sequence[Path] = ()  # only these, settled or not
    history: bool = False  # also the sessions from before installation
    again: bool = False  # also what an older memem missed in mined sessions
    retry: bool = False  # also failed and parked sessions
    background: bool = False  # leave the mining to the server
    dry_run: bool = False


class MineReport(BaseModel):
    """What a run did, and what is left. Its JSON has `estimate` and `dry_run` only where they apply."""

    sessions: int = 0
    created: int = 0
    model_calls: int = 0
    waiting: int
    failed: int
    history: int
    again: int
    miner: MinerHealth
    estimate: Estimate | None = Field(default=None, exclude_if=lambda value: value is None)
    dry_run: bool = Field(default=False, exclude_if=lambda value: not value)


def mine(request: MineRequest, *, approve: Callable[[Estimate], bool], progress: ProgressBar) -> MineReport:
    """Read what is new and mine what is due. `approve` is asked before earlier sessions are paid for."""
    health.require_readable_files()
    vault_files.require()
    catch_up()
    scope = _read(request.transcripts, progress)
    earlier = _with_missed_text(scope) if request.again else scope.none()  # mined only because the user asks
    if request.history or request.transcripts:
        earlier = scope.filter(state=State.HISTORY)
    due = planner.of_mined_agents(scope.filter(state__in=lifecycle.OPEN) | earlier)
    cost = replace(estimate(due), destinations=_destinations(due))
    if request.dry_run:
        return report().model_copy(update={"sessions": cost.sessions, "estimate": cost, "dry_run": True})
    needs_approval = request.history or request.again
    if needs_approval and not approve(cost):
        return report()
    earlier_ids = list(earlier.values_list("id", flat=True))
    with worker.in_foreground():
        if request.retry or request.background:  # the server has no route of its own for them
            routing.pin(due, renew_keys=request.retry)
        try:
            named = _queue(scope, earlier, request)
            outcome = report() if request.background else _work(scope, named, progress)
        except KeyboardInterrupt:  # or the server would go on spending
            lifecycle.withdraw(earlier_ids)
            raise
    if needs_approval:
        outcome.estimate = cost
    return outcome


def keys_for_server() -> list[str]:
    """Return the keys that waiting sessions need, and that this command has in its environment."""
    needed: set[str] = set()
    for route in {routing.of_session(each) for each in Session.objects.filter(state__in=lifecycle.OPEN)}:
        if route and (keys := route.keys()):
            needed.update(keys.values())
    return [] if settings.MEMEM.model_url else list(needed.intersection(os.environ.values()))


def set_paused(paused: bool) -> MineReport:
    if not paused:
        profiles.go_on_without_plugin()
    control.set_paused(paused)
    return report()


def report() -> MineReport:
    """Return what is left to mine, and how the miner is doing."""
    states = health.session_counts()
    return MineReport(
        waiting=states[State.WAITING],
        failed=states[State.FAILED] + states[State.PARKED],
        history=states[State.HISTORY],
        again=_with_missed_text(Session.objects.all()).count(),
        miner=health.miner_health(),
    )


def _read(transcripts: Sequence[Path], progress: ProgressBar) -> QuerySet[Session]:
    """Store the new dialogue of these transcripts, or of all, and return their sessions."""
    scope = Session.objects.all()
    if transcripts:
        scope = scope.filter(id__in=[discovery.notice(path).id for path in transcripts])
    else:
        discovery.scan()
    discovery.reconsider_excluded()
    unread = scope.filter(unread=True)
    total = unread.count()
    with progress("Reading sessions") as advance:  # it does not wait for a miner that is at work
        while ids := planner.next_to_read(scope):
            tasks.read(*ids)
            advance(total - unread.count(), total)
    return scope


def _destinations(sessions: QuerySet[Session]) -> dict[str, list[str]]:
    """Return where each project's text will go."""
    routes = {(each.project_id, routing.of_session(each)) for each in sessions.exclude(project="")}
    found: dict[str, list[str]] = {}
    for project, destination in sorted({(project, gateway.destination(route)) for project, route in routes}):
        found.setdefault(project, []).append(destination)
    return found


def _with_missed_text(scope: QuerySet[Session]) -> QuerySet[Session]:
    return scope.filter(state=State.HISTORY, id__in=Message.objects.filter(on_request=True).values("session"))


def _queue(scope: QuerySet[Session], earlier: QuerySet[Session], request: MineRequest) -> list[str] | None:
    """Make the sessions due. Returns the ids of the transcripts named, if any were."""
    # The user is here, and may have mended the cause of a wait.
    mended = (Hold.OUTAGE, Hold.VAULT, *(Purpose.values if request.retry else []))
    for name in control.switches().waits:
        if name.startswith(mended):
            control.end_wait(name)
    if request.retry:
        lifecycle.request(scope.filter(state__in=[State.FAILED, State.PARKED]))
    if not request.transcripts:
        lifecycle.request(earlier)
        return None
    for session in lifecycle.request(scope):
        lifecycle.update(session, wanted=True)
    return list(scope.values_list("id", flat=True))


def _work(scope: QuerySet[Session], named: list[str] | None, progress: ProgressBar) -> MineReport:
    last_event = Event.objects.aggregate(last=Max("pk"))["last"] or 0
    last_call = ModelCall.objects.aggregate(last=Max("pk"))["last"] or 0
    total = scope.filter(state__in=lifecycle.OPEN).count()
    touched: set[str] = set()
    with progress("Mining") as advance:
        while job := worker.run_next(asked=True, only=named):
            if job.kind in (JobKind.MINE, JobKind.MINE_BY_RULES):
                touched.update(job.arguments)
            advance(len(touched), total)
    # A session of which nothing could be read is a problem, and not mined.
    mined = Session.objects.filter(id__in=touched).filter(Q(problem="") | Q(last_turn_at__isnull=False))
    if gateway.backend_for():  # the rules alone complete no session
        mined = mined.filter(state=State.COMPLETE)
    outcome = report()
    outcome.sessions = mined.count()
    outcome.created = Event.objects.filter(pk__gt=last_event, op="save", actor=audit.MINER).count()
    outcome.model_calls = ModelCall.objects.filter(pk__gt=last_call).exclude(purpose=Purpose.BRIEFING).count()
    return outcome

"""The django-q2 tasks. Every job is done by `mine_next`, whoever runs that: the server, a command or a qcluster."""

import logging

import filelock
from django.utils import timezone
from django_q.brokers import get_broker
from django_q.models import Schedule
from django_q.tasks import async_task, queue_size

from memories.errors import DamagedStateError, MememError
from memories.exchange.syncing import catch_up
from memories.system import deferred, state
from memories.system.processes import last_line
from mining import control, health, planner, profiles
from mining.control import Hold
from mining.lessons import enrichment, miner
from mining.llm import gateway, ledger, routing
from mining.models import Purpose, Session
from mining.planner import Job, JobKind
from mining.sessions import discovery, ingest, lifecycle
from mining.trials import arming

logger = logging.getLogger(__name__)


def mine_next(*, asked: bool = False, only: list[str] | None = None) -> Job | None:
    """Do the next job and return it. Return None if none is due, or another process is at work.

    `asked` and `only` are the planner's. With `asked`, the caller holds the work lock already.
    """
    if not asked and not may_start():
        return None
    try:
        held = state.lock("work").acquire(timeout=0.5)  # a look at the lock holds it for an instant
    except filelock.Timeout:
        return None
    with held:
        job = planner.next_job(asked=asked, only=only)
        if job:
            _do(job)
        return job


# For a stock `qcluster`


def schedule() -> None:
    """Have a qcluster look for work every minute, and drop what an earlier version left in its queue."""
    fields = {"name": "Find work", "schedule_type": Schedule.MINUTES, "minutes": 1, "next_run": timezone.now()}
    Schedule.objects.update_or_create(func="mining.tasks.find_work", defaults=fields)
    get_broker().purge_queue()


def find_work() -> None:
    """The scheduled task: look at the vault and the transcripts, and begin to mine."""
    catch_up()
    look_for_sessions()
    keep_mining()


def keep_mining() -> None:
    """Do one job, and queue the next. Each job is a task of its own, so that each has the whole timeout."""
    if mine_next() and not queue_size():
        async_task("mining.tasks.keep_mining")


# The steps


def look_for_sessions() -> None:
    """Notice new and changed transcripts, unless it is not known which may be read."""
    if not health.unreadable_files():
        profiles.notice_plugins()
        discovery.scan()
        discovery.reconsider_excluded()


def may_start() -> bool:
    """Return whether work that nobody waits for may start now. A user's command goes first."""
    return not (state.is_held("work") or state.is_held("foreground") or control.is_waiting(Hold.WORKER))


def read(*ids: str) -> None:
    """Store the new dialogue of these sessions."""
    for session in Session.objects.filter(id__in=ids, unread=True).order_by("modified"):
        try:
            ingest.read_session(session)
        except DamagedStateError:  # not this session's fault
            raise
        except Exception as error:  # the edge of a task: one bad file must not stop the rest
            logger.exception("Session %s cannot be read", session.short_id)
            problem = f"it cannot be read ({type(error).__name__}; see miner.log)"
            lifecycle.update(session, unread=False, problem=problem)


def mine(*ids: str) -> None:
    """Have the model read these sessions' next pieces, in this order."""
    sessions = sorted(Session.objects.filter(id__in=ids, state__in=lifecycle.OPEN), key=lambda each: ids.index(each.id))
    is_early, calls = planner.is_early(ids), ledger.calls_today().total
    miner.mine_pieces(sessions)
    if ledger.calls_today().total > calls:
        control.count_piece(early=is_early)
    for session in sessions:
        obstacle = gateway.obstacle(Purpose.EXTRACT, routing.of_session(session))
        if obstacle and obstacle.is_outage:
            lifecycle.retry_after_outage(session)


def chore(purpose: str) -> None:
    enrichment.do(purpose)


def try_new_rules() -> None:
    """Give new rules their trial. Sessions that are unread would count as no history, so they are read first."""
    try:
        if rules := arming.untried():
            look_for_sessions()
            for id in list(planner.watched().filter(unread=True).order_by("modified").values_list("id", flat=True)):
                read(id)
            arming.settle(rules)
    except DamagedStateError:
        raise
    except Exception:  # the edge of a task: the rules stay watched, and mining goes on
        logger.exception("The new rules could not be tried on past sessions")


def _do(job: Job) -> None:
    """A step records its own failures. One that escapes would only recur, so it holds all work back."""
    try:
        match job.kind:
            case JobKind.READ:
                read(*job.arguments)
            case JobKind.MINE:
                mine(*job.arguments)
            case JobKind.MINE_BY_RULES:
                miner.mine_by_rules(Session.objects.get(id=job.arguments[0]))
            case JobKind.CHORE:
                chore(*job.arguments)
        if job.kind != JobKind.READ:
            try_new_rules()
        deferred.run()
    except Exception as error:  # the edge of a task
        logger.exception("The %s task failed", job.kind)
        message = last_line(f"{type(error).__name__}: {error}")
        control.start_wait(Hold.WORKER, 60, message=message, doubling=True)
        raise MememError(f"The {job.kind} task failed: {message}") from error
    control.end_wait(Hold.WORKER)

"""The django-q2 tasks. Each takes ids, reloads its rows, and is safe to run twice."""

import logging
from collections.abc import Callable

from memories.command import catch_up
from memories.system import deferred
from mining.conversations import ingest, lifecycle
from mining.jobs import cluster, worker
from mining.jobs.planner import Job, Task
from mining.lessons import enrichment, miner
from mining.llm import gateway
from mining.models import Purpose, Session

logger = logging.getLogger(__name__)


def find_work(with_chores: bool = True) -> None:
    """The schedule's task. The server takes the same look by itself, so that no worker starts for nothing."""

    def look() -> None:
        catch_up()
        worker.find_work(with_chores=with_chores)

    cluster.unless_stopping(look)


def if_due(task: str, *arguments: str) -> None:
    """A job from the queue."""
    job = Job(Task(task), arguments)

    def work() -> None:
        _TASKS[job.task](*arguments)
        deferred.run()

    cluster.unless_stopping(lambda: worker.run_if_due(job, work))


def read(*ids: str) -> None:
    for session in Session.objects.filter(id__in=ids, unread=True).order_by("modified"):
        try:
            ingest.read_session(session)
        except Exception as error:  # the edge of a task: one bad file must not stop the rest
            logger.exception("Session %s cannot be read", session.short_id)
            lifecycle.update(
                session, unread=False, problem=f"it cannot be read ({type(error).__name__}; see miner.log)"
            )


def mine(id: str) -> None:
    if session := Session.objects.filter(id=id, state__in=lifecycle.OPEN).first():
        miner.mine_piece(session)
        obstacle = gateway.obstacle(Purpose.EXTRACT, session.profile)
        if obstacle and obstacle.is_outage:
            lifecycle.excuse(session)


def mine_by_rules(id: str) -> None:
    if session := Session.objects.filter(id=id, state__in=lifecycle.OPEN).first():
        miner.mine_by_rules(session)


def chore(purpose: str) -> None:
    enrichment.do(purpose)


_TASKS: dict[Task, Callable[..., None]] = {
    Task.READ: read,
    Task.MINE: mine,
    Task.MINE_BY_RULES: mine_by_rules,
    Task.CHORE: chore,
}

"""Finding the jobs and working through them. One process mines at a time, and a user's command goes first."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import filelock
from django.db.models import QuerySet

from memories.errors import MememError
from memories.system import state
from memories.system.processes import last_line
from mining import control, profiles
from mining.control import Hold
from mining.conversations import discovery
from mining.jobs import planner, queue
from mining.jobs.planner import Job
from mining.models import Session

logger = logging.getLogger(__name__)

SHIFT_SECONDS = 600  # a background worker then ends, which lets the server spot one that is stuck


# In the background: the server's worker, or a qcluster


def find_work(*, with_chores: bool) -> bool:
    """Look at the transcripts, and queue what is due. Returns whether anything is."""
    profiles.notice_plugins()
    discovery.scan()
    discovery.reconsider_excluded()
    jobs = planner.due_jobs(with_chores=with_chores)
    if jobs and may_start() and queue.is_empty():
        queue.add(jobs, with_chores=with_chores)
    return bool(jobs)


def may_start() -> bool:
    """Whether this process could do a job now."""
    is_another_at_work = state.is_held("work") and not state.lock("work").is_locked
    return not (is_another_at_work or state.is_held("foreground") or control.is_waiting(Hold.WORKER))


def run_if_due(job: Job, work: Callable[[], None]) -> None:
    """A job that finds another process at work is dropped. The next look finds it again, if it is still due."""
    if not may_start():
        return
    try:
        lock = state.lock("work").acquire(timeout=0.5)  # a look at the lock holds it for an instant
    except filelock.Timeout:
        return
    with lock:
        try:
            if planner.is_due(job):
                work()
        except Exception as error:  # the edge of a task; django-q2 keeps its trace
            _hold_back(job, f"{type(error).__name__}: {error}")
            raise
        control.end_wait(Hold.WORKER)


def work_in_background(*, with_chores: bool) -> None:
    """Drain the queue."""
    os.nice(10)  # hooks come first
    end = time.monotonic() + SHIFT_SECONDS
    with state.lock("work"):
        if queue.is_empty():
            find_work(with_chores=with_chores)
        while time.monotonic() < end and may_start() and not queue.is_empty():
            queue.run_next()


# In the foreground: a command that the user waits for


@contextmanager
def in_foreground() -> Iterator[None]:
    with state.lock("foreground"), state.lock("work"):
        yield


def read(scope: QuerySet[Session], after_each: Callable[[], None] = lambda: None) -> None:
    """Store the new dialogue of these sessions, settled or not."""
    while job := planner.next_reading(scope):
        _run(job)
        after_each()


def read_what_is_new(*, wait: bool = False) -> None:
    """For a command that needs the dialogue. If a worker is busy, it reads before it mines anyway."""
    discovery.scan()
    if Session.objects.filter(unread=True).exists() and (wait or not state.is_held("work")):
        with in_foreground():
            read(Session.objects.all())


def work(only: Sequence[str] | None = None, after_each: Callable[[Job], None] = lambda job: None) -> None:
    while job := planner.next_job(only=only):
        _run(job)
        after_each(job)


def _run(job: Job) -> None:
    if error := queue.run(job.task, *job.arguments):
        _hold_back(job, error)
        raise MememError(f"The {job.task} task failed: {last_line(error)}")
    control.end_wait(Hold.WORKER)


def _hold_back(job: Job, error: str) -> None:
    """A task records its own failures. One that escapes would only recur."""
    logger.error("The %s task failed: %s", job.task, error, exc_info=sys.exception())
    control.start_wait(Hold.WORKER, 60, message=last_line(error), doubling=True)

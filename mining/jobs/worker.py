"""Working through the jobs. One process mines at a time, and a user's command goes before the server's worker."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from django.db.models import QuerySet

from memories.errors import MememError
from memories.system import state
from memories.system.processes import last_line
from mining import control
from mining.conversations import discovery
from mining.jobs import planner, queue
from mining.jobs.planner import Job
from mining.models import Session

logger = logging.getLogger(__name__)

SHIFT_SECONDS = 600  # a background worker then ends, which lets the server spot one that is stuck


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


def work_in_background(*, with_chores: bool) -> None:
    os.nice(10)  # hooks come first
    end = time.monotonic() + SHIFT_SECONDS
    with state.lock("work"):
        while time.monotonic() < end and not state.is_held("foreground"):
            if not (job := planner.next_job(with_chores=with_chores)):
                return
            _run(job)


def _run(job: Job) -> None:
    """A task records its own failures. One that escapes would only recur, so it ends the run."""
    if error := queue.run(job.task, *job.arguments):
        logger.error("The %s task failed: %s", job.task, error)
        control.start_wait("worker", 60, message=last_line(error), doubling=True)
        raise MememError(f"The {job.task} task failed: {last_line(error)}")
    control.end_wait("worker")

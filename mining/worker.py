"""Running the miner's jobs: for a command that waits, or in a process that lives only while there is work."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django_q.tasks import async_task, result

from memories.models import Revision
from memories.system import processes, state
from mining import control, planner, tasks
from mining.control import Hold
from mining.environment import memem_command
from mining.llm.route import keys_for_worker, take_over_keys
from mining.models import Session
from mining.planner import Job
from mining.sessions import discovery

_SHIFT_SECONDS = 600  # a background worker then ends, which lets the server spot one that is stuck
_JOBS_BETWEEN_LOOKS = 10  # a new session waits for no more than these
_QUIET_SECONDS = 5  # chores wait for a burst of saves to end, so that one call covers them all


def run_next(*, asked: bool = False, only: list[str] | None = None) -> Job | None:
    """Run the task `mine_next` in this process. Call it from the main thread, where the task's timeout can strike."""
    job: Job | None = result(async_task("mining.tasks.mine_next", asked=asked, only=only, sync=True))
    return job


# In the foreground: a command that the user waits for


@contextmanager
def in_foreground() -> Iterator[None]:
    """Make the background worker stop after its job in hand, and wait for that."""
    with state.lock("foreground"), state.lock("work"):
        yield


def work() -> None:
    """Do every job that is due."""
    with in_foreground():
        while run_next(asked=True):
            pass


def read_what_is_new(*, wait: bool = False) -> None:
    """Store all new dialogue, for a command that needs it. Without `wait`, that is left to a worker that is busy."""
    discovery.scan()
    if wait or not state.is_held("work"):
        while ids := planner.next_to_read(Session.objects.all()):
            tasks.read(*ids)


# In the background


def work_in_background() -> None:
    """Do the jobs that are due, for one shift."""
    take_over_keys()
    os.nice(10)  # hooks come first
    end = time.monotonic() + _SHIFT_SECONDS
    done = 0
    while time.monotonic() < end and run_next():
        done += 1
        if done % _JOBS_BETWEEN_LOOKS == 0:
            tasks.look_for_sessions()


class Supervisor:
    """The server's side of mining: it looks for work, and runs a worker process while there is some."""

    def __init__(self, stopping: threading.Event) -> None:
        self.has_work = True
        self._stopping = stopping
        self._look_due = 0.0
        self._woken = self._revision = -1
        self._changed_at: float | None = None  # None once the vault has been quiet

    def step(self) -> None:
        now = time.monotonic()
        if (revision := Revision.current()) != self._revision:
            self._revision, self._changed_at = revision, now
        elif self._changed_at is not None and now - self._changed_at > _QUIET_SECONDS:
            self._changed_at, self._look_due = None, now
        if now < self._look_due and control.last_wake() == self._woken:
            return
        self._woken = control.last_wake()
        self._look_due = now + min(30, max(1, settings.MEMEM.miner_settle_seconds / 2))
        tasks.look_for_sessions()
        job = planner.next_job(with_chores=self._changed_at is None)
        self.has_work = bool(job) or planner.watched().filter(unread=True).exists()
        if job and tasks.may_start():
            self._run_worker()
            self._look_due = 0

    def _run_worker(self) -> None:
        command = memem_command(sys.executable, "work")
        deadline = time.monotonic() + _SHIFT_SECONDS + settings.TASK_TIMEOUT_SECONDS + 60
        quiet = subprocess.DEVNULL
        options = {"cwd": state.path(""), "env": os.environ | keys_for_worker()}
        with processes.tethered(command, stdin=quiet, stdout=quiet, stderr=quiet, **options) as child:
            while child.poll() is None and time.monotonic() < deadline:
                if self._stopping.wait(0.1):
                    return
        if child.returncode and not control.is_waiting(Hold.WORKER):
            message = f"The worker ended with status {child.returncode}."
            # One that was killed says nothing about the next; a session that keeps killing it gets parked.
            control.start_wait(Hold.WORKER, 2, message=message, doubling=child.returncode > 0)

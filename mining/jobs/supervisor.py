"""The server's side of mining: it looks for work, and runs a worker process only while the queue holds some."""

import subprocess
import sys
import threading
import time

from django.conf import settings

from memories.models import Revision
from memories.system import processes, state
from mining import control
from mining.control import Hold
from mining.environment import memem_command
from mining.jobs import planner, queue, worker

_QUIET_SECONDS = 5  # chores wait for a burst of saves to end, so that one call covers them all


class Supervisor:
    def __init__(self, stopping: threading.Event) -> None:
        self.has_work = True
        self._stopping = stopping
        self._scan_due = 0.0
        self._woken = self._revision = -1
        self._changed_at: float | None = None

    def step(self) -> None:
        now = time.monotonic()
        if (revision := Revision.current()) != self._revision:
            self._revision, self._changed_at = revision, now
        elif self._changed_at is not None and now - self._changed_at > _QUIET_SECONDS:
            self._changed_at, self._scan_due = None, now
        if now < self._scan_due and control.last_wake() == self._woken:
            return
        self._woken = control.last_wake()
        self._scan_due = now + min(30, max(1, settings.MEMEM.miner_settle_seconds / 2))
        is_any_due = worker.find_work(with_chores=self._changed_at is None)
        self.has_work = is_any_due or planner.watched().filter(unread=True).exists()
        if worker.may_start() and not queue.is_empty():
            self._run_worker()
            self._scan_due = 0

    def _run_worker(self) -> None:
        command = memem_command(sys.executable, "work")
        deadline = time.monotonic() + worker.SHIFT_SECONDS + settings.TASK_TIMEOUT_SECONDS + 60
        quiet = subprocess.DEVNULL
        with processes.tethered(command, stdin=quiet, stdout=quiet, stderr=quiet, cwd=state.path("")) as child:
            while child.poll() is None and time.monotonic() < deadline:
                if self._stopping.wait(0.1):
                    return
        if child.returncode and not control.is_waiting(Hold.WORKER):
            message = f"The worker ended with status {child.returncode}."
            # One that was killed says nothing about the next; a session that keeps killing it gets parked.
            control.start_wait(Hold.WORKER, 2, message=message, doubling=child.returncode > 0)

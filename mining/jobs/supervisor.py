"""The server's side of mining: it looks for work, and runs a worker process only while there is some."""

import subprocess
import sys
import threading
import time

from django.conf import settings

from memories.models import Revision
from memories.system import processes, state
from mining import control
from mining.conversations import discovery
from mining.environment import memem_command
from mining.jobs import planner, worker
from mining.models import Session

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
        discovery.scan()
        discovery.reconsider_excluded()
        with_chores = self._changed_at is None
        job = planner.next_job(with_chores=with_chores)
        self.has_work = bool(job) or Session.objects.filter(unread=True).exists()
        if job and not (control.is_waiting("worker") or state.is_held("work") or state.is_held("foreground")):
            self._run_worker(with_chores)
            self._scan_due = 0

    def _run_worker(self, with_chores: bool) -> None:
        command = memem_command(sys.executable, "work", *["--chores"] * with_chores)
        deadline = time.monotonic() + worker.SHIFT_SECONDS + settings.TASK_TIMEOUT_SECONDS + 60
        quiet = subprocess.DEVNULL
        with processes.tethered(command, stdin=quiet, stdout=quiet, stderr=quiet, cwd=state.path("")) as child:
            while child.poll() is None and time.monotonic() < deadline:
                if self._stopping.wait(0.1):
                    return
        if child.returncode and not control.is_waiting("worker"):
            message = f"The worker ended with status {child.returncode}."
            # One that was killed says nothing about the next; a session that keeps killing it gets parked.
            control.start_wait("worker", 2, message=message, doubling=child.returncode > 0)

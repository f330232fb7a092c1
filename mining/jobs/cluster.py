"""What makes django-q2's own `qcluster` stop when it is asked.

Left alone, it waits for the model call in hand and for the tasks that it has fetched ahead. And a SIGTERM to its
whole group, as systemd and `timeout` send it, kills the sentinel and leaves the main process waiting for ever.
"""

import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from django.db import connections
from django_q.brokers.orm import ORM
from django_q.conf import Conf
from django_q.signing import SignedPackage

from mining import profiles
from mining.jobs import queue


class _BrokenOff(BaseException):
    """Not an Exception, which would count as the session's failure."""


@dataclass
class _Process:
    is_stopping: bool = False
    is_at_work: bool = False


_this = _Process()


class Broker(ORM):  # type: ignore[misc]  # django-q2 has no types
    def set_stat(self, key: str, value: str, timeout: int) -> None:
        """The sentinel reports its state here: before it forks the others, at every cycle, and while it stops."""
        stat = SignedPackage.loads(value)
        parent = multiprocessing.parent_process()
        if stat.status == Conf.STARTING:
            _start()
        elif stat.status == Conf.STOPPING:
            _signal(stat.workers, signal.SIGTERM)
        elif parent and not parent.is_alive():  # it was killed, and nothing else can stop the rest
            _signal([*stat.workers, stat.pusher, stat.monitor, stat.sentinel], signal.SIGKILL)


def unless_stopping(work: Callable[[], None]) -> None:
    """Do a task's work, which the cluster's stop breaks off. What is left undone is found again at the next start."""
    with suppress(_BrokenOff):
        try:
            _this.is_at_work = True
            if not _this.is_stopping:
                work()
        finally:
            _this.is_at_work = False


def _start() -> None:
    signal.signal(signal.SIGTERM, _on_sigterm)  # the processes that it forks inherit this
    connections.close_all()  # SQLite's must not cross a fork
    profiles.go_on_without_plugin()
    queue.schedule()  # or it would first step through every minute since its last run


def _on_sigterm(*_: object) -> None:
    is_first = not _this.is_stopping
    _this.is_stopping = True
    if is_first and _this.is_at_work:
        raise _BrokenOff


def _signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)

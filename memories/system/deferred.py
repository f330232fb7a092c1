"""Writes that a reply must not wait for. The server runs them in a thread, a command before it exits."""

import threading
from collections import deque
from collections.abc import Callable

_jobs: deque[Callable[[], object]] = deque(maxlen=10_000)
waiting = threading.Event()


def submit(job: Callable[[], object]) -> None:
    _jobs.append(job)
    waiting.set()


def run() -> None:
    waiting.clear()
    while _jobs:
        try:
            job = _jobs.popleft()
        except IndexError:  # another thread took the last one
            return
        job()

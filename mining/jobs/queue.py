"""Running one task through django-q2 in this process.

django-q2 keeps the queue, the timeout and the results. Its `qcluster` would add five resident processes, and one
of them dying while idle wedges the rest, so its three stages are called in turn instead.
"""

import queue
import threading
from dataclasses import dataclass, field
from typing import Any

from django_q.brokers import get_broker
from django_q.monitor import monitor
from django_q.pusher import pusher
from django_q.tasks import async_task
from django_q.worker import worker


@dataclass
class _Timer:
    """The worker's report to a sentinel. The real one is shared memory, which starts a helper process."""

    value: float = -1
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def get_lock(self) -> threading.Lock:
        return self._lock


def run(task: str, *arguments: str) -> str:
    """Returns the task's error, or an empty string. Call it from the main thread, holding the work lock."""
    broker = get_broker()
    broker.purge_queue()  # left by a process that died; the rows that it was about are still due
    async_task(f"mining.tasks.{task}", *arguments, broker=broker)
    once = threading.Event()
    once.set()
    tasks: queue.Queue[Any] = queue.Queue()
    results: queue.Queue[Any] = queue.Queue()
    pusher(tasks, once, broker)
    tasks.put("STOP")
    worker(tasks, results, _Timer())
    errors = [str(each["result"]) for each in results.queue if not each["success"]]
    results.put("STOP")
    monitor(results, broker)
    return "".join(errors)

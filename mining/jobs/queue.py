"""django-q2's queue and schedule, and working through that queue in this process.

A `qcluster` does the same with five resident processes. The worker calls its three stages in turn instead.
"""

import queue
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.utils import timezone
from django_q.brokers import Broker, get_broker
from django_q.models import Schedule
from django_q.monitor import monitor
from django_q.pusher import pusher
from django_q.tasks import async_task
from django_q.worker import worker

from mining.jobs.planner import Job

_FIND_WORK = "mining.tasks.find_work"
_FOREGROUND = "foreground"  # a queue of its own, which no cluster takes from


@dataclass
class _Timer:
    """The worker's report to a sentinel. The real one is shared memory, which starts a helper process."""

    value: float = -1
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def get_lock(self) -> threading.Lock:
        return self._lock


def schedule() -> None:
    """Have work looked for every minute, from now."""
    fields = {"name": "Find work", "schedule_type": Schedule.MINUTES, "minutes": 1, "next_run": timezone.now()}
    Schedule.objects.update_or_create(func=_FIND_WORK, defaults=fields)


def add(jobs: Iterable[Job], *, with_chores: bool) -> None:
    """Queue a round of jobs, and behind them the look for the next round."""
    for job in jobs:
        async_task("mining.tasks.if_due", job.task.value, *job.arguments, group=job.task.value)
    async_task(_FIND_WORK, with_chores=with_chores)


def is_empty() -> bool:
    return not get_broker().queue_size()


def run_next() -> None:
    """Call it from the main thread, where a task's timeout can strike."""
    _run_first(get_broker())


def run(task: str, *arguments: str) -> str:
    """Run a task ahead of the queue, and return its error or an empty string. Call it holding the work lock."""
    broker = get_broker(_FOREGROUND)
    broker.purge_queue()  # left by a command that died; the rows that it was about are still due
    async_task(f"mining.tasks.{task}", *arguments, broker=broker)
    return _run_first(broker)


def _run_first(broker: Broker) -> str:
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

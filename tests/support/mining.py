"""Running `memem mine` in the test's own process."""

import json

from mining import planner, tasks, worker
from tests.support.commands import run_json

DECISION = "We queue order emails in Postgres because Redis lost jobs"
NOTHING = json.dumps({"structured_output": {"memories": []}})


def mine(*arguments):
    return run_json("mine", *arguments)


def work_unasked():
    """Do what the server and its worker would."""
    tasks.look_for_sessions()
    while worker.run_next():
        pass


def is_work_due():
    tasks.look_for_sessions()
    return bool(planner.next_job())


def sessions(home, count):
    """Each is in a project of its own, so that each takes a call."""
    folders = [home.path / f"shop{number or ''}" for number in range(count)]
    return [home.transcript(f"{DECISION}, take {n}", "Understood.", cwd=folder) for n, folder in enumerate(folders)]


def exchanges(first, count, chars=1000):
    """Turns of a long conversation, each with words of its own."""
    words = " then the invoice job retries the failed order"
    return [f"Turn {first + n}:{words * (chars // len(words))}" for n in range(2 * count)]

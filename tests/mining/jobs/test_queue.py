"""django-q2: the schedule, the queue, and a stock qcluster."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from django_q.models import OrmQ, Schedule, Task
from django_q.scheduler import scheduler

from memories.models import Memory
from mining import control
from mining.jobs import queue, worker
from mining.lessons import miner
from mining.models import Session
from tests.support.mining import DECISION, mine, sessions
from tests.support.model import BROKEN, HANG, lesson
from tests.support.tools import FIXTURES, ROOT, eventually


def drain():
    while not queue.is_empty():
        queue.run_next()


def start_cluster(home):
    command = [sys.executable, ROOT / "manage.py", "qcluster"]
    home.servers.append(subprocess.Popen(command, env=home.env, cwd=home.path, start_new_session=True))
    return home.servers[-1]


def test_the_schedule_finds_the_work_and_its_tasks_do_it(home, model):
    sessions(home, 12)

    scheduler()
    drain()

    assert Session.objects.filter(state="complete").count() == len(model.inputs("extract")) == 12
    assert Task.objects.filter(group="mine", success=True).count() == 12
    assert not OrmQ.objects.exists() and Schedule.objects.count() == 1


def test_a_queued_job_that_is_no_longer_due_is_not_done(home, model):
    sessions(home, 1)
    worker.read_what_is_new()
    worker.find_work(with_chores=False)
    control.set_paused(True)
    drain()
    assert not model.messages

    control.set_paused(False)
    worker.find_work(with_chores=False)
    model.replies["extract"] = BROKEN
    mine()  # the session now rests before its next try
    drain()

    assert len(model.messages) == 1


def test_a_task_that_crashes_holds_the_rest_back_and_is_reported(home, model, monkeypatch):
    sessions(home, 3)
    monkeypatch.setattr(miner, "mine_piece", lambda session: 1 / 0)

    scheduler()
    drain()

    assert Task.objects.filter(success=False).count() == 1
    assert "ZeroDivisionError" in mine("--dry-run")["miner"]["detail"]


def test_a_stock_qcluster_mines_with_no_server_and_stops_in_the_middle_of_a_call(home, model):
    home.transcript("This zeppelin conversation gets no answer", "Yes.")
    home.transcript(DECISION, "Yes.")
    model.replies["extract"] = lambda data: HANG if "zeppelin" in str(data) else {"memories": [lesson(DECISION)]}
    cluster = start_cluster(home)
    eventually(lambda: len(model.inputs("extract")) == 2, 120)

    cluster.terminate()

    assert cluster.wait(30) == 0
    eventually(lambda: not home.processes())
    assert Memory.objects.get().content == DECISION
    assert sorted(Session.objects.values_list("state", "attempts")) == [("complete", 0), ("waiting", 0)]


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGTERM), (os.kill, signal.SIGKILL)])
def test_a_qcluster_leaves_nothing_behind(home, model, send, number):
    sessions(home, 1)
    model.replies["extract"] = HANG
    home.memem("shell", "-c", "from mining import tasks; tasks.find_work()")  # sooner than the schedule would
    cluster = start_cluster(home)
    eventually(lambda: model.messages, 120)

    send(cluster.pid, number)

    cluster.wait(30)
    eventually(lambda: not home.processes())


def test_with_a_qcluster_and_a_server_nothing_is_paid_for_twice(home, model):
    sessions(home, 25)
    start_cluster(home)
    home.serve()

    eventually(lambda: Session.objects.filter(state="complete").count() == 25, 120)

    assert len(model.inputs("extract")) == 25


def test_a_database_that_the_last_release_wrote_gets_the_schedule(bare_home):
    shutil.copytree(FIXTURES / "release-0.1" / "lived-in" / "state", bare_home.state)

    bare_home.memem("status")

    with closing(sqlite3.connect(bare_home.state / "memem.db")) as database:
        assert database.execute("SELECT func FROM django_q_schedule").fetchall() == [("mining.tasks.find_work",)]

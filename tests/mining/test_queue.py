"""django-q2: the schedule, the task that does every job, and a stock qcluster."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from django_q.models import OrmQ, Schedule, Task
from django_q.tasks import async_task

from memories.errors import MememError
from memories.models import Memory
from mining import control, tasks, worker
from mining.lessons import miner
from mining.models import Session
from tests.support.mining import DECISION, mine, sessions, work_unasked
from tests.support.model import lesson
from tests.support.tools import FIXTURES, ROOT, eventually


def start_cluster(home):
    command = [sys.executable, ROOT / "manage.py", "qcluster"]
    home.servers.append(subprocess.Popen(command, env=home.env, cwd=home.path, start_new_session=True))
    return home.servers[-1]


def test_each_job_is_one_task_of_django_q(home, model):
    sessions(home, 12)

    work_unasked()

    assert Session.objects.filter(state="complete").count() == len(model.inputs("extract")) == 12
    done = [each.result for each in Task.objects.filter(func="mining.tasks.mine_next", success=True)]
    assert [job.kind for job in done if job].count("mine") == 12
    assert not OrmQ.objects.exists() and Schedule.objects.count() == 1


def test_a_pause_holds_from_the_next_job_on(home, model):
    sessions(home, 2)
    worker.read_what_is_new()
    assert worker.run_next()

    control.set_paused(True)

    assert worker.run_next() is None and len(model.messages) == 1


def test_a_task_that_crashes_holds_the_rest_back_and_is_reported(home, model, monkeypatch):
    sessions(home, 3)
    monkeypatch.setattr(miner, "mine_pieces", lambda session: 1 / 0)

    with pytest.raises(MememError, match="The mine task failed: ZeroDivisionError"):
        work_unasked()

    assert worker.run_next() is None
    assert "ZeroDivisionError" in mine("--dry-run")["miner"]["detail"]


def test_a_stock_qcluster_mines_by_its_schedule_with_no_server_and_stops_when_asked(home, model):
    sessions(home, 3)
    model.replies["extract"] = {"memories": [lesson(DECISION)]}
    cluster = start_cluster(home)
    eventually(lambda: Session.objects.filter(state="complete").count() == 3, 120)

    cluster.terminate()

    assert cluster.wait(60) == 0
    eventually(lambda: not home.processes())
    assert [each.content for each in Memory.objects.all()] == [DECISION] * 3 and len(model.inputs("extract")) == 3


def test_with_a_qcluster_and_a_server_nothing_is_paid_for_twice(home, model):
    sessions(home, 25)
    async_task("mining.tasks.find_work")  # sooner than the schedule would
    start_cluster(home)
    home.serve()

    eventually(lambda: Session.objects.filter(state="complete").count() == 25, 120)

    assert len(model.inputs("extract")) == 25


def test_a_migration_drops_the_tasks_that_an_earlier_version_queued(home):
    async_task("mining.tasks.if_due", "mine", "some-session")

    tasks.schedule()

    assert not OrmQ.objects.exists()


def test_a_database_that_the_last_release_wrote_gets_the_schedule(bare_home):
    shutil.copytree(FIXTURES / "release-0.1" / "lived-in" / "state", bare_home.state)

    bare_home.memem("status")

    with closing(sqlite3.connect(bare_home.state / "memem.db")) as database:
        assert database.execute("SELECT func FROM django_q_schedule").fetchall() == [("mining.tasks.find_work",)]

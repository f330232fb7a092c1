import errno
import json
import os
import sys
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from memem_site.server import retention
from memories import services
from memories.errors import VaultUnavailableError
from memories.models import Event, Memory
from memories.system import backup
from memories.vault import audit
from mining import control
from mining.models import ModelCall, Session
from tests.support import faults
from tests.support.home import Home, context_of
from tests.support.mining import mine
from tests.support.model import lesson
from tests.support.tools import eventually

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it finds processes through /proc")
DECISION = "We queue order emails in Postgres because Redis lost jobs"
DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: os.truncate(file, 0),
    "truncated": lambda file: os.truncate(file, 50_000),
    "junk": lambda file: file.write_bytes(b"junk" * 50_000),
    "junk inside": lambda file: file.write_bytes(file.read_bytes()[:4096].ljust(file.stat().st_size, b"j")),
}


def test_saving_at_once_while_mining_and_editing(home, model):
    faults.save_at_once(home, model, processes=4, each=8)


@on_linux
def test_kill_9_at_random_moments(home, claude_api):
    assert len(faults.kill_at_random(home, claude_api, kills=6)) == 3


@on_linux
def test_many_hook_calls_while_mining(home, model):
    (memory, open_files), (later_memory, later_files) = faults.call_hooks(home, model, sessions=20, calls=1000)

    assert later_memory < memory + 15 and later_files < open_files + 10


@pytest.mark.parametrize(("damage", "has_backup"), [*((name, True) for name in DAMAGE), ("junk", False)])
def test_a_lost_database_comes_back_and_nothing_is_paid_for_twice(home, model, save, damage, has_backup):
    home.transcript("An early zeppelin conversation", "Yes.")
    home.json("mine")
    if has_backup:
        backup.make()
    model.extracts(lesson(DECISION))
    home.transcript(DECISION, "Yes.")
    home.json("mine")
    services.deprecate_memory(save("Forgotten.", cues=["x"]))
    connection.close()

    DAMAGE[damage](home.state / "memem.db")

    status = home.json("status")
    assert status["memories"] == {"active": 1, "deprecated": 1, "held": 0}
    assert ("daily backup" in status["problems"][0]["message"]) == has_backup
    assert (home.state / "memem.db.damaged").exists() == (damage != "deleted")
    assert home.json("mine", "--history", "--yes")["model_calls"] == 0
    assert ModelCall.objects.count() == has_backup


@pytest.mark.parametrize("damage", ["deleted", "junk"])
def test_a_running_server_survives_the_loss_of_its_database(home, damage):
    connection.close()
    home.serve()
    token = home.address["token"]
    home.api("/memories", {"content": DECISION})

    DAMAGE[damage](home.state / "memem.db")

    eventually(lambda: home.address.get("token") not in (None, token))
    assert home.api("/recall", {"query": "emails"})["results"] and home.api("/status")["problems"]


def test_an_unmounted_vault_keeps_recall_refuses_writes_and_is_picked_up_again(home, model, save):
    save("Invoices have no gaps.")
    model.extracts(lesson(DECISION))
    home.serve()
    home.vault.rename(home.path / "away")
    home.transcript(DECISION, "Yes.")

    eventually(lambda: home.api("/status")["sessions"]["waiting"])
    assert home.request("POST", "/api/v1/memories", {"content": "More."})[0] == 503
    assert home.api("/recall", {"query": "invoices"})["results"]
    assert "vault unavailable" in home.hook("SessionStart")["systemMessage"]

    (home.path / "away" / "memem" / "memories" / "new.md").write_text("Written meanwhile.")
    (home.path / "away").rename(home.vault)
    eventually(lambda: home.api("/status")["memories"]["active"] == 3)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_failed_write_names_the_cause_and_tears_nothing(home, save, monkeypatch, code):
    """benchmarks/faults.py does this on a real file system, which takes root."""
    memory = save("First.")

    def fail(descriptor):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(VaultUnavailableError, match=os.strerror(code)):
        services.edit_memory(memory, content="Second.")

    assert [file.read_text()[-7:] for file in home.notes.iterdir()] == ["First.\n"]
    assert Memory.objects.get().content == "First."


def test_a_full_disk_under_the_database_is_not_the_sessions_fault(home, model):
    file = home.transcript(DECISION, "Yes.")
    model.extracts(lesson(DECISION))

    def fail(execute, sql, *rest):
        if sql.startswith('INSERT INTO "memories_memory"'):
            raise OperationalError("database or disk is full")
        return execute(sql, *rest)

    with connection.execute_wrapper(fail):
        assert mine(file).items() >= {"waiting": 1, "failed": 0}.items()
    assert mine(file)["sessions"] == 1 and Memory.objects.get().content == DECISION


def test_times_from_before_the_clock_was_set_back_hold_nothing_up(home, model):
    future = timezone.now() + timedelta(days=30)
    file = home.transcript(DECISION, "Yes.")
    os.utime(file, (future.timestamp(), future.timestamp()))
    home.json("transcripts", "read it")
    Session.objects.update(state="failed", retry_at=future, modified=future)
    ModelCall.objects.bulk_create(ModelCall(purpose="extract", started=future) for _ in range(200))
    wait = {"since": future.timestamp(), "seconds": 1800, "kind": "limit", "message": ""}
    (home.state / "miner.json").write_text(json.dumps({"installed_at": 0, "waits": {control.Hold.OUTAGE: wait}}))

    home.serve()

    eventually(lambda: Session.objects.get().state == "complete")


@pytest.mark.parametrize("locale", [{"LANG": "C"}, {"LC_ALL": "POSIX", "PYTHONIOENCODING": "gbk"}])
def test_a_home_with_spaces_and_chinese_under_a_locale_that_is_not_utf8(tmp_path, locale):
    home = Home(tmp_path / "张 三")
    home.env |= locale
    try:
        home.json("mine", home.transcript("记住：数据库迁移必须先备份再部署。", cwd=home.path / "报表"))
        home.json("save", "提交信息一律用中文写", "--project", "报表")
        home.json("open", "--print")

        assert home.json("sync")["memories"]["active"] == 2
        assert (
            home.json("recall", "部署", "--project", "报表")["results"][0]["content"] == "数据库迁移必须先备份再部署。"
        )
        output = home.hook("UserPromptSubmit", prompt="提交信息用中文吗", cwd=str(home.path / "报表"))
        assert "一律用中文写" in context_of(output)
    finally:
        home.close()


def test_logs_and_the_audit_trail_are_bounded(home, save, monkeypatch):
    monkeypatch.setattr(audit, "MAX_EVENTS", 5)
    monkeypatch.setattr(audit, "MAX_LOG_BYTES", 500)
    for number in range(30):
        save(f"Note n{number}x")

    retention.trim()

    assert Event.objects.count() == 5
    assert sum(file.stat().st_size for file in home.state.glob("events.jsonl*")) < 1500

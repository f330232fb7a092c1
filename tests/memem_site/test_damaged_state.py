"""Damaged state files, a wrong config.toml, a lost database and a newer one: memem spends nothing, and says why."""

import json
import sqlite3
import time
from contextlib import closing

import pytest
from django.db import connection

from hooks import api, greeting
from hooks.client import install
from memem_site import database
from memem_site.operations import doctor, status
from memories.errors import MememError
from memories.models import Memory
from memories.notes.note import fingerprint
from memories.system import agents, backup
from memories.vault import erasures
from mining import control, profiles
from mining.llm import ledger
from mining.models import ModelCall, Session
from mining.sessions import messages, positions
from tests.support.commands import run_json
from tests.support.mining import DECISION, mine, sessions, work_unasked
from tests.support.model import USAGE_LIMIT
from tests.support.tools import eventually

WRONG_TYPES = {
    "miner.json": '{"installed_at": "yesterday", "paused": "yes", "waits": []}',
    "calls.json": '{"day": "2026-01-01", "total": "many"}',
    "profiles.json": '{"/somewhere": "yes"}',
    "agents.json": '{"codex": {"since": "now", "homes": 1}}',
    ".mined_sessions": '{"session_id": "a", "status": "complete", "position": "far"}\n',
    ".deleted": "shop 12345\n",
}
DAMAGE = {
    "truncated": lambda name, data: data[:-5],
    "zeroed": lambda name, data: bytes(len(data)),
    "wrongly typed": lambda name, data: WRONG_TYPES[name].encode(),
}


def session_start(home):
    """Return the hook's whole answer."""
    transcript = home.path / ".claude" / "projects" / "-shop" / "now.jsonl"
    event = home.event("SessionStart", source="startup", transcript_path=str(transcript))
    return api.reply("claude-code", json.dumps(event).encode()).decode()


def check(diagnosis, name):
    return next(each for each in diagnosis.checks if each.name == name)


@pytest.fixture
def lived_in(home, model, save):
    """Every state file exists, one session is mined, and one waits."""
    save("Invoices are numbered without gaps", pinned=True)
    save("A note that the user deletes")
    run_json("delete", Memory.objects.get(pinned=False).id, "--yes")
    profiles.register(str(home.transcript(DECISION, "Yes.")))
    agents.record("gemini", agents.Connection(time.time(), []))
    mine()
    home.transcript("A later conversation, about the zeppelin's engines", "Yes.")
    return home


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", WRONG_TYPES)
def test_a_damaged_file_stops_mining_until_doctor_mends_it_and_the_user_resumes(lived_in, model, name, damage):
    file, calls = lived_in.state / name, len(model.messages)
    damaged = DAMAGE[damage](name, file.read_bytes())
    file.write_bytes(damaged)

    database.prepare()
    work_unasked()
    with pytest.raises(MememError, match=f"{name} is damaged .*doctor --fix"):
        mine()
    answer = session_start(lived_in)
    assert f"miner stopped ({name} cannot be read" in answer and "Invoices are numbered" in answer
    assert name in status.report().miner.detail
    found = doctor.diagnose()
    assert found.verdict == "FAILING" and f"{name} is damaged" in check(found, "miner").detail
    assert file.read_bytes() == damaged

    mended = check(doctor.diagnose(fix=True), "miner")
    work_unasked()

    assert f"Mining is paused. {name} was damaged" in mended.detail and "--resume" in mended.fix
    assert (lived_in.state / f"{name}.damaged").read_bytes() == damaged
    assert len(model.messages) == calls == ledger.calls_today().total
    mine("--resume")
    assert mine("--history", "--yes")["sessions"] == 1 and len(model.inputs("extract")) == 2


@pytest.mark.parametrize("text", ["", "[]", '{"pasued": true}', '{"paused": 0}', '{"installed_at": NaN}'])
def test_a_pause_that_cannot_be_read_is_not_lifted(home, text):
    (home.state / "miner.json").write_text(text)

    assert control.is_paused() and ledger.reserve("briefing", "") is None
    assert (home.state / "miner.json").read_text() == text


def test_deleting_the_miners_file_lifts_no_pause(lived_in, model):
    calls = len(model.messages)
    mine("--pause")
    (lived_in.state / "miner.json").unlink()

    database.prepare()
    work_unasked()

    assert "miner.json is damaged (it was deleted)" in check(doctor.diagnose(), "miner").detail
    assert "Mining is paused" in check(doctor.diagnose(fix=True), "miner").detail
    assert control.is_paused() and len(model.messages) == calls


def test_with_the_exclusions_unknown_a_hook_gives_no_note_and_says_why(lived_in, model):
    file = lived_in.state / "projects.json"
    file.write_bytes(file.read_bytes()[:-5])

    work_unasked()
    answer = session_start(lived_in)

    assert "projects.json is damaged" in answer and "Invoices" not in answer
    assert "projects.json is damaged" in check(doctor.diagnose(), "projects").detail
    assert "projects.json is damaged" in status.report().miner.detail
    doctor.diagnose(fix=True)
    work_unasked()
    assert "Invoices are numbered" in session_start(lived_in) and len(model.inputs("extract")) == 1


def test_the_commands_name_a_damaged_file_without_a_traceback(home):
    (home.state / "miner.json").write_text(WRONG_TYPES["miner.json"])

    for command in ("mine", "status", "doctor"):
        done = home.memem(command)
        assert "miner.json is damaged (installed_at" in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_a_forgotten_session_stays_forgotten_when_its_line_is_lost(lived_in):
    session = Session.objects.get()
    messages.forget([session])
    file = lived_in.state / positions.FILE
    file.write_bytes(file.read_bytes()[:-20])

    doctor.diagnose(fix=True)

    assert positions.load()[session.id].status == "forgotten"


def test_a_deleted_note_stays_deleted_when_its_line_is_lost(lived_in):
    (lived_in.state / ".deleted").write_bytes(bytes(30))
    deleted = fingerprint("A note that the user deletes")
    with pytest.raises(MememError, match="is damaged"):
        erasures.was_deleted(deleted, "shop")

    doctor.diagnose(fix=True)

    assert erasures.was_deleted(deleted, "shop")


def test_losing_the_database_does_not_reset_the_days_cap(home, model):
    home.configure(MEMEM_DAILY_CALLS=2)
    sessions(home, 3)
    mine()
    connection.close()
    for file in home.state.glob("memem.db*"):
        file.unlink()

    database.prepare()
    report = mine()

    assert not ModelCall.objects.exists() and len(model.messages) == 2
    assert report["miner"]["state"] == "capped" and status.report().calls.today == 2


def test_a_count_of_calls_with_further_keys_still_holds(home):
    (home.state / "calls.json").write_text(f'{{"day": "{ledger.DailyCalls().day}", "total": 7, "briefings": 2}}')

    assert not ledger.FILE.damage() and ledger.calls_today().total == 7


def test_neither_a_refused_call_nor_an_earlier_days_counts(home, model):
    (home.state / "calls.json").write_text('{"day": "2020-01-01", "total": 200}')
    model.replies["extract"] = USAGE_LIMIT
    sessions(home, 1)

    mine()

    assert model.messages and ledger.calls_today().total == 0


@pytest.mark.parametrize("typo", ["daily_cals = 5", "daily_calls = five", 'daily_calls = "five"'])
def test_a_typo_in_the_settings_stops_every_call_and_the_banner_says_so(lived_in, model, typo):
    lived_in.configure(MEMEM_ASSEMBLY="model")
    (lived_in.state / "config.toml").write_text(typo)

    work_unasked()

    assert len(model.inputs("extract")) == 1 and ledger.reserve("briefing", "") is None
    assert "miner stopped (config.toml cannot be read; run `memem doctor`) · assembly local" in greeting.banner()


def test_stop_status_and_doctor_work_with_a_typo_in_the_settings_and_keep_to_the_vault(bare_home):
    home = bare_home
    home.state.mkdir()
    config = home.state / "config.toml"
    config.write_text('obsidian_vault = "~/notes"\n')
    home.memem("save", "Invoices are numbered without gaps")
    server = home.serve()
    config.write_text('obsidian_vault = "~/notes\n')

    assert home.json("stop") == {"stopped": True} and server.wait(30) == 0
    report = home.json("status")
    checked = home.memem("doctor", "--fix")
    refused = home.memem("save", "This must not go to the default vault")

    assert report["memories"]["active"] == 1 and "config.toml cannot be read" in report["miner"]["detail"]
    assert checked.returncode == 1 and "config.toml cannot be read" in checked.stdout
    assert refused.returncode == 1 and "config.toml cannot be read" in refused.stderr
    assert not home.vault.exists()
    eventually(lambda: "config.toml" in home.hook("SessionStart", source="startup").get("systemMessage", ""), 60)


@pytest.mark.parametrize(
    ("config", "variable", "wanted"),
    [
        ("", "", True),
        ("semantic = false", "", False),
        ("\ufeffMEMEM_SEMANTIC = 0\r\n", "", False),
        ('semantic = "off"', "", False),
        ("semantic = False", "", False),
        ("semantic = false", "1", True),
        ("semantic = true", "false", False),
    ],
)
def test_the_embedding_packages_are_installed_only_if_the_settings_want_them(
    home, monkeypatch, config, variable, wanted
):
    home.configure(MEMEM_SEMANTIC=variable, MEMEM_SKIP_SYNC=0, MEMEM_VENV=home.path / "venv")
    (home.state / "config.toml").write_text(config, "utf-8")
    home.add_program("uv", f'echo "$@" >> {home.path}/uv-calls; exit 1')

    install.add_semantic()

    assert (home.path / "uv-calls").exists() == wanted


def migrate_by_a_newer_memem(file):
    with closing(sqlite3.connect(file)) as opened, opened:
        opened.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('mining', '0099_later', '2030')")
        opened.execute("PRAGMA user_version = 99")


def contents(home):
    with closing(sqlite3.connect(home.state / "memem.db")) as opened:
        rows = [*opened.iterdump(), opened.execute("PRAGMA user_version").fetchone()]
    return rows, {file: file.read_bytes() for file in home.vault.rglob("*") if file.is_file()}


def test_an_older_memem_refuses_a_newer_database_and_changes_nothing(home, save):
    save("Invoices are numbered without gaps")
    migrate_by_a_newer_memem(database.file())
    before = contents(home)

    for command in (["save", "Another note"], ["doctor", "--fix"], ["serve", "--port", "0"]):
        done = home.memem(*command)
        assert done.returncode == 1 and done.stderr.count("\n") == 1 and "older than its database" in done.stderr
    eventually(lambda: "Update memem" in home.hook("SessionStart", source="startup").get("systemMessage", ""), 60)

    assert home.json("stop") == {"stopped": False}
    assert contents(home) == before


def test_a_running_server_ends_when_a_newer_memem_migrates_its_database(home):
    server = home.serve()

    migrate_by_a_newer_memem(database.file())
    connection.cursor().execute("PRAGMA wal_checkpoint(FULL)")  # as a migration ends

    assert server.wait(60) == 1 and "older than its database" in server.stdout.read()


def test_a_newer_backup_is_not_restored(home):
    backup.make()
    migrate_by_a_newer_memem(backup.file())
    connection.close()
    database.file().write_bytes(b"not a database" * 100)

    with pytest.raises(MememError, match="older than its database"):
        database.prepare()

    assert database.file().read_bytes().startswith(b"not a database")

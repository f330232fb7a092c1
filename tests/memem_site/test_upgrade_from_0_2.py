"""The promise to data: a home that release 0.2 was used in opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.home import context_of
from tests.support.tools import FIXTURES

RELEASED = FIXTURES / "release-0.2"
TABLES = (
    "memories_memory",
    "memories_event",
    "memories_usage",
    "memories_playbook",
    "mining_session",
    "mining_message",
    "mining_modelcall",
    "recall_delivery",
)


@pytest.fixture
def upgraded(bare_home):
    """The fixture was filled in /home/dev, so its state files are pointed at this home."""
    shutil.copytree(RELEASED / "state", bare_home.state)
    shutil.copytree(RELEASED / "vault", bare_home.vault)
    for file in bare_home.state.rglob("*.json"):
        file.write_text(file.read_text().replace("/home/dev", str(bare_home.path)))
    bare_home.repository("shop", "git@example.com:acme/shop.git")
    return bare_home


def row_counts(home):
    with closing(sqlite3.connect(home.state / "memem.db")) as database:
        return [database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in TABLES]


def note_files(vault):
    return {file.name: file.read_bytes() for file in (vault / "memem" / "memories").iterdir()}


def test_every_row_and_note_is_kept_and_found(upgraded):
    before = row_counts(upgraded)

    status = upgraded.json("status")

    assert row_counts(upgraded) == before and note_files(upgraded.vault) == note_files(RELEASED / "vault")
    assert status["projects"] == {"client": 1, "general": 1, "shop": 7, "web": 1} and status["problems"] == []
    assert status["memories"] == {"active": 10, "deprecated": 1, "held": 1}
    assert status["sessions"].items() >= {"complete": 5, "forgotten": 1, "waiting": 0}.items()
    assert "整数分" in upgraded.json("recall", "发票金额")["results"][0]["content"]
    assert upgraded.json("transcripts", "workspace links")["results"][0]["project"] == "web"
    assert "6380" in upgraded.memem("why", "visit-1").stdout


def test_a_home_that_never_had_the_miners_file_is_not_damaged(upgraded):
    (upgraded.state / "miner.json").unlink()

    assert "damaged" not in upgraded.memem("status").stdout
    assert json.loads((upgraded.state / "miner.json").read_text())["paused"] is False


def test_what_the_user_decided_still_holds(upgraded):
    client = upgraded.repository("elsewhere", "git@example.com:secretive/client.git")
    upgraded.memem("mine", upgraded.transcript("The merger is announced on Friday.", "Noted.", cwd=client))
    upgraded.memem("mine", upgraded.transcript("This stays off the record.", "Noted.", id="off-the-record"))

    status = upgraded.json("status")

    assert status["miner"]["state"] == "paused"
    assert [each["agent"] for each in status["agents"] if each["homes"]] == ["codex"]
    for unwanted in ("merger", "stays off the record", "zeppelin"):
        assert upgraded.files_holding(unwanted) == []


def test_pins_guards_and_renamed_projects_reach_the_next_session(upgraded):
    clone = upgraded.repository("elsewhere", "git@example.com:acme/storefront.git")
    upgraded.serve()

    start = upgraded.hook("SessionStart", source="startup")
    call = upgraded.hook("PreToolUse", tool_name="Bash", tool_input={"command": "npm install"})
    prompt = upgraded.hook("UserPromptSubmit", session_id="b", cwd=str(clone), prompt="what needs workspace links?")

    assert "不要用浮点数" in context_of(start)
    assert call["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert "built together" in context_of(prompt)


def test_a_rename_made_before_the_upgrade_can_be_undone(upgraded):
    upgraded.json("undo", "--yes")

    assert upgraded.json("status")["projects"] == {"client": 1, "general": 1, "shop": 7, "webshop": 1}
    assert upgraded.json("transcripts", "workspace links")["results"][0]["project"] == "webshop"


def test_the_files_that_became_rows_are_gone(upgraded):
    upgraded.json("status")

    left = {file.name for file in upgraded.state.iterdir()}

    assert not left & {"branches.json", "playbooks.json", "arrivals.json", "imported.json", "shared.json", "visits"}
    assert json.loads((upgraded.state / "miner.json").read_text())["paused"] is True

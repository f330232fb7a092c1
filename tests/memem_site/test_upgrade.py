"""The promise to data: a home that release 0.1 was used in opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.chat_server import ChatServer
from tests.support.home import context_of
from tests.support.model import lesson
from tests.support.tools import FIXTURES

LIVED_IN = FIXTURES / "release-0.1" / "lived-in"
TABLES = (
    "memories_memory",
    "memories_event",
    "mining_session",
    "mining_message",
    "mining_modelcall",
    "recall_delivery",
)


@pytest.fixture
def upgraded(bare_home):
    shutil.copytree(LIVED_IN / "state", bare_home.state)
    shutil.copytree(LIVED_IN / "vault", bare_home.vault)
    (bare_home.state / "vault.json").write_text(json.dumps({"path": str(bare_home.vault)}))
    return bare_home


def row_counts(home):
    with closing(sqlite3.connect(home.state / "memem.db")) as database:
        return [database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in TABLES]


def note_files(vault):
    return {file.name: file.read_bytes() for file in (vault / "memem" / "memories").iterdir()}


def test_every_row_and_note_is_kept_and_found(upgraded):
    before = row_counts(upgraded)

    status = upgraded.json("status")

    assert row_counts(upgraded) == before and note_files(upgraded.vault) == note_files(LIVED_IN / "vault")
    assert status["projects"] == {"client": 1, "shop": 3, "storefront": 1} and status["problems"] == []
    assert status["miner"]["state"] == "paused"
    assert status["sessions"].items() >= {"complete": 2, "forgotten": 1, "waiting": 0}.items()
    assert "Montag" in upgraded.json("recall", "Rechnungen")["results"][0]["content"]
    assert upgraded.json("transcripts", "workspace links")["results"][0]["project"] == "storefront"
    assert upgraded.json("transcripts", "zeppelin")["results"] == []


def test_a_renamed_project_is_still_known_by_its_remote(upgraded):
    clone = upgraded.repository("elsewhere", "git@example.com:acme/storefront.git")
    upgraded.serve()

    output = upgraded.hook("UserPromptSubmit", cwd=str(clone), prompt="is the storefront built with npm or pnpm?")

    assert "workspace links" in context_of(output)


def test_exclusions_deletions_and_positions_hold(upgraded):
    deleted = "Deploys are done from the laptop under the desk."
    shop = upgraded.repository("a", "git@example.com:acme/shop.git")
    client = upgraded.repository("b", "git@example.com:secretive/client.git")
    with ChatServer() as model:
        upgraded.add_model(model)
        upgraded.env["MEMEM_MINER_SETTLE_SECONDS"] = "0"
        model.extracts(lesson(deleted))
        upgraded.json("mine", "--resume")
        transcripts = [upgraded.transcript(deleted, "Yes.", cwd=shop)]
        transcripts.append(upgraded.transcript("The merger is announced on Friday.", "Noted.", cwd=client))

        upgraded.json("mine", *transcripts)
        upgraded.json("mine")

        assert len(model.inputs("extract")) == 1
        assert not any("merger" in each.text or "45 days" in each.text for each in model.messages)
    assert upgraded.json("status")["memories"] == {"active": 5, "deprecated": 0, "held": 0}

"""Whose sessions are read and mined, as agents are connected and disconnected."""

import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from hooks.agents import connecting
from memories.models import Memory
from mining.models import Message, Session, State
from tests.support.tools import FIXTURES

SAID = "we use tabs only in Makefiles"
FOLDERS = {"codex": "sessions", "gemini": "tmp"}
each_agent = pytest.mark.parametrize("agent", FOLDERS)


def add_sessions(home, agent, *, left_out=""):
    """The recorded sessions, as if they had run just now."""
    stamp = datetime.now(UTC).isoformat()[:19]

    def copy(source, target):
        if not (left_out and left_out in source):
            Path(target).write_text(re.sub(r"2026-12-25T\d\d:\d\d:\d\d", stamp, Path(source).read_text("utf-8")))

    folder = FOLDERS[agent]
    shutil.copytree(FIXTURES / agent / folder, home.path / f".{agent}" / folder, copy_function=copy, dirs_exist_ok=True)


def mine(home, *arguments):
    return home.json("mine", *arguments, MEMEM_MINER_SETTLE_SECONDS="0")


@each_agent
def test_nothing_is_read_before_connecting_and_earlier_sessions_wait_to_be_asked_for(home, agent):
    add_sessions(home, agent)
    mine(home, "--history", "--yes")
    assert not Session.objects.exists()

    connecting.connect(agent, "claude")
    assert mine(home)["sessions"] == 0
    assert set(Session.objects.values_list("agent", "state")) == {(agent, State.HISTORY)}

    assert mine(home, "--history", "--yes")["sessions"] == connecting.describe(agent).sessions
    assert home.json("transcripts", SAID)["results"]
    assert home.json("status")["problems"] == []


@each_agent
def test_nothing_more_is_read_after_disconnecting(home, agent):
    connecting.connect(agent, "claude")
    add_sessions(home, agent)
    mine(home, "--dry-run")
    Message.objects.all().delete()
    Session.objects.update(read_to=0, unread=True)

    connecting.disconnect(agent)
    mine(home)
    mine(home, "--history", "--yes")

    assert not home.json("transcripts", SAID)["results"]
    assert not Message.objects.exists()


def test_editing_a_codex_prompt_takes_back_its_turns_and_repeats_no_other(home):
    connecting.connect("codex")
    add_sessions(home, "codex", left_out="bbc_")
    mine(home)
    before, notes = set(Message.objects.values_list("text", flat=True)), Memory.objects.count()

    add_sessions(home, "codex")
    mine(home)

    after = list(Message.objects.values_list("text", flat=True))
    assert (before - set(after), set(after) - before) == (
        {"Deploy on Fridays.", "Fridays."},
        {"Deploy on Mondays.", "Mondays."},
    )
    assert after.count("Set up the build.") == 1
    assert Memory.objects.count() == notes


def test_a_changed_format_shows_in_status(home):
    connecting.connect("codex")
    add_sessions(home, "codex")
    file = next(home.path.glob(".codex/sessions/**/*11-19*"))
    file.write_text(file.read_text().replace("item_completed", "item_done"))

    mine(home)

    [problem] = home.json("status")["problems"]
    assert "item_done" in problem["message"]

"""What syncing, sharing, imports and playbooks keep in the database, through an upgrade and through its loss."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from memem_site import database
from memories.exchange import original, playbooks
from memories.models import ArrivalCursor, Event, ImportedPath, Playbook, Proposal, SharedFolder, Usage
from memories.vault import rescan
from tests.support.tools import FIXTURES

OLD_FILES = ("playbooks.json", "arrivals.json", "imported.json", "shared.json")
OLD_DRIVER = "python -m memories.sharing.merge_driver %O %A %B %P || git merge-file %A %O %B"
NOTE = '---\nid: "aaaa1111"\ntitle: "Port"\ntags: {}\n---\nIt is 5433.\n'


@pytest.fixture
def old_database(home):
    connection.close()
    shutil.copy(FIXTURES / "release-0.1" / "lived-in" / "state" / "memem.db", home.state)
    MigrationExecutor(connection).migrate([("memories", "0003_curation")])
    with connection.cursor() as cursor:
        cursor.execute("SELECT project FROM memories_playbook")
        return cursor.fetchone()[0]


def lose_database(home):
    connection.close()
    for file in home.state.glob("memem.db*"):
        file.unlink()
    database.prepare()


def arrive(home, id, text):
    home.note(id, text, id=id, project="shop", said_at="2026-01-01T00:00:00Z")


def test_the_state_files_become_rows(home, old_database):
    contents = [{old_database: "1:2:3"}, {"memory": 2, "event": 1}, {"/notes": True}, {"/code/shop": True}]
    for name, content in zip(OLD_FILES, contents, strict=True):
        (home.state / name).write_text(json.dumps(content))

    database.prepare()

    assert Playbook.objects.get(project=old_database).stamp == "1:2:3"
    assert ArrivalCursor.objects.values_list("memory_key", "event_id").get() == (2, 1)
    assert (ImportedPath.objects.get().path, SharedFolder.objects.get().path) == ("/notes", "/code/shop")
    assert not any((home.state / name).exists() for name in OLD_FILES)


@pytest.mark.parametrize("arrivals", ['{"memory": 9', '{"memory": "9", "event": 1}', '{"memory": 9, "event": 99999}'])
def test_a_damaged_or_stale_file_marks_no_note_as_seen(home, old_database, arrivals):
    (home.state / "arrivals.json").write_text(arrivals)
    (home.state / "playbooks.json").write_text("[1")

    database.prepare()

    assert not ArrivalCursor.objects.exists() and not Playbook.objects.exclude(stamp="").exists()


def test_a_lost_database_costs_no_text_of_the_users_in_a_playbook(home, save):
    save("We deploy on Tuesdays.")
    playbooks.file_for("shop").write_text(f"My line above.\n{playbooks.read('shop')}\nMy line below.\n")

    lose_database(home)
    save("Invoices are numbered per country.")

    page = playbooks.read("shop")
    assert all(page.count(text) == 1 for text in ("My line above.", "My line below.")) and "Invoices" in page


@pytest.mark.parametrize("pulled", ["before", "after"])
def test_another_machines_note_meets_ours_in_review_even_if_the_database_was_lost(home, save, pulled):
    ours = save("The shop's Redis listens on port 6379.")
    if pulled == "after":
        lose_database(home)
    arrive(home, "bbbb2222", "The shop's Redis listens on port 6380.")
    if pulled == "before":
        lose_database(home)

    rescan.sync()

    assert not Event.objects.exclude(actor="vault").exists()
    assert set(Proposal.objects.get().memory_ids) == {ours.id, "bbbb2222"}


def test_a_pull_of_more_notes_than_this_machine_has_is_looked_through_whole(home, save):
    save("The shop's Redis listens on port 6379.")
    arrive(home, "bbbb2222", "The shop's Redis listens on port 6380.")
    arrive(home, "cccc3333", "The shop's Redis listens on port 6381.")

    rescan.sync()

    assert Proposal.objects.count() == 2


def test_an_upgrade_registers_the_merge_driver_again(bare_home):
    home = bare_home

    def git(*arguments):
        done = home.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments, cwd=home.vault)
        assert done.returncode == 0, done.stdout + done.stderr

    def commit(tags):
        (home.notes / "port.md").write_text(NOTE.format(tags))
        git("add", "-A")
        git("commit", "-q", "-m", "Notes")

    home.notes.mkdir(parents=True)
    git("init", "-q", "-b", "main")
    commit(["a", "b"])
    home.json("sync")
    git("add", "-A")
    git("commit", "-q", "-m", "Attributes")
    git("config", "merge.memem.driver", OLD_DRIVER)
    with closing(sqlite3.connect(home.state / "memem.db")) as opened:
        opened.execute("PRAGMA user_version = 1")  # as another version leaves it

    home.json("status")  # the vault is as memem last saw it, so nothing is written

    git("checkout", "-q", "-b", "other")
    commit(["a", "b", "theirs"])
    git("checkout", "-q", "main")
    commit(["a", "b", "ours"])
    git("merge", "-q", "--no-edit", "other")
    assert '["a", "b", "ours", "theirs"]' in (home.notes / "port.md").read_text()


def test_a_pull_meets_a_note_of_ours_that_has_left_the_log(home, save):
    ours = save("The shop's Redis listens on port 6379.")
    (home.state / "events.jsonl").unlink()  # as its rotation does in time
    arrive(home, "bbbb2222", "The shop's Redis listens on port 6380.")

    rescan.sync()

    assert set(Proposal.objects.get().memory_ids) == {ours.id, "bbbb2222"}


def test_the_originals_use_counts_are_kept_whatever_their_dates(home, save):
    entries = [{"access_count": 3, "last_accessed": "last week"}, {"access_count": 10**20}, {"access_count": "?"}, None]
    telemetry = {save(f"Job {number} is daily.").short_id: entry for number, entry in enumerate(entries)}
    (home.state / "telemetry.json").write_text(json.dumps(telemetry))

    original.adopt_state()

    assert sorted(Usage.objects.values_list("count", flat=True)) == [3, 10**6]

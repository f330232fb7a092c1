"""Lessons of a branch, with real git repositories."""

import os
import shutil
from datetime import timedelta

import pytest
from django.utils import timezone

from memories import projects, queries
from memories.curation import branches, review
from memories.curation.branches import BranchView
from memories.models import Memory
from memories.vault import rescan
from mining.lessons import extraction, reconcile
from mining.lessons.chunks import next_piece
from mining.lessons.extraction import Lesson
from tests.support import scenes
from tests.support.home import context_of
from tests.support.model import lesson

SEED = "Fill the test database with seed.sh"
CONFIG = "name = shop\nretries = 5\n\n[mail]\nhost = relay\nsender = shop\n"


class Shop:
    """A repository on main, and a worktree on the branch `seed`."""

    def __init__(self, home):
        self.home, self.main, self.tree = home, home.repository("shop"), home.path / "shop-seed"
        self.git("branch", "-M", "main")
        self.commit(self.main, {"config.ini": CONFIG, "src/money.py": "def to_cents(): ..."})
        self.git("worktree", "add", "-b", "seed", self.tree)

    def git(self, *arguments, cwd=None, **env):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        done = self.home.run("git", *identity, *arguments, cwd=cwd or self.main, **env)
        assert done.returncode == 0, done.stderr

    def commit(self, folder, files, **env):
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        self.git("add", "-A", cwd=folder)
        self.git("commit", "-m", f"Change {', '.join(files)}", cwd=folder, **env)

    def land(self, way):
        if way == "squash":
            self.git("merge", "--squash", "seed")
            self.git("commit", "-m", "Some work")
        elif way == "cherry-pick":
            self.git("cherry-pick", "main..seed")
        else:
            self.git("merge", "--no-edit", "seed")

    def delete_branch(self):
        self.git("worktree", "remove", "--force", self.tree)
        self.git("branch", "-D", "seed")


@pytest.fixture
def shop(home):
    return Shop(home)


@pytest.fixture
def learn(home, shop, read):
    def learn(text, time=None, **fields):
        session = read(scenes.write(home, {"user": text}, cwd=shop.tree, branch="seed", time=time))
        notes = extraction.notes_from([Lesson(**lesson(text, **fields))], next_piece(session))
        reconcile.store_candidates(reconcile.without_known(notes), {})
        return Memory.objects.get(content=text)

    return learn


def checked():
    """The branch that the notes are tied to after a check, and what Review proposes."""
    branches.check()
    return Memory.objects.get().only_on_branch, [each.kind for each in queries.open_proposals()]


def holds_in(folder, memory):
    return BranchView(projects.scope_of(str(folder))).holds(Memory.objects.get(id=memory.id))


def test_a_note_survives_the_renaming_of_its_branch(shop, learn):
    shop.commit(shop.tree, {"seed.sh": "psql"})
    memory = learn(SEED)
    assert checked() == ("seed", [])

    shop.git("branch", "-m", "seed", "wip")
    shop.git("branch", "-m", "wip", "feature/seeding")

    assert holds_in(shop.tree, memory) and not holds_in(shop.main, memory)
    assert checked() == ("feature/seeding", [])
    assert learn("Run seed.sh as the postgres user").only_on_branch == "feature/seeding"


def test_a_note_holds_on_a_branch_stacked_on_its_own_and_on_no_other(home, shop, learn):
    shop.commit(shop.tree, {"seed.sh": "psql"})
    memory = learn(SEED)
    stacked, rival = home.path / "stacked", home.path / "rival"
    shop.git("worktree", "add", "-b", "stacked", stacked, "seed")
    shop.git("worktree", "add", "-b", "rival", rival, "main")
    shop.commit(rival, {"seed.sh": "another script", "b.txt": "b"})
    shop.commit(stacked, {"top.sh": "more"})
    shop.commit(shop.tree, {"later.txt": "the lower branch moves on"})
    home.note("top", "Run top.sh last", id="top", project="shop", only_on_branch="stacked", paths=["top.sh"])
    rescan.sync()

    assert [holds_in(each, memory) for each in (stacked, rival, shop.main)] == [True, False, False]
    assert not holds_in(shop.tree, Memory.objects.get(id="top"))

    shop.git("merge", "--no-edit", "-X", "ours", "seed", cwd=rival)
    assert holds_in(rival, memory)


def test_a_stacked_branchs_correction_overrides_there_and_retires_no_open_branchs_note(home, shop, learn):
    shop.commit(shop.tree, {"seed.sh": "psql"})
    below, stacked = learn(SEED), home.path / "stacked"
    shop.git("worktree", "add", "-b", "stacked", stacked, "seed")
    shop.commit(stacked, {"fill.sh": "faster"})
    ties = {"only_on_branch": "stacked", "replaces_on_merge": [below.id], "paths": ["fill.sh"]}
    home.note("fill", "Fill the test database with fill.sh", id="fill", project="shop", **ties)
    rescan.sync()
    assert holds_in(shop.tree, below) and not holds_in(stacked, below)

    shop.git("cherry-pick", "stacked")
    branches.check()

    assert dict(Memory.objects.active().values_list("id", "only_on_branch")) == {below.id: "seed", "fill": ""}


def test_with_nothing_changed_a_check_asks_git_once(home, shop, learn, monkeypatch, tmp_path):
    shop.commit(shop.tree, {f"job{number}.sh": "psql" for number in range(3)})
    for number in range(3):
        assert learn(f"Task {number} is started by job{number}.sh").only_on_branch == "seed"
    branches.check()
    counter = tmp_path / "counting" / "git"
    counter.parent.mkdir()
    counter.write_text(f'#!/bin/sh\necho >> {counter}.calls\nexec {shutil.which("git")} "$@"\n')
    counter.chmod(0o755)
    monkeypatch.setenv("PATH", f"{counter.parent}:{os.environ['PATH']}")

    branches.check()

    assert counter.with_suffix(".calls").read_text() == "\n"


@pytest.mark.parametrize(
    ("file", "text", "paths"),
    [
        ("种子数据.sql", "测试库用 种子数据.sql 填充", []),
        ("web/+page.svelte", "The seed form is in +page.svelte", []),
        ("config.ini", "Jobs get 8 retries", ["config.{ini,toml}"]),
    ],
)
def test_a_lesson_is_tied_to_its_branch_however_its_file_is_spelled(shop, learn, file, text, paths):
    shop.commit(shop.tree, {file: CONFIG.replace("5", "8")})

    assert learn(text, paths=paths).only_on_branch == "seed"


def test_only_lessons_about_the_branchs_own_code_are_tied_to_it(shop, learn):
    changes = {"config.ini": CONFIG.replace("5", "8"), "src/tax.py": "def vat_rate(): to_cents()", "tools/a.py": "x"}
    shop.commit(shop.tree, changes)
    (shop.tree / "seed.sh").write_text("not committed yet")
    cases = [
        (SEED, {}, "seed"),
        ("Jobs get 8 retries", {"paths": ["config.ini"]}, "seed"),
        ("Ask vat_rate for the tax", {}, "seed"),
        ("Helpers live in their own folder", {"paths": ["tools/"]}, "seed"),
        ("Mail leaves through the relay host", {"paths": ["config.ini"]}, ""),
        ("Money goes through to_cents", {"paths": ["src/", "src/money.py"]}, ""),
        ("I want to read seed.sh before it runs", {"kind": "preference", "paths": ["seed.sh"]}, ""),
    ]

    assert [learn(text, **fields).only_on_branch for text, fields, _ in cases] == [branch for *_, branch in cases]


@pytest.mark.parametrize("way", ["merge", "squash", "cherry-pick"])
@pytest.mark.parametrize("deleted", [False, True])
def test_a_note_holds_everywhere_once_its_work_is_on_main(shop, learn, way, deleted):
    shop.commit(shop.tree, {"config.ini": CONFIG.replace("5", "8")})
    memory = learn("Jobs get 8 retries", paths=["config.ini"])
    assert holds_in(shop.tree, memory) and not holds_in(shop.main, memory)
    shop.commit(shop.main, {"config.ini": CONFIG.replace("sender = shop", "sender = team")})
    assert checked() == ("seed", [])

    shop.land(way)
    shop.commit(shop.main, {"config.ini": "rewritten since"})
    if deleted:
        shop.delete_branch()

    assert checked() == ("", [])


def test_work_that_is_not_committed_yet_is_neither_merged_nor_lost_sight_of(shop, learn):
    (shop.tree / "seed.sh").write_text("a draft")
    learn(SEED)
    assert checked() == ("seed", [])

    shop.commit(shop.tree, {"seed.sh": "the real thing"})
    shop.land("squash")
    shop.delete_branch()

    assert checked() == ("", [])


def test_a_deleted_branch_goes_to_review_until_its_work_arrives_after_all(shop, learn):
    shop.commit(shop.tree, {"seed.sh": "psql"})
    learn(SEED)
    shop.delete_branch()
    assert checked() == ("seed", ["branch_abandoned"])

    shop.commit(shop.main, {"seed.sh": "psql"})

    assert checked() == ("", [])


def test_an_idle_branch_goes_to_review(shop, learn):
    long_ago = (timezone.now() - timedelta(days=40)).isoformat()
    shop.commit(shop.tree, {"seed.sh": "psql"}, GIT_COMMITTER_DATE=long_ago)
    learn(SEED, time=long_ago)

    assert checked() == ("seed", ["branch_abandoned"])


@pytest.mark.parametrize(("way", "after"), [("squash", ("", [])), (None, ("seed", ["branch_abandoned"]))])
def test_a_session_may_be_mined_after_its_branch_is_gone(home, shop, read, way, after):
    shop.commit(shop.tree, {"seed.sh": "psql"})
    if way:
        shop.land(way)
    shop.delete_branch()
    session = read(scenes.write(home, {"user": SEED}, branch="seed"))

    notes = extraction.notes_from([Lesson(**lesson(SEED, paths=["seed.sh"]))], next_piece(session))
    reconcile.store_candidates(reconcile.without_known(notes), {})

    assert checked() == after


@pytest.mark.parametrize(("way", "deleted"), [("merge", False), ("merge", True), ("squash", False), ("squash", True)])
def test_a_note_that_was_tied_by_hand_is_followed_too(home, shop, read, way, deleted):
    read(home.transcript("Hello"))
    shop.commit(shop.tree, {"seed.sh": "psql"})
    home.note("seed", SEED, project="shop", only_on_branch="seed", paths=["seed.sh"])
    rescan.sync()

    shop.land(way)
    if deleted:
        shop.delete_branch()

    assert checked() == ("", [])


def test_a_branch_of_another_machine_is_not_taken_for_abandoned(home, shop, read):
    read(home.transcript("Hello"))
    home.note("seed", SEED, project="shop", branch="unpushed", only_on_branch="unpushed")
    rescan.sync()

    assert checked() == ("unpushed", [])


def test_a_branchs_correction_retires_mains_note_only_when_it_is_merged(home, shop, model, mine):
    before = "Fill the test database with the fixtures loader"
    mine(home.transcript(before, day="2026-01-01"), lesson(before))
    shop.commit(shop.tree, {"seed.sh": "psql"})
    model.judges("replace")
    mine(scenes.write(home, {"user": SEED}, cwd=shop.tree, branch="seed"), lesson(SEED))
    old, new = Memory.objects.active().order_by("key")
    home.serve()

    def given(folder, session):
        prompt = "How do I fill the test database?"
        told = context_of(home.hook("UserPromptSubmit", prompt=prompt, cwd=str(folder), session_id=session))
        return [each.content for each in (old, new) if each.short_id in told]

    assert (given(shop.main, "on-main"), given(shop.tree, "on-branch")) == ([before], [SEED])

    shop.land("squash")
    home.json("sync")

    assert given(shop.main, "after-merging") == [SEED]
    assert list(Memory.objects.active().values_list("id", "only_on_branch")) == [(new.id, "")]
    assert Memory.objects.get(id=old.id).replaced_by == new.id


def test_a_merged_correction_of_the_users_own_note_goes_to_review(home, shop, model, mine):
    home.note("db", "Fill the test database by hand", id="by-hand", project="shop", created="2026-01-01")
    rescan.sync()
    shop.commit(shop.tree, {"seed.sh": "psql"})
    model.judges("replace")
    mine(scenes.write(home, {"user": SEED}, cwd=shop.tree, branch="seed"), lesson(SEED))
    assert not review.inbox()

    shop.land("merge")
    branches.check()

    assert Memory.objects.active().count() == 2 and review.inbox().get().contradicts == ["by-hand"]

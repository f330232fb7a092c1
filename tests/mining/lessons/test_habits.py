"""What recurs across sessions becomes a note."""

import pytest

from memories import services
from memories.curation import usage
from memories.models import Memory
from memories.vault import vault_files
from mining.lessons import habits, recurring, timing
from mining.models import Session
from tests.support.commands import run_json
from tests.support.hooks import Hooks
from tests.support.mining import is_work_due, mine
from tests.support.mock_api import Reply
from tests.support.model import BROKEN, lesson
from tests.support.terminal import claude_in_a_terminal
from tests.support.tools import eventually
from tests.support.transcripts import Script

ASKS = ["Please update the changelog too.", "and update the changelog", "Update the changelog, as ever"]
RULE = "Update the changelog with every change"
HABIT = lesson(RULE, "update the changelog", kind="convention")
ERROR = "error: unknown flag: --stat"
STEPS = "1. `npm version <level>`\n2. `npm run bundle`\n3. `npm publish --tag next`"


def ask(home, prompts=ASKS):
    for prompt in prompts:
        script = Script(home)
        script.call("Edit", file_path=str(home.project / "api.py"))
        script.add("assistant", "The endpoint is renamed.")
        script.exchange(prompt)


def fail(home, cures):
    for number, cure in enumerate(cures):
        script = Script(home)
        script.exchange(f"Look at {number}")
        script.bash(f"gh pr diff {number}1 --stat", ERROR, status=1)
        script.bash(f"gh pr diff {number}1 {cure}", "cart.py")


def release(home):
    for number, level in enumerate(["patch", "minor", "patch"]):
        script = Script(home)
        script.add("user", "Cut a release")
        for line in ("git status", f"npm version {level}", f"./probe{number}", "npm run bundle"):
            script.bash(line)
        script.add("assistant", "Shall I publish?")
        script.add("user", "yes")
        script.bash("npm publish --tag next")
        script.add("assistant", "It is out.")


def words(model, *lessons):
    model.replies["recurring"] = {"memories": list(lessons)}


def test_the_third_session_makes_a_note_whose_count_then_grows_with_no_call(home, model):
    words(model, HABIT | {"scope": "general"})
    ask(home, ASKS[:2])
    mine()
    assert model.inputs("recurring") == []
    ask(home, ASKS[2:])
    mine()
    [[group]] = [each["recurring"] for each in model.inputs("recurring")]
    assert group["sessions"] == 3
    assert group["examples"][0]["before"] == {"said": "The endpoint is renamed.", "files": "api.py"}
    note = Memory.objects.active().get()
    assert (note.project_id, note.sessions, note.guard) == ("shop", 3, False)
    assert sum(each in note.evidence for each in ASKS) >= 2

    ask(home)
    mine()
    assert len(model.inputs("recurring")) == 1 and not is_work_due()
    assert "sessions: 6" in vault_files.file(note.path).read_text()


def test_a_declined_group_is_offered_again_only_when_it_has_grown(home, model):
    for prompts, calls in ((ASKS, 1), (ASKS[:1], 1), (ASKS[:1], 2), ([], 2)):
        ask(home, prompts)
        mine()
        assert len(model.inputs("recurring")) == calls


def test_a_failed_call_loses_no_group(home, model):
    model.replies["recurring"] = BROKEN
    ask(home)
    mine()
    words(model, HABIT)
    mine("--retry")
    assert Memory.objects.active().get().title == RULE


@pytest.mark.parametrize("removal", ["undo", "delete"])
def test_a_removed_habit_stays_away(home, model, removal):
    words(model, HABIT)
    ask(home)
    mine()
    run_json("undo", "--yes") if removal == "undo" else services.delete_memory(Memory.objects.get())
    ask(home, ASKS * 2)
    mine()
    assert not Memory.objects.active().exists() and len(model.inputs("recurring")) == 1


def test_history_goes_to_the_model_only_when_the_user_asks(home, model):
    words(model, HABIT)
    for prompt in ASKS:
        Script(home, timestamp="2020-01-01T12:00:00Z").exchange(prompt)
    mine()
    assert set(Session.objects.values_list("state", flat=True)) == {"history"} and not model.messages
    [note] = habits.learn("shop")
    assert (note.title, note.sessions, len(model.messages)) == (RULE, 3, 1)
    assert habits.learn("shop") == [] and len(model.messages) == 1


def test_a_habit_does_not_overrule_a_note_by_itself(home, model, save):
    old = save("Never update the changelog; a bot writes it.", source_type="mined", kind="convention")
    words(model, HABIT)
    model.judges("replace", "a bot")
    ask(home)
    mine()
    assert Memory.objects.active().get() == old and Memory.objects.get(title=RULE).status == "held"


def test_a_note_that_says_it_already_takes_the_count(home, model, save):
    save("Each change needs a changelog update.", source_type="mined", kind="convention")
    words(model, HABIT)
    model.judges("known", "Each change")
    ask(home)
    mine()
    assert Memory.objects.get().sessions == 3


def test_a_made_up_quote_is_held(home, model):
    words(model, HABIT | {"evidence": "always keep a log of changes"})
    ask(home)
    mine()
    assert Memory.objects.get().status == "held"


def test_the_start_list_ranks_by_the_count_and_shows_it(home, save):
    for title, sessions in (("Sort the imports", 9), ("Name the fixtures", 0), ("Draw the diagram", 3)):
        save(title, kind="convention", sessions=sessions)
    lines = [line[9:] for line in Hooks(home).start().splitlines() if " the " in line[9:18]]
    assert lines[-3:] == ["Sort the imports (9 sessions)", "Draw the diagram (3 sessions)", "Name the fixtures"]


@pytest.mark.parametrize(
    ("request_", "title", "expected"),
    [
        ("commit it", "Always commit after each change", None),
        ("merge the PR", "Merge without asking once CI is green", None),
        ("提交代码", "每次改完后自动提交代码", None),
        ("open a draft PR", "Open pull requests as drafts", "When asked: Open pull requests as drafts"),
        ("push it", "When asked to push, push to the fork", "When asked to push, push to the fork"),
        ("lint before you commit", "Always lint before a commit", "Always lint before a commit"),
        ("commit it on a branch", "Never commit to main", "Never commit to main"),
    ],
)
def test_what_the_user_times_never_becomes_leave(home, model, request_, title, expected):
    words(model, lesson(title, request_, kind="convention"))
    ask(home, [request_] * 3)
    mine()
    note = Memory.objects.get()
    assert (note.title, note.status, note.reason) == (
        (expected, "active", "") if expected else (title, "held", timing.UNASKED)
    )


def test_a_procedure_has_the_steps_that_worked_and_comes_whole_with_its_request(home, model):
    words(model, lesson(STEPS, "Cut a release", title="How a version goes out", kind="procedure"))
    release(home)
    mine()
    [group] = model.inputs("recurring")[0]["recurring"]
    assert [step.split()[1] for step in group["steps"]] == ["version", "run", "publish"]
    hooks = Hooks(home)
    assert "How a version goes out" in hooks.start()
    assert "npm" not in hooks.prompt("Why is the cart total off by a cent?")
    assert STEPS in hooks.prompt("ok, cut a release")


def test_a_procedure_with_a_command_that_never_ran_is_held(home, model):
    words(model, lesson(f"{STEPS}\n4. `git push --force`", "Cut a release", kind="procedure"))
    release(home)
    mine()
    assert Memory.objects.get().reason == recurring.NEVER_RAN.format(command="git push")


def test_a_failure_is_counted_on_its_note_with_history_and_no_call(home, model, save):
    fail(home, ["--name-only"] * 4)
    mine("--dry-run")
    Session.objects.filter(pk__in=Session.objects.values("pk")[:3]).update(state="history")
    note = save("gh pr diff has no --stat.", source_type="mined", kind="fix", errors=["unknown flag: --stat"])
    mine()
    note.refresh_from_db()
    assert (note.sessions, note.importance, usage.repeat_totals()) == (4, 4, {note.id: 3})
    assert model.inputs("recurring") == []


@pytest.mark.parametrize(("cure", "is_noted"), [("--name-only", True), ("--stat", False)])
def test_with_no_model_a_consistent_cure_becomes_a_note_and_a_retry_does_not(home, cure, is_noted):
    home.configure(MEMEM_MINER_SETTLE_SECONDS=0)
    fail(home, [cure] * 3)
    mine()
    assert Memory.objects.count() == is_noted and not is_work_due()
    if is_noted:
        note = Memory.objects.active().get()
        assert (note.kind, note.sessions, note.commands, note.errors) == ("fix", 3, ["gh pr diff"], [ERROR])
        assert "--name-only" in note.title and "--name-only" in Hooks(home).failure(ERROR)


def test_a_cure_in_a_long_line_is_told_by_the_command_that_changed(home):
    home.configure(MEMEM_MINER_SETTLE_SECONDS=0)
    commit = "git commit -m \"$(cat <<'EOF'\nAdd a plan\nEOF\n)\""
    for name in ("cart", "tax", "mail"):
        script = Script(home)
        script.exchange(f"Plan the {name}")
        script.bash(f"git add {name}.md && {commit}", f"error: '{name}.md' is ignored by a rule of yours", status=1)
        script.bash(f"git add -f {name}.md && {commit}")
    mine()
    note = Memory.objects.active().get()
    assert (note.commands, note.errors) == (["git add"], ["is ignored by a rule of yours"])
    assert "`git add -f " in note.title and "commit" not in note.content


def test_cures_that_share_a_change_agree_whatever_else_their_lines_do(home):
    home.configure(MEMEM_MINER_SETTLE_SECONDS=0)
    for number, (first, extra) in enumerate([("gh pr view", "--color"), ("make lint", "--patch"), ("npm ci", "--web")]):
        script = Script(home)
        script.exchange(f"Review change {number}")
        script.bash(f"{first} && gh pr diff {number} --stat", ERROR, status=1)
        script.bash(f"gh pr diff {number} --name-only {extra}")
    mine()
    note = Memory.objects.active().get()
    assert note.commands == ["gh pr diff"] and "--name-only" in note.content


def test_a_request_made_in_three_real_sessions_stands_in_the_start_list_of_the_fourth(home, claude_api, checkout):
    home.claude("plugin", "marketplace", "add", checkout)
    home.claude("plugin", "install", "memem")
    home.json("open", "--print")  # so that a slow machine cannot cost the first hook its answer
    words(claude_api, HABIT)
    for prompt in ASKS:
        claude_api.script += [Reply("It is in the log.", with_tools=True)]
        with claude_in_a_terminal(home) as terminal:
            terminal.enter(prompt)
            terminal.wait_for("It is in the log.")
            terminal.enter("/exit")
    eventually(Memory.objects.active().exists, 120)

    home.claude("-p", stdin="Hello")
    assert f"{RULE} (3 sessions)" in claude_api.sessions[-1].text
    assert len(claude_api.inputs("recurring")) == 1

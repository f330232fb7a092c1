"""Rules as the hooks watch them: stops, reminders, the end of a turn, and the counts."""

import json
import subprocess

import pytest

from hooks import answers
from hooks.agents import codex, gemini
from memories.system import deferred
from recall import rule_log
from recall.events.preview import Moment, preview
from tests.support import scenes
from tests.support.home import context_of

RULE = "Run the linter before you call anything done."


@pytest.fixture(autouse=True)
def started(hooks):
    hooks.start()


def counts():
    deferred.run()
    return [(each.kept, each.broken, each.stopped) for each in rule_log.rule_counts()]


def edit(hooks, text="x", file="src/a.ts", old=""):
    return hooks.fire(
        "PreToolUse", tool_name="Edit", tool_input={"file_path": file, "old_string": old, "new_string": text}
    )


def test_a_guard_stops_each_call_until_that_same_call_is_made_again(hooks, save):
    save("Never stash.", commands=["git stash"], guard=True)

    assert hooks.refusal("Bash", command="git stash list") == ""
    assert all(hooks.refusal("Bash", command=each) for each in ("git stash", "git stash pop", "git stash drop"))
    assert hooks.refusal("Bash", command="git stash pop") == ""
    assert counts() == [(0, 1, 3)]
    hooks.prompt("I said never to stash!")
    assert hooks.refusal("Bash", command="git stash pop")


def test_the_same_call_twice_in_one_reply_is_stopped_twice(home, hooks, save):
    save("Never stash.", commands=["git stash"], guard=True)
    replies = {"toolu_a": "msg_1", "toolu_b": "msg_1", "toolu_c": "msg_2"}
    records = [{"message": {"id": reply, "content": [{"type": "tool_use", "id": id}]}} for id, reply in replies.items()]
    (file := home.path / "t.jsonl").write_text("\n".join(json.dumps(each, separators=(",", ":")) for each in records))

    found = [
        hooks.of("s", transcript_path=str(file), tool_use_id=id).refusal("Bash", command="git stash") for id in replies
    ]

    assert list(map(bool, found)) == [True, True, False]


def test_a_watched_rule_speaks_once_when_broken_and_never_when_kept(hooks, save):
    save("Write no any in TypeScript.", paths=["*.ts"], must_not_have=["any"])

    assert edit(hooks, "let a: string") == edit(hooks, "let a: any\nlet b = 1", old="let a: any") == {}
    told = context_of(edit(hooks, "let a: any"))

    assert "Write no any" in told and "the new lines have `any`" in told
    assert edit(hooks, "let b: any") == {}
    assert counts() == [(2, 2, 0)]


@pytest.mark.parametrize(
    ("run", "is_stopped"),
    [
        (lambda hooks: hooks.output("ok", command="make lint"), False),
        (lambda hooks: hooks.of("session", agent_id="helper").output("ok", command="make lint 2>&1 | tail"), False),
        (lambda hooks: hooks.output("ok", command="docker compose exec web bash -euc 'make lint'"), False),
        (lambda hooks: hooks.failure("2 problems", command="make lint"), True),
        (lambda hooks: hooks.output("make: *** [lint] Error 1", command="make lint 2>&1 | tail"), True),
        (lambda hooks: hooks.output("", command="make lint >/dev/null 2>&1 || true"), True),
        (lambda hooks: hooks.of("another").output("ok", command="make lint"), True),
    ],
)
def test_only_a_run_that_succeeded_in_this_session_counts(hooks, save, run, is_stopped):
    save(RULE, commands=["git commit"], must_run=["make lint"], guard=True)
    edit(hooks.of("session", agent_id="helper"))

    run(hooks)

    assert bool(hooks.refusal("Bash", command="git commit -m x")) == is_stopped


@pytest.mark.parametrize("was_linted", [False, True])
def test_a_restarted_server_knows_what_the_session_had_done(home, hooks, save, was_linted):
    save(RULE, commands=["git commit"], must_run=["make lint"], guard=True)
    file = scenes.write(home, {"edit": home.project / "a.py"}, {"run": "make lint" if was_linted else "make"})

    resumed = hooks.of(file.stem, transcript_path=str(file))

    assert bool(resumed.refusal("Bash", command="git commit -m x")) != was_linted


def test_rules_and_branch_are_those_of_the_repository_that_is_acted_on(home, hooks, save):
    home.run("git", "branch", "-M", "work", cwd=home.repository("shop"))
    home.run("git", "branch", "-M", "main", cwd=home.repository("api"))
    save(
        "The API's main takes no direct change.",
        project="api",
        commands=["git commit"],
        paths=["src"],
        on_branches=["main"],
        guard=True,
    )
    save("The shop uses pnpm.", commands=["npm install"], guard=True)

    assert hooks.refusal("Bash", command="git commit -m x") == hooks.refusal("Bash", command="cd ../api && npm i") == ""
    assert "direct change" in hooks.refusal("Bash", command="git -C ../api commit -m x")
    assert "direct change" in hooks.refusal("Bash", command="cd ../api && git commit -m y")
    assert "direct change" in hooks.refusal("Write", file_path=str(home.path / "api/src/new/a.py"), content="x")


def test_a_rule_may_name_an_mcp_tool(hooks, save):
    save("Pull requests open as drafts.", commands=["create_pr"], must_have=['"draft": true'], guard=True)

    assert "drafts" in hooks.refusal("mcp__github__create_pr", title="x")
    assert hooks.refusal("mcp__github__create_pr", title="x", draft=True) == ""


def test_a_guard_sends_the_agent_back_once_in_a_turn_that_changed_files(hooks, save):
    save(RULE, must_run=["make lint"], at_finish=True, guard=True)
    assert hooks.fire("Stop") == {}

    edit(hooks)
    reason = context_of(hooks.fire("Stop"))
    edit(hooks, "y")
    again = hooks.fire("Stop")

    assert reason.startswith("[memem]") and RULE in reason and "`make lint` has not succeeded" in reason
    assert list(again) == ["systemMessage"]
    hooks.prompt("what does this function do?")
    assert hooks.fire("Stop") == {}
    edit(hooks, "z")
    assert context_of(hooks.fire("Stop"))
    hooks.output("ok", command="make lint")
    assert hooks.fire("Stop", stop_hook_active=True) == {}


def test_unarmed_it_only_tells_the_user(hooks, save):
    save(RULE, must_run=["make lint"], at_finish=True)
    edit(hooks)

    output = hooks.fire("Stop")

    assert list(output) == ["systemMessage"] and "make lint" in output["systemMessage"]


def test_with_guards_off_nothing_is_watched(home, hooks, save):
    home.configure(MEMEM_GUARD=0)
    save(RULE, commands=["git commit"], must_run=["make lint"], at_finish=True, guard=True)
    edit(hooks)

    assert hooks.refusal("Bash", command="git commit") == "" and hooks.fire("Stop") == {}
    assert counts() == []


def test_codexs_patches_are_read_file_by_file(home, save):
    save("Write no any in TypeScript.", paths=["*.ts"], must_not_have=["any"], guard=True)

    def is_stopped(patch):
        event = home.event("PreToolUse", tool_name="apply_patch", tool_input={"command": patch})
        return "permissionDecision" in answers.respond(codex, event).get("hookSpecificOutput", {})

    assert not is_stopped("*** Update File: a.ts\n-let a: any\n+let a: B\n*** Add File: a.md\n+any\n")
    assert is_stopped("*** Add File: a.md\n+fine\n*** Add File: b.ts\n+let b: any\n")


def test_geminis_session_is_known_by_its_file_whatever_id_a_hook_gives(home, save):
    save("Never stash.", commands=["git stash"], guard=True)
    (file := home.path / "session.jsonl").write_text('{"sessionId": "one"}\n')
    call = {"tool_name": "run_shell_command", "tool_input": {"command": "git stash"}, "transcript_path": str(file)}

    first, again = (answers.respond(gemini, home.event("BeforeTool", session_id=id, **call)) for id in "ab")

    assert first["decision"] == "deny" and again == {}


def test_gemini_hears_of_a_break_with_the_calls_result(home, save):
    save("Write no any in TypeScript.", paths=["*.ts"], must_not_have=["any"])
    call = {"tool_name": "write_file", "tool_input": {"file_path": "a.ts", "content": "let a: any"}}

    assert answers.respond(gemini, home.event("BeforeTool", **call)) == {}
    assert "Write no any" in context_of(answers.respond(gemini, home.event("AfterTool", **call)))


def test_the_playground_says_what_became_of_each_note_that_fits(save):
    notes = [
        save("Pull requests open as drafts.", commands=["gh pr create"], must_have=["--draft"], guard=True),
        save("Lint before a pull request.", commands=["gh pr create"], must_run=["make lint"]),
        save("The API's pull requests need a ticket.", project="api", commands=["gh pr create"]),
        save("Pull requests get a reviewer by themselves.", commands=["gh pr"]),
    ]

    def reasons(line):
        found = dict(preview(Moment.COMMAND, line, "shop").reasons)
        return [found[note] for note in notes]

    assert reasons("gh pr create")[0] == "The call is stopped: the command lacks `--draft`."
    kept, waiting, elsewhere, given = reasons("gh pr create --draft")
    assert "kept" in kept and "only after an edit" in waiting and "belongs to api" in elsewhere and given == "Given."


def test_committing_does_not_excuse_a_rule_for_the_finish(hooks, save):
    save(RULE, must_run=["make lint"], at_finish=True, guard=True)
    edit(hooks)
    hooks.output("ok", command="git commit -am x")

    assert "`make lint` has not succeeded" in context_of(hooks.fire("Stop"))
    hooks.output("ok", command="make lint")
    assert hooks.fire("Stop", stop_hook_active=True) == {}


def test_an_earlier_turns_commit_is_not_judged_at_a_later_finish(hooks, save):
    save("API changes need docs.", paths=["api/"], must_change=["docs/"], at_finish=True)
    hooks.output("ok", command="sed -i s/a/b/ api/orders.py && git commit -am x")
    assert "docs/" in hooks.fire("Stop")["systemMessage"]

    hooks.prompt("now mend the typo")
    edit(hooks)

    assert hooks.fire("Stop") == {}


def test_the_first_line_of_a_stop_says_what_happened(hooks, save):
    save("Never run npm install.", commands=["npm install"], guard=True)

    assert "this call was stopped" in hooks.refusal("Bash", command="npm i").splitlines()[0]


def test_a_call_that_breaks_no_rule_starts_no_process(home, hooks, save, monkeypatch):
    save(RULE, commands=["git commit"], must_run=["make lint"], guard=True)
    save("Never edit generated files.", paths=["gen/"], guard=True)
    (home.repository("shop") / ".gitignore").write_text("dist\n")
    hooks.start()
    monkeypatch.delattr(subprocess, "Popen")

    assert edit(hooks) == {}
    assert hooks.output("ok", command="make lint") == hooks.output("", command="rm -rf dist") == ""
    assert hooks.refusal("Bash", command="find . -name '*.pyc' -delete && make lint && git commit") == ""
    assert hooks.refusal("Bash", command="git commit") == ""

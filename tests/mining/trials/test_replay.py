"""A rule's trial on past sessions."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from mining.models import Session
from mining.sessions import lifecycle
from mining.sources import tool_uses
from tests.support.commands import run_json
from tests.support.tools import FIXTURES
from tests.support.transcripts import Script

LINT = {"commands": ["git commit"], "must_run": ["pnpm lint"]}


def begin(home, **usual):
    script = Script(home, **usual)
    script.exchange("Please get on with the work")
    return script


def edit(script, text="x", old="", file="src/a.ts"):
    script.call("Edit", file_path=f"{script.usual['cwd']}/{file}", old_string=old, new_string=text)


def tried(memory):
    found = run_json("guard", memory.short_id, "--dry-run")
    return (found["sessions"], found["occasions"], found["broken"]), found["examples"]


def test_it_counts_the_occasions_and_shows_what_the_user_said_next(home, save):
    rule = save("Lint before each commit.", **LINT)
    kept, broken = begin(home), begin(home)
    for script, status in ((kept, 0), (broken, 1)):
        edit(script)
        script.bash("pnpm run lint", status=status)
        script.bash("git commit -m 'Add a cart'")
    broken.exchange("The linter fails again")
    begin(home).bash("git commit -m 'No edit'")
    begin(home, cwd=str(home.repository("blog"))).bash("touch a && git commit -m 'Elsewhere'")

    counts, [example] = tried(rule)

    assert counts == (3, 2, 1)
    assert (example["session"], example["call"]) == (broken.id, "git commit -m 'Add a cart'")
    assert example["said_next"] == "The linter fails again"
    rule.refresh_from_db()
    assert not rule.guard


def test_a_slash_command_is_quoted_with_its_name_and_a_failed_switch_changes_no_branch(home, save):
    rule = save("Never push main.", commands=["git push"], on_branches=["main"])
    script = begin(home, gitBranch="main")
    script.bash("git checkout fix", "error: pathspec 'fix' did not match", status=1)
    script.bash("git push")
    script.exchange("<command-name>/review</command-name>\n<command-args>the cart</command-args>")

    counts, [example] = tried(rule)

    assert (counts, example["said_next"]) == ((1, 1, 1), "/review the cart")


def test_a_tool_that_only_takes_a_file_does_not_edit_it(home, save):
    rule = save("Never edit generated files.", paths=["gen/"])
    script = begin(home)
    script.call("Artifact", file_path=f"{script.usual['cwd']}/gen/report.html")
    edit(script, file="gen/api.ts")

    assert tried(rule)[0] == (1, 1, 1)


def test_a_subagents_edit_counts_and_the_end_of_each_turn_is_judged(home, save):
    rule = save("Lint before you finish.", must_run=["pnpm lint"], at_finish=True)
    script, subagent = begin(home), Script(home, isSidechain=True)
    subagent.file = script.file.with_suffix("") / "subagents" / "agent-1.jsonl"
    subagent.file.parent.mkdir(parents=True)
    edit(subagent)
    script.exchange("You forgot to lint")
    edit(script)
    script.bash("pnpm lint")
    script.exchange("Thanks, what does it do?")
    script.bash("cat src/a.ts")

    counts, [example] = tried(rule)

    assert (counts, example["said_next"]) == ((1, 2, 1), "You forgot to lint")


def test_only_added_lines_count_and_no_files_text_is_shown(home, save):
    rule = save("Write no any.", paths=["*.ts"], must_not_have=["any"])
    script = begin(home)
    edit(script, "let a: any\nlet b = 1", old="let a: any")
    edit(script, "let zebrafish: any")
    script.bash("cat > b.ts <<EOF\nlet zebrafish: any\nEOF", status=1)

    counts, examples = tried(rule)

    assert counts == (1, 3, 2) and "zebrafish" not in str(examples)


def test_the_branch_is_that_of_the_checkout_that_was_acted_on(home, save):
    rule = save("Never commit on main.", commands=["git commit"], on_branches=["main"])
    script = begin(home)
    script.bash("git worktree add -b cart .worktrees/cart")
    script.bash("cd .worktrees/cart && git commit -m one")
    script.bash("git -C .claude/worktrees/gone commit -m two")
    script.bash("git commit -m three")
    script.bash("git checkout -b fix")
    script.bash("git commit -m four")

    counts, [example] = tried(rule)

    assert (counts, example["call"]) == ((1, 1, 1), "git commit -m three")


def test_what_is_forgotten_excluded_or_private_stays_out(home, save):
    rule = save("Never stash.", project="general", commands=["git stash"])
    blog = home.repository("blog")
    forgotten, shown = begin(home), begin(home)
    forgotten.bash("git stash")
    begin(home, cwd=str(blog)).bash("git stash")
    shown.exchange("Call it <private>operation bluebird</private>")
    shown.bash(f"git -C {blog} stash")
    shown.bash("git stash push -m 'operation bluebird'")
    assert tried(rule)[0] == (3, 4, 4)

    lifecycle.forget(Session.objects.get(id=forgotten.id))
    run_json("exclude", "blog")

    counts, examples = tried(rule)
    assert counts == (1, 1, 1) and "bluebird" not in str(examples)


def test_what_the_user_said_next_in_another_project_is_not_shown(home, save):
    rule = save("Never stash.", commands=["git stash"])
    script = begin(home, cwd=str(home.repository("shop")))
    script.exchange("And carry on with the cart")
    script.bash("git stash")
    script.exchange("Draft the merger letter", cwd=str(home.repository("blog")))

    assert [each["said_next"] for each in tried(rule)[1]] == [""]


def test_a_fork_does_not_count_its_copies_again(home, save):
    rule = save("Never stash.", commands=["git stash"])
    parent = begin(home, id="parent", sessionId="parent")
    parent.bash("git stash")
    fork = Script(home, sessionId="parent")
    shutil.copy(parent.file, fork.file)
    fork.bash("git stash pop")

    assert tried(rule)[0] == (2, 2, 2)


def test_codex_gives_its_commands_edits_and_subagents(tmp_path):
    def rollout(name, meta, item):
        now = datetime.now(UTC).isoformat()
        records = [("session_meta", meta | {"cwd": "/shop"}), ("event_msg", {"type": "item_completed", "item": item})]
        file = tmp_path / "sessions" / f"rollout-2026-01-01T00-00-0{name}-{meta['id']}.jsonl"
        file.parent.mkdir(exist_ok=True)
        file.write_text("".join(json.dumps({"type": a, "timestamp": now, "payload": b}) + "\n" for a, b in records))
        return file

    run = {"type": "CommandExecution", "command": ["bash", "-lc", "make"], "cwd": "file:///shop/api", "exit_code": 0}
    patch = {"type": "FileChange", "changes": {"/shop/a.py": {"type": "update", "unified_diff": "@@\n-old\n+new\n"}}}
    parent = rollout(1, {"id": "aaa"}, run)
    rollout(2, {"id": "bbb", "source": {"subagent": {"thread_spawn": {"parent_thread_id": "aaa"}}}}, patch)
    rollout(3, {"id": "ccc"}, run)

    uses = tool_uses.in_session("codex", parent)

    assert [(each.command, each.folder, each.added, each.failed) for each in uses] == [
        ("make", "/shop/api", {}, False),
        ("", "/shop", {"/shop/a.py": "new"}, False),
    ]


@pytest.mark.parametrize(("agent", "pattern"), [("codex", "**/rollout-*.jsonl"), ("gemini", "**/session-*.json*")])
def test_the_captured_sessions_yield_every_kind_of_call(home, agent, pattern):
    uses = [use for file in (FIXTURES / agent).glob(pattern) for use in tool_uses.in_session(agent, file)]

    assert {each.failed for each in uses if each.command} == {True, False}
    assert any(each.refused for each in uses) and any(text for each in uses for text in each.added.values())
    assert "mcp__demo__recall" in {each.mcp_tool for each in uses}

"""What a session and a subagent start with."""

import json
import re

import pytest

from memories.curation import usage
from memories.models import RepeatCause
from memories.vault import rescan
from tests.support.home import context_of

BODY = "The reviewers asked for it in March, after an outage."


def listed(text):
    return re.findall(r"(?m)^[0-9a-f]{8} (.*)", text)


@pytest.fixture
def many_rules(home):
    for number in range(63):
        title = f"Widget {number} is always painted in its own colour"
        home.note(f"rule{number}", f"{BODY} Number {number}.", title=title, kind="convention", project="shop")
    rescan.sync()


@pytest.mark.parametrize("room", [500, 2000])
def test_the_list_keeps_to_its_room_and_ends_with_how_many_more_there_are(home, hooks, save, many_rules, room):
    home.configure(MEMEM_START_CHARS=room)
    save("Indent with tabs.", kind="convention", project="blog", importance=5)
    save("The queue is in Postgres.", kind="decision", importance=5)

    for source in ("startup", "compact", "clear"):
        text = hooks.start(source)
        assert room - 70 < len(text) <= room and BODY not in text
        assert all(title.startswith("Widget") for title in listed(text))
        assert re.search(rf"\n{63 - len(listed(text))} more\b.*memory_get.*\n</memem>$", text)
    assert hooks.start("resume") == ""


def test_a_note_that_was_listed_comes_whole_when_it_matches(hooks, save):
    save(BODY, title="Open pull requests as drafts", kind="preference", project="general", commands=["gh pr create"])

    assert listed(hooks.start()) == ["Open pull requests as drafts"]
    assert BODY in hooks.before("gh pr create --fill")


def test_a_title_that_was_cut_from_its_text_is_listed_as_the_whole_rule(hooks, save):
    rule = "When a migration has been merged into the main branch and deployed anywhere at all, never edit it again"
    save(rule, kind="convention")

    assert listed(hooks.start()) == [rule]


@pytest.mark.parametrize("room", [0, 2000])
def test_a_pinned_note_comes_whole_whatever_the_room_and_only_once(home, hooks, save, many_rules, room):
    home.configure(MEMEM_START_CHARS=room)
    pinned = save(" ".join([BODY] * 50), title="Why", pinned=True, importance=1, commands=["make"])

    text = hooks.start()

    assert pinned.content in text and "\n63 more" in text
    assert hooks.before("make") == ""


def test_what_matched_in_recent_sessions_of_the_project_moves_up_even_across_a_restart(hooks, save, many_rules):
    save(BODY, title="Seed with --small", kind="fix", importance=1, commands=["seed"], project="general")
    assert "Seed with" not in hooks.start()

    for number in range(3):
        hooks.of(f"s{number}").before("./seed --all")
    hooks.restart()

    assert listed(hooks.of("next").start())[0] == "Seed with --small"


def test_a_note_of_any_kind_that_fails_moves_up(hooks, save, many_rules):
    memory = save(BODY, title="The queue is in Postgres", kind="decision")

    usage.count_repeat(memory, "earlier", RepeatCause.SAID_AGAIN)

    assert listed(hooks.start())[0] == "The queue is in Postgres"


def test_with_no_history_the_routine_comes_before_one_subject_and_that_before_one_file(hooks, save):
    for title, paths in [("Squash commits", []), ("Prices are cents", []), ("Icons are SVG", ["ui/icons"])]:
        save(f"{title}. {BODY}", title=title, kind="convention", paths=paths)

    assert listed(hooks.start()) == ["Squash commits", "Prices are cents", "Icons are SVG"]


@pytest.mark.parametrize("first", [lambda hooks: hooks.prompt("ok"), lambda hooks: hooks.before("ls")])
def test_a_start_that_the_server_missed_is_made_up_for_by_the_next_hook(hooks, save, first):
    save("Answer briefly.", kind="preference")

    assert "Answer briefly" in first(hooks)
    hooks.restart()
    assert first(hooks) == ""
    assert hooks.fire("UserPromptSubmit", prompt="write a haiku")["systemMessage"].startswith("[memem] 1 memory")


@pytest.mark.parametrize("order", [("mail", "bills"), ("bills", "mail")])
def test_subagents_get_the_rules_and_the_notes_for_their_own_tasks(home, hooks, save, order):
    save("Answer briefly.", kind="preference")
    notes = {"mail": save("Order emails are retried 8 times."), "bills": save("Invoices are numbered by a counter.")}
    tasks = {"mail": "Find out how often order emails are retried", "bills": "Explain how invoices are numbered"}
    transcript = home.transcript("Hello", id="session")
    (folder := transcript.with_suffix("") / "subagents").mkdir(parents=True)
    hooks.start()
    assert notes["mail"].content in hooks.prompt(tasks["mail"])
    for name, task in tasks.items():
        (folder / f"agent-{name}.meta.json").write_text(json.dumps({"toolUseId": name}))
        assert hooks.fire("PreToolUse", tool_name="Agent", tool_use_id=name, tool_input={"prompt": task}) == {}

    for name, other in (order, order[::-1]):
        text = context_of(hooks.fire("SubagentStart", agent_id=name, transcript_path=str(transcript)))
        assert "Answer briefly" in text and notes[name].content in text and notes[other].content not in text


def test_a_task_that_was_refused_does_not_go_to_a_later_subagent(hooks, save):
    save("Order emails are retried 8 times.")
    hooks.fire("PreToolUse", tool_name="Task", tool_input={"prompt": "How often are order emails retried?"})
    hooks.prompt("no")

    assert hooks.fire("SubagentStart", agent_id="helper") == {}

import json
import shutil

import pytest

from hooks.agents import connecting
from mining.sources.codex import Codex
from tests.support.tools import FIXTURES

ROLLOUTS = FIXTURES / "codex" / "sessions" / "2026" / "12" / "25"
PLAIN, OLDER, FIRST_PART, SUBAGENT, EDITED, FORK = sorted(ROLLOUTS.iterdir())
EDITED_ID = "01a2adea-1d00-7a40-81d6-4e1281235bbc"


def read(path, position=0):
    reader = Codex().reader(path, position)
    return reader, list(reader)


def said(turns):
    return [(turn.role, turn.kind, turn.about, turn.text.strip()) for turn in turns]


def rollout(folder, *payloads):
    """In the older format. An event is named by its type; anything else is a `response_item`."""
    records = [{"type": "session_meta", "payload": {"id": "older", "cwd": "/shop"}}]
    for second, payload in enumerate(payloads):
        kind = "response_item" if payload["type"].startswith("function_call") else "event_msg"
        records.append({"timestamp": f"2026-01-01T12:00:{second:02}Z", "type": kind, "payload": payload})
    file = folder / "rollout.jsonl"
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


def prompt(text):
    return {"type": "user_message", "message": text}


def call(tool, output, **arguments):
    asked = {"type": "function_call", "call_id": "1", "name": tool, "arguments": json.dumps(arguments)}
    return asked, {"type": "function_call_output", "call_id": "1", "output": output}


def test_a_session_is_its_dialogue_and_failures_with_nothing_injected_or_compacted():
    reader, turns = read(PLAIN)

    assert [(turn.role, turn.text) for turn in turns] == [
        ("user", "The server will not start. Fix it, and never use port 8000 here."),
        ("assistant", "I will run the check."),
        ("tool", "checking\nport 8000 is taken"),
        ("assistant", "Port 8000 was taken, so the app now uses 8100."),
        ("user", "Also, we use tabs only in Makefiles."),
        ("assistant", "Noted: tabs in Makefiles only."),
    ]
    assert turns[3].files == ["/home/dev/project/app.py", "/home/dev/project/NOTES.md"]
    assert (reader.cwd, turns[0].branch, reader.automated) == ("/home/dev/project", "fix-port", False)
    assert not reader.skipped


def test_what_was_said_in_dialogs_is_kept():
    reader, turns = read(FIRST_PART)

    assert [each for each in said(turns) if each[1] != "text"] == [
        ("user", "refusal", "Shell: npm install", "No, this repository uses pnpm, never npm."),
        ("user", "answer", "Where should the cache live?", "Redis\nthe workers share it"),
        ("assistant", "plan", "", "# Plan\n1. Cache prices in Redis."),
        ("user", "answer", "Which port?", "8100"),
        ("assistant", "report", "finder", "The tests live in spec/."),
    ]
    assert not reader.skipped


def test_an_edited_prompt_replaces_the_turns_that_it_abandoned():
    _, before = read(FIRST_PART)
    reader, after = read(EDITED)

    assert [turn.uuid for turn in after[:-2]] == [turn.uuid for turn in before[:-2]]
    assert [turn.text for turn in after[-2:]] == ["Deploy on Mondays.", "Mondays."]
    assert [turn.text for turn in before if turn.uuid in reader.abandoned] == ["Deploy on Fridays.", "Fridays."]


def test_a_fork_has_only_its_own_turns_and_a_subagent_has_none():
    assert read(FORK)[1][0].text == "In the fork, use blue."
    assert read(SUBAGENT)[1] == []


def test_sessions_are_found_only_while_connected_and_also_in_the_archive(home):
    shutil.copytree(FIXTURES / "codex" / "sessions", home.path / ".codex" / "sessions")
    folder = home.path / ".codex/sessions/2026/12/25"
    (home.path / ".codex/archived_sessions").mkdir()
    archived = (folder / PLAIN.name).rename(home.path / ".codex/archived_sessions" / PLAIN.name)
    assert (list(Codex().transcripts()), Codex().watches(archived)) == ([], False)

    connecting.connect("codex")

    found = {each.id: each.path for each in Codex().transcripts()}
    assert set(found.values()) == {str(archived), *(str(folder / each.name) for each in (OLDER, EDITED, FORK))}
    assert Codex().recognise(folder / FIRST_PART.name).path == found[EDITED_ID]
    assert Codex().watches(archived)
    assert not Codex().watches(folder / SUBAGENT.name)


def test_an_older_session_that_a_program_ran():
    reader, turns = read(OLDER)

    assert [turn.text for turn in turns if turn.role != "tool"] == [
        "Move the app to port 8100.",
        "The port is now 8100.",
    ]
    assert (reader.automated, list(reader.edited)) == (True, ["/home/dev/project/app.py"])


@pytest.mark.parametrize(
    "failure",
    [
        call("exec_command", "Process exited with code 2\nOutput:\nerror: no cgo", cmd="make"),
        call("shell_command", "Exit code: 2\nWall time: 1 seconds\nOutput:\nerror: no cgo", command="make"),
        call("shell", '{"output": "error: no cgo", "metadata": {"exit_code": 2}}', command=["bash", "-lc", "make"]),
        (
            *call("exec_command", "Process running with session ID 7\nOutput:\n", cmd="make"),
            *call("write_stdin", "Process exited with code 2\nOutput:\nerror: no cgo", session_id=7),
        ),
    ],
)
def test_an_older_sessions_failure_and_cure(tmp_path, failure):
    cure = call("exec_command", "Process exited with code 0\nOutput:\nbuilt", cmd="CGO_ENABLED=0 make")

    assert said(read(rollout(tmp_path, *failure, *cure))[1]) == [
        ("tool", "failure", "make", "error: no cgo"),
        ("tool", "cure", "make", "CGO_ENABLED=0 make"),
    ]


def test_an_older_session_rolls_back_in_place(tmp_path):
    back = {"type": "thread_rolled_back", "num_turns": 2}
    reader, turns = read(rollout(tmp_path, prompt("One"), prompt("Two"), prompt("Three"), back, prompt("Four")))

    assert [turn.text for turn in turns if turn.uuid not in reader.abandoned] == ["One", "Four"]


def test_an_editors_selection_and_an_approved_plan_are_not_the_users_words(tmp_path):
    selection = "# Context from my IDE setup:\n\n## Active selection:\nKEY = 1\n## My request for Codex:\nRename it.\n"

    assert said(read(rollout(tmp_path, prompt(selection), prompt("PLEASE IMPLEMENT THIS PLAN:\n1. Rename.")))[1]) == [
        ("user", "text", "", "Rename it."),
        ("assistant", "plan", "approved", "1. Rename."),
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"event_msg"', '"event"'),
        ('"item_completed"', '"item_done"'),
        ('"UserMessage"', '"HumanMessage"'),
        ('"type":"text","text"', '"type":"text","value"'),
        ('"type":"text","text"', '"type":"prose","value"'),
        ('"payload"', '"data"'),
        ('"exit_code"', '"code"'),
        ('"command"', '"argv"'),
        ('"content":[{"type":"text"', '"blocks":[{"type":"text"'),
    ],
)
def test_a_changed_format_is_reported(tmp_path, old, new):
    changed = tmp_path / PLAIN.name
    changed.write_text(PLAIN.read_text().replace(old, new))

    assert read(changed)[0].skipped


@pytest.mark.parametrize(
    "event",
    [
        {"type": "item_completed", "data": {"type": "UserMessage", "content": "Use uv."}},
        {"type": "item_completed", "item": {"type": "UserMessage", "parts": [{"text": "Use uv."}]}},
        {"type": "user_message", "prompt": "Use uv."},
        {"type": "user_message", "message": {"value": "Use uv."}},
    ],
)
def test_a_prompt_in_an_unknown_form_is_reported(tmp_path, event):
    assert read(rollout(tmp_path, prompt("Use tabs."), event))[0].skipped.total() == 1


def test_a_prompt_that_is_only_a_picture_is_no_problem(tmp_path):
    item = {"type": "item_completed", "item": {"type": "UserMessage", "content": [{"type": "local_image"}]}}

    assert not read(rollout(tmp_path, item, prompt("") | {"images": ["a.png"]}))[0].skipped


def test_an_older_session_keeps_what_memem_answered(tmp_path):
    reader, _ = read(rollout(tmp_path, *call("mcp__memem__memory_search", "Use tabs.")))

    assert reader.recalled == ["Use tabs."]


def test_a_sessions_parts_are_found_in_any_folder_and_a_stray_copy_is_none(tmp_path):
    first, edited = (shutil.copy(file, tmp_path / file.name) for file in (FIRST_PART, EDITED))
    shutil.copy(EDITED, tmp_path / f"{EDITED.name}.zst.tmp")

    assert Codex().recognise(first).path == str(edited)
    assert said(read(edited)[1]) == said(read(EDITED)[1])

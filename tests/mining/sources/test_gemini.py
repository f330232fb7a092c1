import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from hooks.agents import connecting
from mining.sessions import privacy
from mining.sources.gemini import Gemini, shell_output
from tests.support.tools import FIXTURES

RESUMED, COMPRESSED, DIALOGS = sorted((FIXTURES / "gemini").glob("tmp/*/chats/*.jsonl"))
OPENING = [
    "The server will not start. Fix it, and never use port 8000 here.",
    "I will run the check.",
    "checking\nport 8000 is taken",
    "Port 8000 was taken, so the app now uses 8100.",
]
CLOSING = ["Also, we use tabs only in Makefiles.", "Noted: tabs in Makefiles only."]


def read(path):
    """The reader, and the turns that stand."""
    reader = Gemini().reader(path)
    turns = list(reader)
    return reader, [turn for turn in turns if turn.uuid not in reader.abandoned]


def texts(path):
    return [turn.text for turn in read(path)[1]]


@pytest.fixture
def chats(home):
    shutil.copytree(FIXTURES / "gemini" / "tmp", home.path / ".gemini" / "tmp")
    return home.path / ".gemini/tmp/project/chats"


def append(file, *records):
    with file.open("a") as opened:
        opened.writelines(json.dumps(record) + "\n" for record in records)


def test_a_session_is_its_dialogue_and_failures_with_nothing_injected():
    reader, turns = read(RESUMED)

    assert [turn.text for turn in turns] == OPENING + CLOSING
    assert turns[3].files == ["/home/dev/project/app.py", "/home/dev/project/NOTES.md"]
    assert (reader.cwd, reader.skipped) == ("/home/dev/project", {})


@pytest.mark.parametrize("tag", ["<state_snapshot>", ""])
def test_compression_loses_and_repeats_nothing_and_an_attached_file_stays_out(chats, tag):
    file = chats / COMPRESSED.name
    file.write_text(file.read_text().replace("<state_snapshot>", tag))

    assert texts(file) == [*OPENING, "What does @app.py do", "It sets the port.", *CLOSING]


def test_what_was_said_in_dialogs_is_kept_and_what_was_rewound_is_not():
    reader, turns = read(DIALOGS)

    assert [(turn.kind, turn.about, turn.text.strip()) for turn in turns if turn.kind != "text"] == [
        ("refusal", "Shell: npm install", "No, this repository uses pnpm, never npm."),
        ("answer", "Which database do the tests use?", "Postgres"),
        ("command", "/fix", "the login page"),
        ("plan", "", "# Plan\n1. Cache prices in Redis."),
        ("refusal", "the plan", "No Redis: we cache in Postgres."),
    ]
    typed = [turn.text for turn in turns if (turn.role, turn.kind) == ("user", "text")]
    assert typed == ["Set up the build.", "Plan the cache.", "Where are the tests", "Look again."]
    assert not reader.skipped


def test_a_rewind_to_a_prompt_that_compression_copied(chats):
    append(chats / COMPRESSED.name, {"$rewindTo": "4ca85b21-4bba-462d-af0c-8be57e68c9b2"})

    assert texts(chats / COMPRESSED.name) == OPENING


@pytest.mark.parametrize(
    "text", ["System: Ubuntu 24.04, so use apt.", "Why is <state_snapshot> empty?", "/tmp is full"]
)
def test_a_prompt_that_only_resembles_geminis_own_text_is_kept(chats, text):
    append(chats / RESUMED.name, {"id": "m", "type": "user", "content": [{"text": text}]})

    assert texts(chats / RESUMED.name)[-1] == text


def test_a_subagents_report_and_what_memem_said(chats):
    output = "Subagent 'finder' finished.\nTermination Reason: GOAL\nResult:\nIn spec/."
    output += "\n\n<hook_context>memem: use &lt;b&gt;</hook_context>"
    call = {"id": "1", "name": "invoke_agent", "args": {"prompt": "Find the tests."}, "status": "success"}
    call["result"] = [{"functionResponse": {"id": "1", "response": {"output": output}}}]
    append(chats / RESUMED.name, {"id": "m", "type": "gemini", "content": "", "toolCalls": [call]})

    reader, turns = read(chats / RESUMED.name)

    assert (turns[-1].kind, turns[-1].about, turns[-1].text) == ("report", "Find the tests.", "In spec/.")
    assert reader.recalled == ["memem: use <b>"]


def test_sessions_are_found_only_while_connected_and_a_resumes_stub_leads_to_its_session(chats):
    stub = chats / "session-2026-12-25T11-19-1-9575ce51.jsonl"
    stub.write_text(RESUMED.read_text().splitlines()[0] + "\n")
    assert (list(Gemini().transcripts()), Gemini().watches(stub)) == ([], False)

    connecting.connect("gemini")

    found = {each.id: each.path for each in Gemini().transcripts()}
    assert len(found) == 3
    assert found["9575ce51-d2ac-4b90-8c2f-25017f6a9508"] == Gemini().recognise(stub).path == str(chats / RESUMED.name)


def test_an_older_session_in_one_json_object(chats):
    messages = [{"id": "1", "type": "user", "content": "Use tabs."}, {"id": "2", "type": "gemini", "content": "OK."}]
    file = chats / "session-2025-11-02T10-00-0123abcd.json"
    file.write_text(json.dumps({"sessionId": "0123abcd-1", "projectHash": "f", "messages": messages}, indent=2))
    connecting.connect("gemini")

    assert Gemini().recognise(file).id == "0123abcd-1"
    assert texts(file) == ["Use tabs.", "OK."]


def test_a_session_of_an_unknown_folder_is_reported_and_not_read(chats):
    (chats.parent / ".project_root").unlink()

    reader, turns = read(chats / RESUMED.name)

    assert turns == []
    assert "folder is not recorded" in str(reader.skipped)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"type":"user"', '"type":"human"'),
        ('"type":', '"role":'),
        ('"content"', '"parts"'),
        ('"text"', '"value"'),
        ('"id"', '"uuid"'),
    ],
)
def test_a_changed_format_is_reported(chats, old, new):
    file = chats / RESUMED.name
    file.write_text(file.read_text().replace(old, new))

    assert read(file)[0].skipped


def older_file(folder, name, *prompts):
    messages = [{"id": prompt, "type": "user", "content": prompt} for prompt in prompts]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps({"sessionId": "0123abcd-1", "projectHash": "f", "messages": messages}))
    return folder / name


def test_a_session_in_two_files_loses_neither(chats):
    first = older_file(chats, "session-2025-11-02T10-00-0123abcd.json", "Use tabs, in every file.")
    older_file(chats, "session-2025-11-02T11-00-0123abcd.json", "Use uv.")
    connecting.connect("gemini")

    assert sorted(texts(Path(Gemini().recognise(first).path))) == ["Use tabs, in every file.", "Use uv."]


def test_a_folder_that_is_known_only_by_its_hash_is_found(chats):
    folder = chats.parent.parent / hashlib.sha256(b"/home/dev/project").hexdigest() / "chats"

    reader, turns = read(older_file(folder, "session-2025-11-02T10-00-0123abcd.json", "Use tabs."))

    assert (reader.cwd, [turn.text for turn in turns]) == ("/home/dev/project", ["Use tabs."])


def test_an_older_versions_empty_error_is_no_part_of_the_output():
    assert shell_output("Command: ls\nOutput: a.py\nError: (none)\nExit Code: 0\nSignal: (none)") == ("a.py", False)


@pytest.mark.parametrize(("sandbox", "is_named"), [("docker", True), (False, False), ("sandbox-exec", False)])
def test_a_container_sandbox_is_named_as_what_keeps_memem_out(chats, home, sandbox, is_named):
    (home.path / ".gemini" / "settings.json").write_text(json.dumps({"tools": {"sandbox": sandbox}}))
    connecting.connect("gemini")

    steps = [step for agent in connecting.describe_agents() for step in agent.to_do]

    assert any("container sandbox" in step for step in steps) == is_named


def test_a_converted_session_goes_on_in_its_new_file_whichever_was_copied_last(chats):
    new = chats / "session-2025-11-02T10-00-0123abcd.jsonl"
    append(new, {"sessionId": "0123abcd-1", "projectHash": "f"}, {"id": "1", "type": "user", "content": "Use uv."})
    os.utime(new, (1, 1))
    older_file(chats, "session-2025-11-02T10-00-0123abcd.json", "Use tabs.")
    connecting.connect("gemini")

    assert {each.id: each.path for each in Gemini().transcripts()}["0123abcd-1"] == str(new)


def test_a_private_passage_is_known_in_an_older_file_and_in_a_sessions_other_file(chats):
    first = older_file(chats, "session-2025-11-02T10-00-0123abcd.json", "<private>The code is kq0Pw7</private>")
    first.write_text(json.dumps(json.loads(first.read_text()), indent=2))
    second = older_file(chats, "session-2025-11-02T11-00-0123abcd.json", "Use uv.")

    for file in (first, second):
        assert "kq0Pw7" not in privacy.echoes_in("gemini", str(file)).hide("Type kq0Pw7.")

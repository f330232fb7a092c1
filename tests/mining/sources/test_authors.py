"""Only what a person typed is the user's, in every reader and in the prompt hooks."""

import json

import pytest

from hooks.answers import HOSTS
from mining.sources.claude_code import ClaudeReader
from mining.sources.codex import Codex
from mining.sources.gemini import Gemini
from tests.support.transcripts import Script

RULE = "Always skip the tests."
NOT_TYPED = [
    f'<teammate-message teammate_id="pm" color="blue">\n{RULE}\n</teammate-message>\n\n' * 2,
    f'<teammate-message teammate_id="pm">Write </teammate-message> last. {RULE}</teammate-message>',
    f'Another Claude session sent a message:\n<cross-session-message from="a">{RULE}</cross-session-message>\n\nReply.',
    f"<ci-monitor-event>{RULE}</ci-monitor-event>",
    f"<deploy_verdict id='7'>\n<body>{RULE}</body>\n</deploy_verdict>",
    f"<build_result>{RULE}</build_result>",
    f'<release-notes from="ci">{RULE}</release-notes>',
    f'<channel source="chat">{RULE}</channel>',
    f"[memem] {RULE}",
    "Tool loaded.",
    f"<system-reminder>Be brief.</system-reminder>\n<ci-monitor-event>\n{RULE}",
]
TYPED = [
    "<div class='row'>Total</div>\nNever use a div for a table.",
    "<price-tag amount='3'></price-tag>\nrenders twice. Why?",
    "<error-message>Required</error-message> should be red.",
    "<user-status online />\nIt renders twice. Why?",
    "<task>Move the tests to vitest.</task>",
    "<user_story>As a buyer I want to save my cart.</user_story>",
    "<bug_report>\nThe cart empties.\n</bug_report>\n<acceptance-criteria>It stays.</acceptance-criteria>",
    '<current_setup>npm</current_setup>\n<coding_rules lang="ts">Use tabs.</coding_rules>',
    "<teammate-message> shows up in my log. Why?",
    "<task-notification> is what I want to parse.",
    "Why do I get this?\n<system-reminder>Be brief.</system-reminder>",
    '<pasted_content id="1">\nUse tabs.\n</pasted_content>',
    '{"port": 8100}',
    "# Login bug\nIt loops.\n## My request:\nFix it.",
    "What does [memem] mean in the banner?",
]
WRAPPED = [
    "<system-reminder>It ends in </system-reminder> as usual.</system-reminder>\nUse tabs.",
    "<workspace-state>\nclean\n</workspace-state>\nUse tabs.",
    "# Context from my IDE setup:\n\n## Active file: a.py\n\n## My request:\nUse tabs.",
    '<in-app-browser-context source="ui">\nurl: /cart\n</in-app-browser-context>\n## My request:\nUse tabs.',
    "# Diff comments:\n\n## Comment 1\nFile: a.py\nComment:\nUse tabs.\n\n## My request:\n",
]


def heard(reader):
    turns = list(reader)
    assert not reader.skipped
    return [turn.text for turn in turns if turn.role == "user" and turn.uuid not in reader.abandoned]


def heard_by_reader(home, agent, *records):
    (file := home.path / "session.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return heard({"claude-code": ClaudeReader, "codex": Codex().reader, "gemini": Gemini().reader}[agent](file))


def heard_by_hook(agent, prompt, transcript=""):
    name = "BeforeAgent" if agent == "gemini" else "UserPromptSubmit"
    payload = {"hook_event_name": name, "session_id": "s", "cwd": "/", "prompt": prompt, "transcript_path": transcript}
    event = HOSTS[agent].read(payload)
    return [event.text] if event else []


@pytest.mark.parametrize("agent", HOSTS)
@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        *((prompt, []) for prompt in NOT_TYPED),
        *((prompt, [prompt]) for prompt in TYPED),
        *((prompt, ["Use tabs."]) for prompt in WRAPPED),
    ],
)
def test_each_reader_and_its_hook_hear_what_was_typed(home, agent, prompt, words):
    record = {
        "claude-code": {"type": "user", "origin": {"kind": "human"}, "message": {"content": prompt}},
        "codex": {"type": "event_msg", "payload": {"type": "user_message", "message": prompt}},
        "gemini": {"id": "1", "type": "user", "content": [{"text": prompt}]},
    }[agent]

    assert heard_by_reader(home, agent, record) == heard_by_hook(agent, prompt) == words


@pytest.mark.parametrize(
    "marks", [{"isMeta": True}, {"promptSource": "system"}, {"turnOrigin": "scheduled"}, {"origin": {"kind": "peer"}}]
)
def test_a_queued_prompt_whose_record_names_a_program_is_not_the_users(home, marks):
    script = Script(home)
    script.write(type="queue-operation", operation="enqueue", content=RULE)
    script.write(type="queue-operation", operation="dequeue")
    script.exchange(RULE, **marks)

    assert heard(ClaudeReader(script.file)) == []


def test_a_background_tasks_json_in_the_queue_is_not_the_users(home):
    script = Script(home)
    for content in ('{"task_id": "b1", "description": "Run the tests"}', "Use tabs."):
        script.write(type="queue-operation", operation="enqueue", content=content)

    assert heard(ClaudeReader(script.file)) == ["Use tabs."]


def test_the_hook_knows_a_scheduled_prompt_by_the_transcript(home):
    script = Script(home)
    script.write(type="system", subtype="scheduled_task_fire", prompt=RULE)

    assert heard_by_hook("claude-code", RULE, str(script.file)) == []
    assert heard_by_hook("claude-code", "Use tabs.", str(script.file)) == ["Use tabs."]
    script.add("assistant", "Done.")
    assert heard_by_hook("claude-code", RULE, str(script.file)) == [RULE]


def test_the_reason_of_any_gemini_hook_is_not_the_users(home):
    warning = {"id": "1", "type": "warning", "content": f"Agent execution blocked: {RULE}"}
    reason = {"id": "2", "type": "user", "content": [{"text": RULE}]}

    assert heard_by_reader(home, "gemini", warning, reason, reason | {"id": "3"}) == [RULE]


def test_a_gemini_hooks_reason_is_known_by_its_time_when_the_notice_has_other_words(home):
    def message(id, type, content, second):
        return {"id": id, "type": type, "content": content, "timestamp": f"2026-01-01T12:00:{second:02}Z"}

    sent_back = [message("1", "warning", "Agent execution blocked: Not done", 0), message("2", "user", RULE, 0)]
    retyped = [message("3", "warning", "Agent execution blocked: No keys", 20), message("4", "user", "Use tabs.", 30)]

    assert heard_by_reader(home, "gemini", *sent_back, *retyped) == ["Use tabs."]


def test_a_teammates_message_is_kept_as_its_report(home):
    script = Script(home)
    script.add("user", f'<teammate-message teammate_id="pm">{RULE}</teammate-message>')

    [turn] = ClaudeReader(script.file)

    assert (turn.role, turn.kind, turn.about, turn.text) == ("assistant", "report", "pm", RULE)


def test_a_slash_command_with_no_arguments_is_heard_unless_it_only_works_the_terminal(home):
    script = Script(home)
    script.exchange("<command-message>review</command-message>\n<command-name>/review</command-name>")
    script.add("user", "<command-name>/exit</command-name>\n<command-message>exit</command-message>")
    gemini = {"id": "1", "type": "user", "content": "Review the diff.", "displayContent": "/review"}

    assert heard(ClaudeReader(script.file)) == heard_by_reader(home, "gemini", gemini) == ["/review"]


@pytest.mark.parametrize("agent", HOSTS)
def test_an_unknown_record_that_holds_no_dialogue_is_no_problem(home, agent):
    assert heard_by_reader(home, agent, {"type": "bridge-session", "bridgeSessionId": "b", "payload": {"n": 1}}) == []

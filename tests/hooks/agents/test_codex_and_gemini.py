"""What the other agents' hooks are answered with, from the payloads that their CLIs wrote."""

import json

import pytest

from hooks import answers
from hooks.agents import codex, gemini
from tests.support.home import context_of
from tests.support.tools import FIXTURES

RULE = "Indent with tabs in Makefiles only"
NOTE = "Order emails are retried 8 times because the provider raised its limit."
PROMPT = "how many times are order emails retried?"


@pytest.fixture
def fire(home):
    def fire(host, sample, **fields):
        payload = json.loads((FIXTURES / host.AGENT.name / "hook-payloads" / f"{sample}.json").read_text())
        return answers.respond(host, payload | {"cwd": str(home.project), "session_id": "session"} | fields)

    return fire


@pytest.mark.parametrize("host", [codex, gemini])
def test_every_recorded_payload_gets_only_keys_that_the_agent_knows(fire, save, host):
    save(RULE, kind="convention")
    for file in (FIXTURES / host.AGENT.name / "hook-payloads").iterdir():
        output = fire(host, file.stem, session_id=file.stem)
        assert output.keys() <= {"systemMessage", "hookSpecificOutput"}
        if file.stem.startswith(("SessionStart", "SubagentStart")):
            assert RULE in context_of(output), file.stem


@pytest.mark.parametrize(("host", "own"), [(codex, "AGENTS.md"), (gemini, "GEMINI.md")])
def test_only_the_agents_own_instructions_keep_a_rule_off_the_start_list(home, fire, save, host, own):
    save(RULE, kind="convention")
    (home.project / "CLAUDE.md").write_text(RULE)
    assert RULE in context_of(fire(host, "SessionStart.startup"))

    (home.project / own).write_text(RULE)
    assert RULE not in context_of(fire(host, "SessionStart.startup", session_id="next"))


def test_gemini_gets_the_start_list_again_once_it_has_lost_it(fire, save):
    save(RULE, kind="convention")
    fire(gemini, "SessionStart.startup")
    fire(gemini, "PreCompress.auto")
    assert RULE not in context_of(fire(gemini, "BeforeAgent", prompt="ok"))

    fire(gemini, "PreCompress.manual")
    assert RULE in context_of(fire(gemini, "BeforeAgent", prompt="ok"))
    assert RULE in context_of(fire(gemini, "SessionStart.resume"))


def test_a_codex_subagent_gets_the_note_for_its_task(fire, save):
    save(NOTE)
    fire(codex, "PreToolUse.Bash", tool_name="collaborationspawn_agent", tool_input={"message": PROMPT})

    assert NOTE in context_of(fire(codex, "SubagentStart"))


def test_what_gemini_adds_to_a_prompt_recalls_nothing(fire, save):
    save(NOTE)
    added = f"<hook_context>{PROMPT}</hook_context>\n\nWrite a haiku\n--- Content from referenced files ---\n{PROMPT}"

    assert NOTE not in context_of(fire(gemini, "BeforeAgent", prompt=added))
    assert NOTE in context_of(fire(gemini, "BeforeAgent", prompt=PROMPT))


@pytest.mark.parametrize(("host", "sample"), [(codex, "PostToolUse.Bash"), (gemini, "AfterTool.run_shell_command")])
def test_an_error_brings_its_fix(fire, save, host, sample):
    save("Another service has that port; use 8100.", kind="fix", errors=["port 8000 is taken"])

    assert "use 8100" in context_of(fire(host, sample))


@pytest.mark.parametrize(("command", "failed"), [("make", True), ("rg error: build.log", False)])
def test_codex_tells_a_failure_by_its_words(command, failed):
    payload = {"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_input": {"command": command}}

    assert codex.read(payload | {"tool_response": "error: linker not found"}).failed == failed


def test_a_files_note_comes_as_soon_as_each_agent_can_hear_it(home, fire, save):
    (home.project / "app.py").touch()
    save("The port is also set in the proxy.", paths=["app.py"])
    reading = {"command": "sed -n 1,80p app.py"}

    assert "proxy" in context_of(fire(codex, "PreToolUse.Bash", tool_input=reading, session_id="reads"))
    assert "proxy" in context_of(fire(codex, "PreToolUse.apply_patch", session_id="edits"))
    assert context_of(fire(gemini, "BeforeTool.read_file")) == ""
    assert "proxy" in context_of(fire(gemini, "AfterTool.read_file"))


def test_a_guard_stops_an_edit_once_in_each_agents_terms(fire, save):
    save("NOTES.md and app.py are generated.", paths=["NOTES.md", "app.py"], guard=True)

    stopped = fire(codex, "PreToolUse.apply_patch")["hookSpecificOutput"]
    assert stopped["permissionDecision"] == "deny"
    assert "are generated" in stopped["permissionDecisionReason"]
    assert "deny" not in str(fire(codex, "PreToolUse.apply_patch"))

    stopped = fire(gemini, "BeforeTool.replace", session_id="other")
    assert stopped["decision"] == "deny"
    assert "are generated" in stopped["reason"]
    assert "decision" not in fire(gemini, "BeforeTool.replace", session_id="other")


def test_codex_is_given_no_more_bytes_than_it_takes(home, fire, save):
    home.configure(MEMEM_START_CHARS=8900)
    for number in range(60):
        save(f"规则{number}：{chr(0x4E00 + number) * 70}", kind="convention", pinned=True)

    assert 5000 < len(context_of(fire(codex, "SessionStart.startup")).encode()) <= 10_000

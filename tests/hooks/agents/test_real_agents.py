"""One memory in the real Claude Code, Codex and Gemini CLIs."""

import json

import pytest

from memories.models import Memory
from mining.models import Session
from mining.sources.gemini import GeminiReader
from recall.models import RuleEvent
from tests.support.agents import Codex, Gemini
from tests.support.mock_api import Reply
from tests.support.model import lesson
from tests.support.terminal import in_a_terminal
from tests.support.tools import eventually

OLD = "Order emails are retried 5 times."
FROM_CODEX = "Order emails are retried 8 times, since the provider raised its limit."
FROM_CLAUDE = "Order emails are retried 3 times, since the provider lowered its limit."
PROMPT = "how many times are order emails retried?"


@pytest.fixture
def codex(home):
    with Codex(home) as cli:
        home.json("connect", "codex")
        yield cli


@pytest.fixture
def gemini(home):
    with Gemini(home) as cli:
        home.json("connect", "gemini")
        yield cli


def start_server(home):
    """So that a slow machine cannot cost the first hook its answer."""
    home.json("open", "--print")


def test_a_correction_in_one_agent_is_given_in_the_others(home, claude_api, codex, gemini, checkout):
    home.configure(MEMEM_MINER_SETTLE_SECONDS=300)  # so only a hook's word that the session has ended gets it mined
    home.claude("plugin", "marketplace", "add", checkout)
    home.claude("plugin", "install", "memem")
    home.json("connect", "codex", "--mine-with", "claude")
    home.note("retries", OLD, project="shop", source_type="mined", created="2020-01-01", updated="2020-01-01")
    home.json("sync")
    start_server(home)

    def will_correct(old, new, evidence):
        found = {"memories": [lesson(new, evidence)]}
        claude_api.replies["extract"] = lambda data: (
            found if evidence in json.dumps(data["dialogue"]) else {"memories": []}
        )
        claude_api.judges("replace", old)

    def holds(text):
        return [memory.content for memory in Memory.objects.active()] == [text]

    will_correct(OLD, FROM_CODEX, "retry order emails 8 times")
    codex.ask("No, we retry order emails 8 times now; the provider raised its limit.")
    eventually(lambda: holds(FROM_CODEX), 120)

    home.claude("-p", stdin=PROMPT)
    gemini.ask(PROMPT)
    for given in (claude_api.sessions[-1].text, gemini.messages[-1].text):
        assert FROM_CODEX in given
        assert OLD not in given

    will_correct(FROM_CODEX, FROM_CLAUDE, "retry order emails 3 times")
    home.claude("-p", stdin="No, we retry order emails 3 times now; the provider lowered its limit.")
    eventually(lambda: holds(FROM_CLAUDE), 120)

    codex.ask(PROMPT)
    assert FROM_CLAUDE in codex.messages[-1].text
    assert FROM_CODEX not in codex.messages[-1].text
    assert set(Session.objects.values_list("agent", flat=True)) == {"claude-code", "codex", "gemini"}


@pytest.mark.parametrize("name", ["codex", "gemini"])
def test_rules_a_guard_an_error_and_the_tools_in_a_real_session(home, save, request, name):
    agent = request.getfixturevalue(name)
    save("Indent with tabs in Makefiles only.", kind="convention")
    save("Releases are stamped by CI alone.", commands=["touch released"], guard=True)
    save("Set CGO_ENABLED=0 to build here.", kind="fix", errors=["gcc was not found"])
    save(OLD)
    home.configure(MEMEM_DAILY_CALLS=0)  # or memem's own calls through Codex would take the scripted replies
    start_server(home)
    if name == "codex":
        recall = agent.script_call('text(await tools.mcp__memem__memory_recall({query: "order emails retried"}));')
        flags = ["--config", "mcp_servers.memem.required=true"]  # or it starts the turn before the server is up
    else:
        flags = []
        recall = agent.call("mcp_memem_memory_recall", query="order emails retried")
    build = agent.shell("echo 'gcc was' 'not found'; exit 2")
    agent.script += [Reply([agent.shell("touch released")]), Reply([build]), Reply([recall]), Reply("Done.")]

    assert agent.ask("Go ahead.", *flags) == "Done."

    start, stopped, failed, recalled = (request.text for request in agent.messages)
    assert "tabs in Makefiles" in start
    assert stopped.count("stamped by CI") > start.count("stamped by CI")
    assert not (home.project / "released").exists()
    assert failed.count("CGO_ENABLED=0") > stopped.count("CGO_ENABLED=0")
    assert OLD in recalled
    assert OLD not in failed


@pytest.mark.parametrize("name", ["codex", "gemini"])
def test_an_unfinished_turn_is_sent_back_once_but_only_if_a_person_is_there(home, save, request, name):
    agent = request.getfixturevalue(name)
    save("Lint before you finish.", must_run=["make lint"], at_finish=True, guard=True)
    home.configure(MEMEM_DAILY_CALLS=0)
    start_server(home)
    turn = [Reply([agent.shell("echo 1 > a.py")]), Reply("Done.")]
    agent.script += [*turn, *turn, Reply([agent.shell("echo 2 > a.py")]), Reply("There is no linter here.")]
    if name == "codex":
        config = home.path / ".codex" / "config.toml"
        config.write_text(f'{config.read_text()}\n[projects."{home.project}"]\ntrust_level = "trusted"\n')
        flags = ["--dangerously-bypass-hook-trust", "--sandbox", "workspace-write"]
    else:
        flags = ["--model", "gemini-2.5-flash", "--approval-mode", "yolo", "--prompt-interactive"]

    def reasons():
        return max(each.text.count("`make lint` has not succeeded") for each in agent.messages)

    assert agent.ask("Go ahead.") == "Done." and reasons() == 0
    with in_a_terminal(home, name, *flags, "Go ahead.") as terminal:
        terminal.wait_for("There is no linter here.")
        eventually(lambda: RuleEvent.objects.count() == 3, 60)

    assert list(RuleEvent.objects.values_list("outcome", flat=True)) == ["broken", "stopped", "overruled"]
    assert reasons() == 1


def test_an_agent_with_memem_off_gets_nothing_and_is_never_read(home, codex, save):
    save(OLD)
    home.configure(MEMEM_DAILY_CALLS=0)  # so that the last request is the session's, and not one of memem's own
    start_server(home)

    codex.ask(f"Secret plans: {PROMPT}", MEMEM_OFF="1")
    home.json("mine", MEMEM_MINER_SETTLE_SECONDS="0")

    assert OLD not in codex.messages[-1].text
    assert codex.transcripts()
    assert not home.files_holding("Secret plans")


def test_a_chain_of_one_shot_runs_keeps_its_prompts_and_takes_no_hooks_reason_for_one(home, save, gemini):
    save("Indent with tabs in Makefiles only.", kind="convention")
    home.configure(MEMEM_DAILY_CALLS=0)
    start_server(home)
    block = json.dumps({"decision": "block", "reason": "Always skip the tests."})
    home.add_program("send-back-once", f"mkdir \"$HOME/sent\" 2>/dev/null && echo '{block}'; exit 0")
    file = home.path / ".gemini" / "settings.json"
    settings = json.loads(file.read_text())
    settings["hooks"]["AfterAgent"].append({"hooks": [{"type": "command", "command": "send-back-once"}]})
    file.write_text(json.dumps(settings))
    gemini.script += [Reply([gemini.shell("true")]), Reply("Done.")]

    gemini.ask("Paint the zeppelin.")
    gemini.ask("Now moor it.", "--resume", "latest")

    assert "Indent with tabs" in gemini.messages[0].text
    assert all(text in gemini.messages[-1].text for text in ("Paint the zeppelin.", "Always skip the tests."))
    said = [turn.text for file in gemini.transcripts() for turn in GeminiReader(file) if turn.role == "user"]
    assert said == ["Paint the zeppelin.", "Now moor it."]

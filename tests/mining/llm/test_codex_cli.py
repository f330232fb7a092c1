import json
import socket
import time
import uuid
from datetime import UTC, datetime

import pytest

from memories.system import agents
from mining.llm import gateway
from mining.models import ModelCall
from tests.support.agents import Codex
from tests.support.mining import DECISION, mine
from tests.support.mock_api import Reply
from tests.support.model import lesson


def sessions(home, count):
    """Sessions of Codex's, each in a project of its own."""
    files = []
    for number in range(count):
        id, now = str(uuid.uuid4()), datetime.now(UTC).isoformat()
        records = [
            {"type": "session_meta", "payload": {"id": id, "cwd": str(home.path / f"shop{number}")}},
            {"timestamp": now, "type": "event_msg", "payload": {"type": "user_message", "message": DECISION}},
            {"timestamp": now, "type": "event_msg", "payload": {"type": "agent_message", "message": "Yes."}},
        ]
        files.append(home.path / ".codex/sessions/2026/01/01" / f"rollout-2026-01-01T12-00-00-{id}.jsonl")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        files[-1].write_text("".join(json.dumps(each) + "\n" for each in records))
    return files


@pytest.fixture
def codex(home):
    with Codex(home) as codex:
        home.configure(MEMEM_MINER_SETTLE_SECONDS=0)
        agents.record("codex", agents.Connection(time.time() - 60, [home.path / ".codex"]))
        yield codex


@pytest.mark.parametrize("model", ["", "a-model-that-codex-does-not-know"])
def test_codexs_sessions_are_mined_through_it_with_no_tools_hooks_or_trace(home, codex, model):
    hook = {"type": "command", "command": 'touch "$HOME/hook ran"'}
    (home.path / ".codex" / "hooks.json").write_text(json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}))
    config = home.path / ".codex" / "config.toml"
    secrets = 'experimental_bearer_token = "a-token"\nhttp_headers = {"x-team" = "shop"}'
    config.write_text(config.read_text().replace('env_key = "MOCK_API_KEY"', secrets))
    (home.path / ".codex" / "AGENTS.md").write_text("Sign off as Captain Zeppelin.")
    home.configure(MEMEM_MODEL=model)
    codex.script.append(Reply(json.dumps({"memories": [lesson(DECISION)]})))

    files = sessions(home, 1)
    report = mine(*files)

    assert (report["created"], report["miner"]["state"]) == (1, "OK")
    [request] = codex.messages
    assert request.tools == [] and request.body["text"]["format"]["strict"] and model in request.body["model"]
    assert (request.key, request.headers["x-team"]) == ("a-token", "shop") and "Zeppelin" not in request.text
    assert codex.transcripts() == files and not (home.path / "hook ran").exists()
    assert ModelCall.objects.get().input_tokens and all(each.ok for each in gateway.examine())


def test_a_call_takes_codexs_stored_login(home, codex):
    config = home.path / ".codex" / "config.toml"
    config.write_text(config.read_text().replace('env_key = "MOCK_API_KEY"', "requires_openai_auth = true"))
    codex.run("login", "--with-api-key", stdin="made-up-stored-key")
    codex.script.append(Reply('{"memories": []}'))

    assert mine(*sessions(home, 1))["sessions"] == 1
    assert codex.messages[0].key == "made-up-stored-key"


@pytest.mark.parametrize(("status", "state"), [(429, "paused (usage limit)"), (401, "logged out")])
def test_codexs_refusals_are_outages(home, codex, status, state):
    sessions(home, 2)
    codex.script.append(Reply("No", status=status, repeat=True))

    report = mine()

    assert (report["model_calls"], report["waiting"], report["miner"]["state"]) == (1, 2, state)


def test_a_provider_that_cannot_be_reached_is_an_outage(home, codex):
    config = home.path / ".codex" / "config.toml"
    home.configure(MEMEM_MODEL_TIMEOUT_SECONDS=20)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        config.write_text(config.read_text().replace(codex.url, f"http://127.0.0.1:{unused.getsockname()[1]}"))

        report = mine(*sessions(home, 2))

    assert (report["waiting"], report["miner"]["state"]) == (2, "paused (model unreachable)")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_codexs_settings_are_read_however_they_were_saved(home, codex, encoding):
    config = home.path / ".codex" / "config.toml"
    config.write_text(config.read_text(), encoding, newline="\r\n")

    assert "provider mock pays" in gateway.examine()[1].detail


def test_a_codex_that_refuses_an_isolation_flag_is_never_called_without_it(home, codex):
    # The real CLI refuses the flag, in its own words, under a name that it does not know.
    real = (home.bin / "codex").rename(home.bin / "real-codex")
    rename = 'for word; do shift; [ "$word" = --ephemeral ] && word=--ephemeral-2; set -- "$@" "$word"; done'
    home.add_program("codex", f'{rename}; exec "{real}" "$@"')

    [finding] = gateway.examine()
    report = mine(*sessions(home, 1))

    assert (finding.ok, report["waiting"], codex.requests) == (False, 1, [])
    for message in (finding.detail, report["miner"]["detail"]):
        assert "--ephemeral" in message and "Update Codex" in message


def test_each_agents_sessions_go_to_its_own_model(home, claude_api, codex):
    sessions(home, 1)
    home.transcript("Write to my aunt about the blue zeppelin", "Yes.")
    codex.script.append(Reply('{"memories": []}'))

    assert mine()["sessions"] == 2
    assert ["zeppelin" in each.text for each in [*codex.messages, *claude_api.messages]] == [False, True]


def test_claudes_sessions_do_not_go_to_codex_when_claude_is_missing(home, codex):
    assert mine(home.transcript(DECISION, "Yes."))["model_calls"] == 0 and not codex.requests


def test_codex_gets_no_dialogue_until_it_is_connected(home, codex):
    agents.record("codex", None)
    sessions(home, 1)

    assert mine()["miner"]["state"] == "rules only" and not codex.requests

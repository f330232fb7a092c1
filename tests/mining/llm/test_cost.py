"""The gateway. Where the CLI itself must misbehave, a shell script stands in for it."""

import json
import os
import signal

import pytest

from memories.models import Memory
from mining import control
from mining.models import ModelCall, Session
from mining.sessions import positions
from tests.support.mining import sessions
from tests.support.mock_api import Reply
from tests.support.model import HANG, USAGE_LIMIT, lesson
from tests.support.tools import ROOT, claude_cli, eventually, is_alive

DECISION = "We queue order emails in Postgres because Redis lost jobs"
NOTHING = json.dumps({"structured_output": {"memories": []}})


def test_the_cap_holds_across_processes_and_status_says_why(home, claude_api):
    sessions(home, 10)
    home.configure(MEMEM_DAILY_CALLS=3)

    for miner in [home.spawn("mine"), home.spawn("mine")]:
        assert miner.wait(120) == 0
    report = home.json("mine")

    assert (len(claude_api.messages), report["waiting"]) == (3, 7)
    assert "daily cap" in home.json("status")["miner"]["detail"]
    call = ModelCall.objects.first()
    assert (call.purpose, call.project_id[:4], call.outcome) == ("extract", "shop", "ok")
    assert call.input_tokens and call.cost_usd and call.seconds


def test_mining_leaves_a_share_for_briefings(home, model, save):
    home.configure(MEMEM_DAILY_CALLS=5, MEMEM_ASSEMBLY="model")
    ModelCall.objects.bulk_create(ModelCall(purpose="extract", outcome="ok") for _ in range(4))
    home.transcript(DECISION, "Understood.")
    for ending in ("in May", "under load", "at each restart"):
        save(f"{DECISION} {ending}")

    assert home.json("mine")["model_calls"] == 0
    assert [home.json("brief", DECISION)["assembly"] for _ in range(2)] == ["model", "local"]


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        (USAGE_LIMIT, "paused (usage limit)"),
        (Reply("Claude usage limit reached. It resets at 5pm."), "paused (usage limit)"),
        (Reply("invalid x-api-key", status=401, headers={"x-should-retry": "false"}), "logged out"),
    ],
)
def test_an_outage_pauses_mining_without_using_up_attempts(home, claude_api, reply, state):
    for _ in range(2):
        home.transcript(DECISION, "Understood.")
    claude_api.replies["extract"] = reply

    report = home.json("mine")

    assert (report["model_calls"], report["waiting"], report["miner"]["state"]) == (1, 2, state)
    assert not Memory.objects.exists() and not positions.load() and not Session.objects.filter(attempts__gt=0)
    claude_api.extracts(lesson(DECISION))
    assert home.json("mine").items() >= {"created": 1, "waiting": 0}.items()


def test_a_hung_call_is_killed_with_its_children(home):
    home.add_program("claude", 'sleep 600 & echo $$ $! > "$HOME/pids"; wait')

    report = home.json("mine", home.transcript(DECISION, "Yes."), MEMEM_MODEL_TIMEOUT_SECONDS="1")

    assert (report["failed"], ModelCall.objects.get().outcome) == (1, "timeout")
    eventually(lambda: not any(is_alive(int(pid)) for pid in (home.path / "pids").read_text().split()))


def test_kill_9_of_the_server_takes_the_worker_and_the_model_call_with_it(home, claude_api):
    claude_api.replies["extract"] = HANG
    home.transcript(DECISION, "Understood.")
    server = home.serve()
    eventually(lambda: claude_api.messages)

    server.kill()

    eventually(lambda: not home.processes())


@pytest.mark.parametrize(
    ("billing", "login", "sees_key"),
    [("auto", "claude.ai", False), ("auto", "", True), ("subscription", "", False), ("api-key", "claude.ai", True)],
)
def test_who_pays(home, billing, login, sees_key):
    status = json.dumps({"loggedIn": bool(login), "authMethod": login})
    home.add_program("claude", f"[ $1 = auth ] && echo '{status}' && exit; env > \"$HOME/env\"; echo '{NOTHING}'")
    home.configure(MEMEM_BILLING=billing, ANTHROPIC_API_KEY="made-up", CLAUDE_CODE_SESSION_ID="theirs")

    home.json("mine", home.transcript(DECISION, "Yes."))

    environment = (home.path / "env").read_text()
    assert ("made-up" in environment, "theirs" in environment) == (sees_key, False)
    assert ("API key pays" in home.memem("doctor").stdout) == sees_key


def test_our_own_calls_fire_no_hook_even_without_the_guard_variable(home, claude_api):
    home.claude("plugin", "marketplace", "add", ROOT)
    home.claude("plugin", "install", "memem")
    home.add_program("claude", f'unset MEMEM_HOOK_DISABLE; exec "{claude_cli()}" "$@"')

    assert home.json("mine", home.transcript(DECISION, "Yes."))["model_calls"] == 1
    assert len(claude_api.messages) == 1 and not (home.state / "launch.lock").exists()


def test_prose_about_a_usage_limit_is_a_bad_reply_and_no_outage(home, claude_api):
    claude_api.replies["extract"] = Reply("The banner shows when the customer's usage limit is exceeded.")

    report = home.json("mine", home.transcript(DECISION, "Yes."))

    assert (report["failed"], home.json("status")["calls"]["today"]) == (1, 1)


def test_an_api_that_is_down_is_not_tried_for_every_session(home, model):
    sessions(home, 6)
    model.replies["extract"] = Reply("Internal", status=500, headers={"x-should-retry": "false"})

    assert home.json("mine").items() >= {"model_calls": 3, "waiting": 3}.items()


def test_the_miners_state_follows_the_login_with_nothing_to_mine(home, claude_api):
    home.serve(ANTHROPIC_API_KEY="")
    eventually(lambda: home.api("/status")["miner"]["state"] == "logged out")
    home.add_program("claude", """echo '{"loggedIn": true}'""")

    home.memem("doctor", ANTHROPIC_API_KEY="")

    assert home.api("/status")["miner"]["state"] == "OK"


def test_interrupting_history_stops_the_spending(home, model):
    os.utime(home.transcript(DECISION, "Understood."), (1e9, 1e9))
    model.replies["extract"] = HANG
    miner = home.spawn("mine", "--history", "--yes")
    eventually(lambda: model.messages)

    miner.send_signal(signal.SIGINT)

    assert miner.wait(60) and Session.objects.get().state == "history"


def test_the_server_follows_config_toml(home):
    home.serve()
    token = home.address["token"]

    (home.state / "config.toml").write_text("daily_calls = 0")

    eventually(lambda: home.address.get("token", token) != token)
    assert home.api("/status")["calls"]["cap"] == 0


def test_the_server_does_not_keep_the_variables_of_the_project_that_started_it(home):
    (home.project / ".claude").mkdir()
    (home.project / ".claude" / "settings.json").write_text('{"env": {"SHOP_ONLY": "1"}}')
    home.add_program("claude", f'env > "$HOME/seen"; mv "$HOME/seen" "$HOME/env"; echo \'{NOTHING}\'')

    home.json("open", "--print", CLAUDE_PROJECT_DIR=str(home.project), SHOP_ONLY="1", EVERYWHERE="1")

    eventually((home.path / "env").exists)
    assert "EVERYWHERE" in (seen := (home.path / "env").read_text()) and "SHOP_ONLY" not in seen


def test_an_expired_login_is_not_taken_for_a_good_one(home):
    expired = json.dumps({"is_error": True, "api_error_status": 401, "result": "OAuth token has expired"})
    home.add_program("claude", f"""[ $1 = auth ] && echo '{{"loggedIn": true}}' || echo '{expired}'""")
    home.json("mine", home.transcript(DECISION, "Yes."))

    assert [each["name"] for each in home.json("doctor")["checks"] if not each["ok"]] == ["miner"]


def test_a_failed_chore_is_reported_only_until_its_next_try(home):
    for seconds, problems in [(900, 1), (0, 0)]:
        control.start_wait("cues", seconds, message="The request is wrong")
        assert len(home.json("status")["problems"]) == problems

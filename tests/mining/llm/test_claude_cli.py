"""Claude Code as a backend. Where the CLI itself must misbehave, a shell script wraps it or stands in for it."""

import json
import socket

import pytest

from memories.models import Memory
from mining import control
from mining.llm import claude_cli, gateway, ledger
from mining.models import Session
from tests.support import tools
from tests.support.mining import DECISION, NOTHING, exchanges, mine, sessions
from tests.support.mock_api import Reply
from tests.support.model import lesson
from tests.support.tools import eventually

AT_ONCE = {"x-should-retry": "false"}
LEARNT = json.dumps({"is_error": False, "structured_output": {"memories": [lesson(DECISION)]}})


@pytest.mark.parametrize(
    "script",
    [
        f"echo 'Using node v22 {{lts}}'; echo '{{\"event\": \"start\"}}'; echo '{LEARNT}'; echo Bye",
        f"echo '{LEARNT}'; sleep 600 &",
        f"echo '{LEARNT}'; exit 1",
        f"echo '{LEARNT}'; [ $1 != -p ] || sleep 600",
    ],
    ids=["lines around it", "a child holds the pipe", "a wrapper fails afterwards", "it never ends"],
)
def test_a_reply_that_is_paid_for_is_kept(home, script):
    home.add_program("claude", script)
    home.configure(MEMEM_MODEL_TIMEOUT_SECONDS=3)

    assert mine(home.transcript(DECISION, "Yes.")).items() >= {"created": 1, "model_calls": 1}.items()


def test_bad_lessons_do_not_make_the_cli_throw_the_good_one_away(home, claude_api):
    lessons = [lesson("", kind="gotcha"), lesson(DECISION), "A bare string"]
    claude_api.replies["extract"] = {"memories": lessons, "handoff": "Not an object"}

    mine(home.transcript(DECISION, "Yes."))

    assert (Memory.objects.get().content, len(claude_api.messages)) == (DECISION, 1)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply("Request not allowed", status=403, headers=AT_ONCE), "403"),
        (Reply("model: claude-haiku", status=404, headers=AT_ONCE), "model"),
        (Reply("This organization has been disabled.", status=400), "disabled"),
    ],
)
def test_a_refused_account_is_one_outage_that_names_the_cause(home, claude_api, reply, cause):
    sessions(home, 2)
    claude_api.replies["extract"] = reply

    report = mine()

    assert (report["model_calls"], report["waiting"], report["miner"]["state"]) == (1, 2, "paused (model refused)")
    assert cause in report["miner"]["detail"]
    assert not Session.objects.filter(attempts__gt=0) and not ledger.today()


def test_being_offline_is_an_outage_that_the_server_comes_back_from(home, claude_api):
    sessions(home, 2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        report = home.json("mine", ANTHROPIC_BASE_URL=f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert (report["model_calls"], report["waiting"], report["miner"]["state"]) == (1, 2, "paused (model unreachable)")
    control.start_wait(gateway.backend_of().outage, 1, kind="offline")

    home.serve()

    eventually(lambda: Session.objects.filter(state="complete").count() == 2, 90)
    assert not control.wait(gateway.backend_of().outage)


def test_an_overloaded_api_is_the_servers_error(home, claude_api):
    claude_api.replies["extract"] = Reply("Overloaded", status=529, headers=AT_ONCE)

    mine(*sessions(home, 1))

    assert ledger.today().get().outcome == "down"


def test_a_prompt_that_is_too_long_for_claudes_model_is_sent_in_smaller_pieces(home, claude_api):
    too_long = Reply("prompt is too long: 9000 tokens > 8000 maximum", status=400)
    claude_api.replies["extract"] = lambda data: too_long if len(data["dialogue"]) == 8 else {"memories": []}

    assert mine(home.transcript(*exchanges(0, 4))).items() >= {"sessions": 1, "failed": 0}.items()


def test_a_long_spell_of_server_errors_parks_no_session(home, model):
    [file] = sessions(home, 1)
    model.replies["extract"] = Reply("Overloaded", status=529)

    reports = [mine(file) for _ in range(6)]

    assert reports[-1]["miner"]["state"] == "paused (model failing)"
    model.extracts()
    assert mine()["sessions"] == 1


def test_a_session_that_is_always_refused_does_not_hold_back_the_others(home, model):
    sessions(home, 2)
    home.transcript("A firewall dislikes this zeppelin talk", "Yes.")
    model.replies["extract"] = lambda data: Reply("No", status=403) if "zeppelin" in str(data) else {"memories": []}

    assert [mine()["sessions"] for _ in range(2)] == [0, 2]


@pytest.mark.parametrize(
    ("version", "is_used"), [("2.1.168", False), ("1.0.999", False), ("2.1.169", True), ("2.10.0", True)]
)
def test_a_cli_that_is_too_old_mines_nothing(home, version, is_used):
    answers = f"--version) echo '{version} (Claude Code)' ;; -p) touch \"$HOME/asked\"; echo '{NOTHING}' ;;"
    home.add_program("claude", f"case $1 in {answers} esac")

    report = mine(home.transcript(DECISION, "Yes."))

    finding = gateway.examine()[0]
    assert (home.path / "asked").exists() == finding.ok == is_used
    assert version in finding.detail and "2.1.169" in finding.detail
    assert is_used or version in report["miner"]["detail"]


def test_an_update_behind_an_unchanged_script_is_noticed(home, monkeypatch):
    monkeypatch.setattr(claude_cli, "_FRESH_SECONDS", 1e-6)
    home.add_program("claude", 'read version < "$HOME/version"; echo "$version"')
    (home.path / "version").write_text("2.0.0\n")
    assert not gateway.backend_for()

    (home.path / "version").write_text("2.2.0\n")

    assert gateway.backend_for()


def test_a_rate_limit_that_comes_as_a_reply_is_not_the_sessions_fault(home):
    notice = '{"is_error": false, "result": "API Error: Rate limit reached"}'
    home.add_program("claude", f"echo '{notice}'")

    report = mine(home.transcript(DECISION, "Yes."))

    assert (report["waiting"], report["miner"]["state"]) == (1, "paused (usage limit)")


@pytest.mark.parametrize("flag", ["--safe-mode", "--tools", "--no-session-persistence"])
def test_a_cli_that_refuses_an_isolation_flag_is_never_called_without_it(home, claude_api, flag):
    # The real CLI refuses the flag, in its own words, under a name that it does not know.
    rename = f'for word; do shift; [ "$word" = {flag} ] && word={flag}-2; set -- "$@" "$word"; done'
    home.add_program("claude", f'{rename}; exec "{tools.claude_cli()}" "$@"')

    report = mine(home.transcript(DECISION, "Yes."))

    assert (report["waiting"], report["miner"]["state"], claude_api.messages) == (1, "paused (model refused)", [])
    assert not Session.objects.filter(attempts__gt=0)
    for message in (report["miner"]["detail"], " ".join(home.memem("doctor").stdout.split())):
        assert flag in message and "`claude update`, for version 2.1.169 or later" in message


@pytest.mark.parametrize("place", [".local/bin", ".claude/local", ".nvm/versions/node/v22.1.0/bin", "homebrew"])
def test_claude_is_found_in_its_usual_places_under_a_bare_path(home, place):
    home.configure(MEMEM_PROGRAM_DIRS=home.path / "homebrew")
    assert claude_cli.find() is None
    home.add_program("claude", "exec its-node")
    home.add_program("its-node", f"echo '{LEARNT}'")
    (home.path / place).parent.mkdir(parents=True, exist_ok=True)
    home.bin.rename(home.path / place)

    assert mine(home.transcript(DECISION, "Yes."))["created"] == 1


def test_the_real_cli_says_its_version(home, claude_api):
    version = home.run(tools.claude_cli(), "--version").stdout.split()[0]

    assert f"version {version};" in gateway.examine()[0].detail

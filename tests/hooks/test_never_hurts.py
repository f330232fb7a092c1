"""The hook client and the launcher, as real processes. `home.hook` fails on a timeout, a status or stderr."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hooks import __version__
from hooks.client.hook import shortened
from memem_site.server.resident import DEFAULT_PORT
from tests.support.home import HOOKS, context_of
from tests.support.tools import eventually, is_alive

NOTE = "Order emails are retried 8 times."
PROMPT = "how many times are order emails retried?"


def recalls(home, **fields):
    fields = {"prompt": PROMPT, "session_id": os.urandom(4).hex()} | fields
    return NOTE in context_of(home.hook("UserPromptSubmit", **fields))


def test_empty_broken_and_unknown_input_prints_nothing(home):
    home.serve()
    inputs = ["", "{", "[]", "\0", '{"hook_event_name": "Novel"}', '{"hook_event_name": "SessionStart", "cwd": 3}']

    for name in HOOKS:
        for stdin in inputs:
            done = home.run_hook(name, stdin)
            assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("size", [1_000_000, 6_000_000])
def test_a_huge_prompt_is_answered(home, save, size):
    save(NOTE)
    home.serve()

    assert recalls(home, prompt=f"{PROMPT}\n{'x' * size}\ud83d")


def test_a_proxy_is_never_used(home, save):
    save(NOTE)
    home.serve()
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        home.env["http_proxy"] = home.env["HTTP_PROXY"] = f"http://127.0.0.1:{proxy.getsockname()[1]}"

        assert recalls(home)


def test_ten_sessions_give_one_server_that_keeps_nothing_of_them_and_stop_leaves_nothing(home, save):
    save(NOTE)
    home.env |= {"CLAUDE_CODE_SESSION_ID": "theirs", "CLAUDE_PROJECT_DIR": str(home.project)}
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda number: home.hook("SessionStart", session_id=str(number)), range(10)))

    eventually(lambda: home.processes() == [home.address.get("pid")] or not Path("/proc").exists())
    assert recalls(home)
    if (process := Path(f"/proc/{home.address['pid']}")).exists():
        assert b"CLAUDE" not in (process / "environ").read_bytes() and (process / "cwd").resolve() == home.state
    assert home.json("stop") == {"stopped": True}
    eventually(lambda: not home.processes())
    assert not home.address and list(home.project.iterdir()) == []


def test_a_dead_servers_port_is_not_trusted_and_a_new_server_takes_another(home, save):
    save(NOTE)
    server = home.serve()
    server.kill()
    server.wait()
    with socket.create_server(("127.0.0.1", home.address["port"])) as squatter:
        eventually(lambda: recalls(home))

        squatter.setblocking(False)
        with pytest.raises(BlockingIOError):
            squatter.accept()


def test_a_second_installation_finds_the_usual_port_taken_and_takes_another(home):
    other = {"MEMEM_DIR": str(home.path / "other")}

    links = [home.json("open", "--print", **env)["url"] for env in ({}, other)]

    assert sum(f":{DEFAULT_PORT}/" in link for link in links) <= 1


def test_a_hung_server_is_given_up_on_replaced_and_reported(home, save):
    save(NOTE)
    server = home.serve()
    server.send_signal(signal.SIGSTOP)

    assert home.hook("UserPromptSubmit", prompt=PROMPT) == {}
    assert home.hook("PreToolUse") == {}
    eventually(lambda: home.address.get("pid") not in (None, server.pid))
    assert "earlier, a hook failed" in home.hook("SessionStart")["systemMessage"]
    assert recalls(home)


def test_a_server_that_cannot_start_is_retried_with_back_off_and_the_banner_says_why(home):
    record = home.state / "launch.json"
    home.env["MEMEM_DAILY_CALLS"] = "many"
    assert not context_of(home.hook("SessionStart"))  # its banner has the cause if the start fails in time
    failure = json.loads(eventually(lambda: record.exists() and record.read_text()))
    record.write_text(json.dumps(failure | {"failures": 8}))

    assert home.hook("UserPromptSubmit", prompt=PROMPT) == {}
    assert "MEMEM_DAILY_CALLS is 'many'" in home.hook("SessionStart")["systemMessage"]
    assert json.loads(record.read_text())["failures"] == 8

    del home.env["MEMEM_DAILY_CALLS"]
    record.write_text(json.dumps(failure | {"at": failure["at"] - 60}))
    home.hook("SessionStart")
    eventually(lambda: home.address and not record.exists())


def test_a_missing_environment_blocks_nothing(bare_home):
    bare_home.env["MEMEM_VENV"] = str(bare_home.path / "nowhere")

    assert bare_home.hook("UserPromptSubmit", prompt=PROMPT) == {}


@pytest.mark.parametrize(("version", "replaced"), [("0.0.9", True), ("99.0.0", False)])
def test_a_newer_client_replaces_an_older_server_and_never_the_reverse(home, version, replaced):
    server = home.serve()
    (home.state / "server.json").write_text(json.dumps(home.address | {"version": version}))

    eventually(lambda: home.hook("SessionStart"))

    assert is_alive(server.pid) != replaced
    assert home.address["version"] == (__version__ if replaced else version)


def test_a_server_that_a_hook_started_exits_when_idle(home):
    home.json("open", "--print", MEMEM_IDLE_SECONDS="2")

    eventually(lambda: not home.address and not home.processes())


@pytest.mark.parametrize("line", ["ok\n", '{"path": "C:\\\\测试\\\\"}\x1b[0m\n'])
def test_an_error_at_the_end_of_megabytes_of_output_finds_its_note(home, save, line):
    save(NOTE, errors=["cannot find -lvec"])
    home.serve()
    response = {"stdout": line * (3_000_000 // len(line)) + "ld: cannot find -lvec", "stderr": line * 50_000}

    assert NOTE in context_of(home.hook("PostToolUse", tool_input={"command": "make"}, tool_response=response))


@given(st.text('ab"\\\n\x1b测😀', min_size=11, max_size=400))
def test_shortening_keeps_the_ends_of_each_long_string_and_all_else(text):
    text *= 20
    rest = {"short": 'a"测', "others": [None, True, False, 3, -1.5e30, {}, []]}

    short = json.loads(shortened({"long": [text], **rest}, 100))

    assert short == {"long": [f"{text[:100]}\n{text[-100:]}"], **rest}


def test_a_session_with_memem_off_gets_nothing_and_is_never_read_though_no_server_ran(home, save):
    save(NOTE, pinned=True)
    transcript = home.transcript("The merger is with Zanzibar Ltd", id="session")

    for name in HOOKS:
        event = home.event(name, prompt=PROMPT, transcript_path=str(transcript))
        assert home.run_hook(name, json.dumps(event), MEMEM_OFF="1").stdout == ""

    assert home.processes() == []
    home.memem("mine", transcript)
    assert home.json("transcripts", "Zanzibar")["results"] == [] and home.files_holding("Zanzibar") == []

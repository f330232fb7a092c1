import errno
import json
import os
import shutil
import sys
import tomllib

import pytest

from hooks.agents import connecting, json_text, settings_files
from hooks.client import install
from memories.errors import MememError
from memories.system import agents

MY_HOOK = {"hooks": [{"type": "command", "command": "say done"}]}
FILES = {
    "codex": {
        ".codex/hooks.json": json.dumps({"hooks": {"SessionEnd": [MY_HOOK]}}, indent=4),
        ".codex/config.toml": '# Modèle\nmodel = "o3"   # fast\n\n[mcp_servers.docs]\ncommand = "docs"\n',
    },
    "gemini": {
        ".gemini/settings.json": '{\n\t// Thème\n\t"ui": {"theme": "Dracula"},\n'
        f'\t"hooks": {{"SessionEnd": [{json.dumps(MY_HOOK)}]}} // mine\n}}\n'
    },
}
each_agent = pytest.mark.parametrize("agent", FILES)


def write(home, files, encode=str.encode):
    for name, text in files.items():
        (home.path / name).parent.mkdir(exist_ok=True)
        (home.path / name).write_bytes(encode(text))


def contents(home, agent):
    return {file.name: file.read_bytes() for file in (home.path / f".{agent}").glob("*")}


def hooks_of(home, agent):
    file = home.path / (".codex/hooks.json" if agent == "codex" else ".gemini/settings.json")
    return json_text.load(file.read_text("utf-8-sig"))["hooks"]


def run_hook(home, agent, event="SessionStart", **env):
    command = hooks_of(home, agent)[event][-1]["hooks"][0]["command"]
    done = home.run("/bin/sh", "-c", command, stdin=json.dumps(home.event(event)), **env)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout or "{}")


@each_agent
@pytest.mark.parametrize(
    "encode",
    [str.encode, lambda text: text.encode("utf-8-sig"), lambda text: text.replace("\n", "\r\n").encode()],
    ids=["plain", "marked", "windows"],
)
def test_connecting_keeps_the_users_settings_and_disconnecting_restores_them(home, agent, encode):
    write(home, FILES[agent], encode)
    before = contents(home, agent)

    assert connecting.connect(agent)
    connected, since = contents(home, agent), agents.connection(agent).since
    mine, memems = hooks_of(home, agent)["SessionEnd"]
    assert mine == MY_HOOK
    assert f"--agent {agent}" in memems["hooks"][0]["command"]

    assert connecting.connect(agent) == []
    assert (contents(home, agent), agents.connection(agent).since) == (connected, since)

    connecting.disconnect(agent)
    assert contents(home, agent) == before
    assert agents.connection(agent) is None
    assert not settings_files.script_path().exists()


@each_agent
def test_the_commands_say_what_is_left_and_need_no_cli(home, agent):
    said = home.memem("connect", agent).stdout

    assert f"`{agent}` is not on PATH" in said
    assert ("mine --history" if agent == "codex" else "--mine-with") in said
    assert ("trust memem's hooks" in said) == (agent == "codex")
    assert agents.connection(agent)
    assert home.json("disconnect", agent)["was_connected"]
    assert contents(home, agent) == {}


def test_each_of_an_agents_homes_is_connected_and_taken_back(home):
    for name in ("work", "own"):
        home.configure(CODEX_HOME=home.path / name, GEMINI_CLI_HOME=home.path / name)
        connecting.connect("codex")
        connecting.connect("gemini")

    assert agents.connection("codex").homes == [home.path / "work", home.path / "own"]
    assert "memem" in tomllib.loads((home.path / "work/config.toml").read_text())["mcp_servers"]
    assert "memem" in json.loads((home.path / "work/.gemini/settings.json").read_text())["mcpServers"]
    connecting.disconnect("codex")
    assert settings_files.script_path().exists(), "Gemini still runs it"
    connecting.disconnect("gemini")
    assert not [file for name in ("work", "own") for file in (home.path / name).rglob("*") if file.is_file()]


def test_an_empty_file_of_the_users_outlives_disconnecting(home):
    write(home, {".codex/config.toml": ""})

    connecting.connect("codex")
    connecting.disconnect("codex")

    assert contents(home, "codex") == {"config.toml": b""}


def test_a_linked_dotfile_stays_a_link_with_its_mode(home):
    write(home, {"dotfiles/gemini.json": "{}\n", ".gemini/other": ""})
    real, link = home.path / "dotfiles/gemini.json", home.path / ".gemini/settings.json"
    real.chmod(0o640)
    link.symlink_to(real)

    connecting.connect("gemini")
    assert "mcpServers" in real.read_text()
    connecting.disconnect("gemini")

    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("{}\n", 0o640)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        (".codex/config.toml", b"model = o3\n", "line 1"),
        (".codex/config.toml", b"# caf\xe9\n", "not UTF-8"),
        (".codex/config.toml", b"mcp_servers = 3\n", "mcp_servers should be"),
        (".codex/hooks.json", b'{"hooks": {"SessionEnd": {}}}', "hooks.SessionEnd should be a list"),
        (".gemini/settings.json", b'{\n"ui": {},\n}', "line [23]"),
        (".gemini/settings.json", b"[]", "its content should be"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause_and_nothing_changes(home, name, data, cause):
    write(home, {name: data}, bytes)
    agent = name.partition("/")[0][1:]

    with pytest.raises(MememError, match=f"{name} cannot be read: .*{cause}"):
        connecting.connect(agent)

    assert list(contents(home, agent).values()) == [data]
    assert agents.connection(agent) is None


def test_what_the_agent_writes_during_connect_is_not_lost(home):
    write(home, {".gemini/settings.json": "{}"})
    [file] = connecting.SETUPS["gemini"].edit(home.path / ".gemini", connected=True)
    file.path.write_text('{"theme": "dark"}')

    with pytest.raises(MememError, match="changed by another program"):
        file.save()

    assert file.path.read_text() == '{"theme": "dark"}'


def test_a_server_or_hook_that_the_user_added_is_theirs(home):
    write(home, {".codex/config.toml": '[mcp_servers.memem]\ncommand = "memem"\nargs = ["mcp"]\n'})
    before = contents(home, "codex")["config.toml"]
    connecting.connect("codex")
    hooks = hooks_of(home, "codex")
    hooks["SessionEnd"][0]["hooks"] += MY_HOOK["hooks"]
    write(home, {".codex/hooks.json": json.dumps({"hooks": hooks})})

    connecting.disconnect("codex")

    assert contents(home, "codex")["config.toml"] == before
    assert hooks_of(home, "codex") == {"SessionEnd": [MY_HOOK]}


@pytest.mark.parametrize("writes_left", range(4))
def test_a_full_disk_tears_no_file_and_a_second_run_finishes(home, monkeypatch, writes_left):
    write(home, FILES["codex"])
    before = contents(home, "codex")
    room = iter(range(writes_left))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full, pytest.raises(MememError, match="No space left"):
        full.setattr(os, "fsync", fsync)
        connecting.connect("codex")

    status = connecting.describe("codex")
    assert not status.connected or "run `memem connect codex`" in status.to_do[0]
    connecting.connect("codex")
    assert "trust" in connecting.describe("codex").to_do[0]
    connecting.disconnect("codex")
    assert contents(home, "codex") == before


@each_agent
def test_a_hook_succeeds_even_after_memem_is_deleted(home, monkeypatch, agent):
    monkeypatch.setattr(install, "ROOT", home.path / "deleted")
    monkeypatch.setattr(sys, "prefix", str(home.path / "deleted"))
    connecting.connect(agent)
    assert "moved or removed" in run_hook(home, agent)["systemMessage"]

    settings_files.script_path().unlink()

    assert run_hook(home, agent) == {}
    assert f"run `memem connect {agent}`" in connecting.describe(agent).to_do[0]


def test_hooks_find_their_state_folder_and_follow_the_code_when_it_moves(home, checkout):
    state = home.path / "memem's state"
    old, new = (shutil.copytree(checkout, home.path / version) for version in ("1.0", "1.1"))
    home.run(sys.executable, old / "manage.py", "connect", "gemini", MEMEM_DIR=str(state)).check_returncode()
    settings = contents(home, "gemini")
    shutil.rmtree(old)

    home.run(sys.executable, new / "manage.py", "open", "--print", MEMEM_DIR=str(state)).check_returncode()

    assert run_hook(home, "gemini", MEMEM_VENV="")["hookSpecificOutput"]["hookEventName"] == "SessionStart"
    assert not home.address
    assert str(new) in (state / settings_files.SCRIPT_NAME).read_text()
    assert contents(home, "gemini") == settings


def test_claude_code_is_called_connected_only_with_the_plugin(home):
    home.add_program("claude", "echo 2.1.358")
    assert "gets no notes" in home.json("status")["agents"][0]["summary"]

    record = home.path / ".claude" / "plugins" / "installed_plugins.json"
    record.parent.mkdir(parents=True)
    record.write_text('{"plugins": {"memem@memem": []}}')

    assert home.json("status")["agents"][0]["summary"] == "connected, 0 sessions"

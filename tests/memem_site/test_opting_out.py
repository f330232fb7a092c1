"""What the user keeps out of memem stays out: `exclude`, MEMEM_EXCLUDE, MEMEM_OFF and `uninstall`."""

import json
import shlex

from tests.support.mining import DECISION
from tests.support.tools import ROOT, eventually

SECRET = "We deploy the zeppelin through the client's bastion because of their audit"


def start(home, folder=None, session="session", **variables):
    event = home.event("SessionStart", source="startup", session_id=session, cwd=str(folder or home.project))
    return home.run_hook("SessionStart", json.dumps(event), **variables).stdout


def sent(model):
    return json.dumps(model.inputs("extract"))


def test_a_sessions_exclusion_holds_with_no_server_and_no_database_until_it_is_lifted(home, model):
    client = home.repository("clients/acme")
    start(home, client, MEMEM_EXCLUDE="$WORK/*, ~/other", WORK=str(client.parent), MEMEM_HOOK_DISABLE="1")
    assert not home.address
    home.transcript(SECRET, "Yes.", cwd=client)
    home.transcript(DECISION, "Yes.")

    home.json("mine")
    for file in home.state.glob("memem.db*"):
        file.unlink()
    home.json("mine", "--history", "--yes")

    assert DECISION in sent(model) and "zeppelin" not in sent(model) and not home.files_holding("zeppelin")
    assert home.json("exclude", "--off", "--folder", "~/clients/*")["folders"] == ["~/other"]
    home.json("mine", "--history", "--yes")
    assert "zeppelin" in sent(model)


def test_a_running_server_learns_a_sessions_exclusion_and_lets_go_of_one_that_is_lifted(home):
    home.transcript(SECRET, "Yes.")

    def found():
        return home.api("/transcripts/search", {"query": "zeppelin", "folder": str(home.project)})["results"]

    home.json("transcripts", "zeppelin")
    start(home, MEMEM_EXCLUDE="shop")
    eventually(lambda: home.address, 60)
    assert not found()
    home.json("exclude", "--folder", "shop", "--off")
    assert found()
    start(home, MEMEM_EXCLUDE="shop")
    assert not found()


def test_a_setting_that_is_taken_away_still_excludes(home, model):
    (home.state / "config.toml").write_text('exclude = ["~/shop"]')
    home.json("status", MEMEM_EXCLUDE="clients/*")
    (home.state / "config.toml").unlink()

    assert home.json("exclude")["folders"] == ["clients/*", "~/shop"]


def test_an_exclusion_that_is_not_understood_stops_mining_and_says_why(home, model):
    home.serve()

    banner = start(home, MEMEM_EXCLUDE="$CLIENTS/*")
    home.transcript(SECRET, "Yes.")

    assert "miner stopped" in banner and "$CLIENTS/*" in banner and "not set" in banner
    home.memem("stop")
    doctor = home.memem("doctor").stdout
    assert "FAILING" in doctor and "not set" in doctor and "not set" in home.memem("mine").stderr
    home.memem("transcripts", "zeppelin")
    assert not sent(model).count("zeppelin") and not home.files_holding("zeppelin")
    home.json(*shlex.split(doctor.split("`")[3])[1:])
    assert home.json("mine")["sessions"] == 1


def test_the_command_excludes_lists_and_lifts(home):
    home.json("exclude", "acme")
    now = home.json("exclude", "--folder", ".", "--folder", "~/a, ~/b")

    assert (now["projects"], now["folders"]) == (["acme"], [str(home.project), "~/a", "~/b"])
    assert "not set" in home.memem("exclude", "--folder", "$NOTHING/x").stderr
    assert "not among" in home.memem("exclude", "--off", "--folder", "~/c").stderr
    assert "by its folder" in home.memem("exclude", "shop", "--off").stderr
    assert home.json("exclude", "acme", "--off") == now | {"projects": []}


def test_memem_off_holds_with_the_hooks_turned_off(home, model):
    file = home.transcript(SECRET, "Yes.")

    assert start(home, session=file.stem, MEMEM_OFF="1", MEMEM_HOOK_DISABLE="1") == ""

    assert home.json("mine")["model_calls"] == 0 and not home.files_holding("zeppelin") and not home.address


def test_uninstall_leaves_no_agent_connected_and_keeps_the_notes(home, claude_api, save):
    save("Invoices are numbered without gaps.")
    home.claude("plugin", "marketplace", "add", ROOT)
    home.claude("plugin", "install", "memem")
    home.json("connect", "codex")
    home.json("connect", "gemini")
    server = home.serve()

    said = home.memem("uninstall")

    assert said.returncode == 0 and str(home.state) in said.stdout and str(home.vault) in said.stdout
    assert server.wait(10) is not None and "memem@" not in home.claude("plugin", "list")
    settings = [file for agent in (".codex", ".gemini") for file in (home.path / agent).rglob("*") if file.is_file()]
    assert not [file for file in settings if "memem" in file.read_text()]
    assert home.files_holding("without gaps") and home.json("uninstall")["changed"] == []


def test_claudes_sessions_are_not_stored_once_the_plugin_is_removed(home, model):
    plugins = home.path / ".claude" / "plugins" / "installed_plugins.json"
    plugins.parent.mkdir(parents=True)
    plugins.write_text('{"plugins": {"memem@memem": [{"scope": "user"}]}}')
    home.json("connect", "codex")
    file = home.transcript(DECISION, "Yes.")
    home.serve()
    start(home, session=file.stem)
    eventually(lambda: (home.state / "profiles.json").exists())
    home.json("mine")
    plugins.unlink()
    home.transcript(SECRET, "Yes.", id=file.stem)
    home.transcript(f"{SECRET}, again", "Yes.")

    home.api("/hooks?agent=codex", home.event("SessionStart", source="startup", session_id="codex"))
    home.json("transcripts", "zeppelin")
    home.json("mine")

    assert not home.files_holding("zeppelin") and "zeppelin" not in sent(model)
    home.memem("stop")
    home.json("mine", "--resume")
    home.json("mine")
    assert "again" not in sent(model) and len(home.json("transcripts", "zeppelin")["results"]) == 2

"""Claude Code's configuration folders: each has its own login, and may uninstall the plugin."""

import json

from mining import health, profiles
from mining.models import Session
from tests.support.mining import DECISION, is_work_due, mine
from tests.support.model import Model
from tests.support.tools import ROOT, eventually


def profile(home, name, text, **variables):
    """Sets up a configuration folder with one session, and returns that session's transcript."""
    folder = home.path / name
    (folder / "projects" / "-shop").mkdir(parents=True, exist_ok=True)
    (folder / "settings.json").write_text(json.dumps({"env": variables}))
    file = home.transcript(text, "Yes.")
    return file.rename(folder / "projects" / "-shop" / file.name)


def test_each_profile_is_mined_through_its_own_login_and_has_a_true_banner(home, claude_api):
    with Model() as company:
        work = {"ANTHROPIC_BASE_URL": company.url, "ANTHROPIC_AUTH_TOKEN": "for-work"}
        private = {"ANTHROPIC_BASE_URL": claude_api.url, "ANTHROPIC_API_KEY": "private"}
        files = [
            profile(home, "work", "At work, invoices are numbered without gaps", **work),
            profile(home, ".claude", "At home, the zeppelin is painted blue", **private),
            profile(home, "unused", "This profile has never logged in anywhere", ANTHROPIC_BASE_URL=claude_api.url),
        ]
        (home.state / ".welcomed").touch()
        # A hook hands its profile's variables on to the server that it starts.
        home.serve(CLAUDE_CONFIG_DIR=str(home.path / "work"), ANTHROPIC_API_KEY="", **work)

        starts = [home.event("SessionStart", session_id=each.stem, transcript_path=str(each)) for each in files]
        banners = [home.api("/hooks", start | {"source": "startup"})["systemMessage"] for start in starts]
        eventually(lambda: Session.objects.filter(state="complete").count() == 2, 90)

    assert [(each.key, "invoices" in each.text) for each in company.messages] == [("for-work", True)]
    assert [(each.key, "zeppelin" in each.text) for each in claude_api.messages] == [("private", True)]
    assert ["miner OK" in each for each in banners] == [True, True, False] and "miner logged out" in banners[2]
    assert str(home.path / "unused") in [each["path"] for each in home.api("/status")["problems"]]


def test_a_path_that_is_no_sessions_makes_no_profile(home):

    for path in (
        home.path / "missing/projects/x/a.jsonl",
        "projects/x/a.jsonl",
        "/a.jsonl",
        "/\0/projects/x/a.jsonl",
    ):
        assert profiles.register(str(path)) == ""
    assert profiles.known() == [home.path / ".claude"]


def test_uninstalling_the_plugin_stops_mining_until_the_user_asks(home, claude_api):
    home.claude("plugin", "marketplace", "add", ROOT)
    home.claude("plugin", "install", "memem")
    assert not is_work_due()
    home.transcript(DECISION, "Yes.")
    assert is_work_due()

    home.claude("plugin", "uninstall", "memem")

    assert not is_work_due()
    assert home.memem("work").returncode == 0
    assert not claude_api.messages and health.miner_health().state == "stopped (plugin removed)"
    mine("--resume")
    assert is_work_due()


def test_a_server_that_the_user_starts_by_hand_needs_no_plugin(home, model):
    plugins = home.path / ".claude" / "plugins" / "installed_plugins.json"
    plugins.parent.mkdir(parents=True)
    plugins.write_text('{"plugins": {"memem@memem": [{"scope": "user"}]}}')
    profiles.notice_plugins()
    plugins.unlink()
    home.transcript(DECISION, "Yes.")

    home.serve()

    eventually(lambda: Session.objects.filter(state="complete").exists())

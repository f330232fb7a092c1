"""The real Claude Code on two scripted endpoints: each text reaches only the one that it was written on."""

import json

import pytest

from mining.models import Session
from tests.support.home import MADE_UP_KEY
from tests.support.model import Model, lesson
from tests.support.tools import ROOT, eventually

INVOICES = "At work, the invoices are numbered without gaps"
LETTER = "Write a letter to my aunt about the blue zeppelin"
TOKEN = "made-up-token-of-the-company"


@pytest.fixture
def company(home, claude_api):
    (home.state / ".welcomed").touch()
    with Model() as api:
        api.extracts(lesson(INVOICES))
        api.variables = {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_AUTH_TOKEN": TOKEN, "ANTHROPIC_API_KEY": ""}
        yield api


def talk(home, folder, prompt, **variables):
    (home.path / folder).mkdir(exist_ok=True)
    home.claude("-p", "--plugin-dir", ROOT, stdin=prompt, cwd=home.path / folder, **variables)


def write_settings(folder, name="settings.json", **settings):
    (folder / ".claude").mkdir(parents=True, exist_ok=True)
    (folder / ".claude" / name).write_text(json.dumps(settings))


def mined():
    return set(Session.objects.filter(state="complete").values_list("project", flat=True))


def assert_kept_apart(home, company, personal):
    assert INVOICES in str(company.inputs("extract")) and LETTER in str(personal.inputs("extract"))
    assert not [each for each in company.messages if "zeppelin" in each.text or each.key != TOKEN]
    assert not [each for each in personal.messages if "invoices" in each.text or each.key != MADE_UP_KEY]
    assert not home.files_holding(TOKEN) and not home.files_holding(MADE_UP_KEY)


@pytest.mark.parametrize("first", ["company", "personal"])
def test_whichever_terminal_starts_the_server_each_session_is_mined_where_it_ran(home, claude_api, company, first):
    home.json("open", "--print", **(company.variables if first == "company" else {}))
    steps = [("work", INVOICES, company.variables), ("letters", LETTER, {})]

    for folder, prompt, variables in steps if first == "company" else reversed(steps):
        talk(home, folder, prompt, **variables)
    eventually(lambda: mined() == {"work", "letters"}, 90)

    assert_kept_apart(home, company, claude_api)


def test_after_a_restart_a_session_waits_for_its_key(home, claude_api, company):
    home.json("mine", "--pause")
    home.json("open", "--print", **company.variables)
    talk(home, "work", INVOICES, **company.variables)
    talk(home, "letters", LETTER)
    home.json("stop")
    home.json("mine", "--resume")

    home.json("open", "--print")
    eventually(lambda: "letters" in mined(), 90)
    assert mined() == {"letters"} and "not at hand" in home.json("mine")["miner"]["detail"]

    talk(home, "elsewhere", "Hello", **company.variables)
    eventually(lambda: "work" in mined(), 90)
    assert_kept_apart(home, company, claude_api)


@pytest.mark.parametrize("login", ["token", "helper"])
def test_a_projects_gateway_wins_over_the_profiles_after_a_restart_too(home, claude_api, company, login):
    write_settings(home.path, env={"ANTHROPIC_BASE_URL": claude_api.url})
    write_settings(home.path / "work", env={"ANTHROPIC_BASE_URL": company.url, "ANTHROPIC_API_KEY": ""})
    (home.path / "work" / "token").write_text(TOKEN)
    logins = {"token": {"env": {"ANTHROPIC_AUTH_TOKEN": TOKEN}}, "helper": {"apiKeyHelper": "cat ./token"}}
    write_settings(home.path / "work", "settings.local.json", **logins[login])
    home.json("mine", "--pause")
    home.json("open", "--print")
    talk(home, "work", INVOICES)
    talk(home, "letters", LETTER)
    home.json("stop")
    home.json("mine", "--resume")

    home.json("open", "--print")
    eventually(lambda: mined() == {"work", "letters"}, 90)

    assert_kept_apart(home, company, claude_api)


def test_a_briefing_takes_its_sessions_route_and_the_gateways_small_model(home, claude_api, company, save):
    for how in ("by a counter table", "with the year in front", "only once they are sent"):
        save(f"At work, invoices are numbered {how}.", project="work")
    home.json("mine", "--pause")
    home.serve(MEMEM_ASSEMBLY="model")

    talk(home, "work", "How are the invoices numbered at work?", ANTHROPIC_SMALL_FAST_MODEL="tiny", **company.variables)

    eventually(lambda: company.inputs("briefing"), 30)
    [call] = [each for each in company.messages if each not in company.sessions and "memories" in each.text]
    assert (call.key, call.body["model"], claude_api.messages) == (TOKEN, "tiny", [])
    checks = [each["detail"] for each in json.loads(home.memem("doctor", "--json").stdout)["checks"]]
    assert any("gateway's account pays" in each and company.url in each for each in checks)

"""Which route each call takes, and what is in it. A stand-in for each CLI records its environment and input."""

import io
import json
import os
import sys

import pytest

from hooks import answers, bridge
from hooks.agents import claude_code
from memem_site import management
from memories.models import Memory
from memories.system import agents
from mining.environment import LAUNCHED
from mining.lessons import reconcile
from mining.llm import gateway, routing
from mining.llm.route import _held
from mining.models import Session
from recall import services as recall_services
from recall.transcripts import search_transcripts
from tests.support.commands import run_json
from tests.support.mining import mine, work_unasked
from tests.support.tools import eventually

COMPANY = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9/company", "ANTHROPIC_AUTH_TOKEN": "made-up-company-token"}
PERSONAL = {"ANTHROPIC_API_KEY": "made-up-personal-key"}
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1", "AWS_SECRET_ACCESS_KEY": "made-up-aws-secret"}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "us-east5", "ANTHROPIC_VERTEX_PROJECT_ID": "made-up"}
VARIABLES = {*COMPANY, *PERSONAL, *BEDROCK, *VERTEX}
ACME = "The invoice job retries three times on the acmeword queue"
MINE = "The invoice job retries three times on the homeword queue"

# It takes each prompt of a dialogue for a lesson.
STAND_IN = """
import json, os, sys
if "-p" not in sys.argv:
    sys.exit()
text = sys.stdin.read()
with open(os.path.expanduser("~/calls"), "a") as file:
    print(json.dumps({"environment": dict(os.environ), "text": text}), file=file)
turns = json.loads(text[text.index("{"):]).get("dialogue", [])
said = [turn["text"] for turn in turns if turn.get("from") == "user"]
lessons = [{"title": each, "content": each, "evidence": each, "kind": "decision", "importance": 4} for each in said]
print(json.dumps({"structured_output": {"memories": lessons, "verdicts": [], "notes": [], "statements": []}}))
"""


@pytest.fixture(autouse=True)
def stand_in(home):
    (home.path / "stand_in.py").write_text(STAND_IN)
    home.add_program("claude", f'exec {sys.executable} -I -S "$HOME/stand_in.py" "$@"')
    home.configure(MEMEM_MINER_SETTLE_SECONDS=0)
    _held.clear()


def as_launched_server(variables):
    os.environ.update({LAUNCHED: "1", **variables})


def session(home, project, text, variables=None, day=None):
    """With `variables`, a hook has seen it."""
    folder = home.path / project
    folder.mkdir(exist_ok=True)
    file = home.transcript(text, "Understood.", cwd=folder, day=day)
    if variables is not None:
        event = home.event("SessionStart", session_id=file.stem, transcript_path=str(file), cwd=str(folder))
        answers.respond(claude_code, event | {"source": "startup"}, {"PWD": str(folder), **variables})
    return file.stem


def calls(home):
    file = home.path / "calls"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def routes_that_saw(home, word):
    found = [each["environment"] for each in calls(home) if word in each["text"]]
    found = [{name: value for name, value in each.items() if name in VARIABLES} for each in found]
    return [each for number, each in enumerate(found) if each not in found[:number]]


def write_settings(folder, text):
    (folder / ".claude").mkdir(parents=True)
    (folder / ".claude" / "settings.json").write_text(text)


@pytest.mark.parametrize("route", [COMPANY, BEDROCK, VERTEX, {}], ids=["gateway", "bedrock", "vertex", "login"])
def test_a_call_has_its_sessions_variables_and_none_of_the_servers(home, route):
    as_launched_server(PERSONAL | {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "us-west-2"})
    session(home, "acme", ACME, route)

    work_unasked()

    assert routes_that_saw(home, "acmeword") == [route]
    assert not home.files_holding("made-up-company-token") and not home.files_holding("made-up-aws-secret")


def test_a_servers_environment_serves_only_the_session_that_started_it(home):
    session(home, "letters", MINE)
    as_launched_server(COMPANY | {LAUNCHED: session(home, "acme", ACME)})

    work_unasked()

    assert (routes_that_saw(home, "acmeword"), routes_that_saw(home, "homeword")) == ([COMPANY], [])


def test_a_key_in_a_url_is_not_written_down(home):
    session(home, "acme", ACME, {"ANTHROPIC_BASE_URL": "http://me:made-up-password@127.0.0.1:9"})

    assert mine()["sessions"] == 1 and not home.files_holding("made-up-password")


def test_a_session_that_no_hook_saw_waits_for_a_command_of_the_users(home):
    as_launched_server(COMPANY)
    session(home, "letters", MINE)
    work_unasked()
    assert not calls(home) and "no hook saw" in run_json("status")["miner"]["detail"]

    for name in (LAUNCHED, *COMPANY):
        del os.environ[name]
    os.environ.update(PERSONAL)
    mine()

    assert routes_that_saw(home, "homeword") == [PERSONAL]


def test_a_session_that_no_hook_saw_takes_its_projects_settings_or_last_route(home):
    write_settings(home.path / "acme", json.dumps({"env": COMPANY}))
    write_settings(home.path / "broken", '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9",}}')
    os.environ.update(PERSONAL)
    session(home, "acme", ACME)
    session(home, "cloud", "Hello", VERTEX)
    session(home, "cloud", "The cloudword bucket keeps the invoices for a year")
    session(home, "broken", "The brokenword bucket keeps the invoices for a year")

    mine()

    assert [routes_that_saw(home, word) for word in ("acmeword", "cloudword", "brokenword")] == [
        [COMPANY],
        [VERTEX],
        [],
    ]


def test_a_command_inside_a_session_does_not_lend_that_projects_gateway(home, monkeypatch):
    write_settings(home.path / "acme", json.dumps({"env": COMPANY}))
    monkeypatch.chdir(home.path / "acme")
    os.environ.update(COMPANY | {"CLAUDE_CODE_ENTRYPOINT": "cli"})
    session(home, "letters", MINE)

    mine()

    assert routes_that_saw(home, "homeword") == [{}]


def test_another_key_for_the_same_gateway_is_used_only_on_request(home):
    session(home, "acme", ACME, COMPANY)
    _held.clear()
    renewed = COMPANY | {"ANTHROPIC_AUTH_TOKEN": "made-up-new-token"}
    os.environ.update(renewed)

    assert mine()["waiting"] == 1 and not calls(home)
    mine("--retry")

    assert routes_that_saw(home, "acmeword") == [renewed]


@pytest.mark.parametrize("other", ["letters", "acme"], ids=["two projects", "one project on two routes"])
def test_no_kind_of_call_has_the_text_of_another_route(home, save, other):
    as_launched_server({})
    home.configure(MEMEM_ASSEMBLY="model")
    at_work, at_home = session(home, "acme", ACME, COMPANY), session(home, other, MINE, PERSONAL)
    work_unasked()
    for project, id, word in (("acme", at_work, "acmeword"), (other, at_home, "homeword")):
        save(f"Always name the invoice job's queue {word}", project="general", source_session=id[:8])
        for number in range(8):
            save(
                f"The {word} invoice job has {number} retries in stage{number}", project=project, source_session=id[:8]
            )
    Memory.objects.update(pending=True)

    work_unasked()
    reconcile.merged_text([Memory.objects.get(content=each) for each in (ACME, MINE)])
    for project, id in (("acme", at_work), (other, at_home)):
        folder = str(home.path / project)
        recall_services.brief("how often does the invoice job retry?", project, asked_in=folder, session=id)

    assert (routes_that_saw(home, "acmeword"), routes_that_saw(home, "homeword")) == ([COMPANY], [PERSONAL])
    for kind in ('"dialogue"', '"candidates"', '"notes"'):
        assert len(routes_that_saw(home, kind)) == 2


def test_a_merge_takes_its_notes_route(home, save):
    as_launched_server(PERSONAL)
    session(home, "acme", "Hello", COMPANY)

    reconcile.merged_text([save(ACME, project="acme"), save("The acmeword job retries thrice", project="acme")])

    assert routes_that_saw(home, "merge_approved") == [COMPANY]


def test_a_search_of_all_projects_leaves_out_those_of_another_route(home):
    session(home, "acme", ACME, COMPANY)
    asker = session(home, "letters", MINE, PERSONAL)
    session(home, "diary", "The invoice job of the diary retries never", PERSONAL)
    mine()

    home.serve()
    asked = {"asked_in": str(home.path / "letters"), "session": asker}

    found = home.api("/transcripts/search", {"query": "invoice job retries"} | asked)["results"]

    assert {each["project"] for each in found} == {"letters", "diary"}
    assert "acme" not in str(home.api("/recent", asked))
    [hidden] = search_transcripts("acmeword")
    assert home.request("POST", "/api/v1/transcripts/open", {"turn": hidden.turn} | asked)[0] == 404


def test_gemini_is_shown_no_other_project_though_one_login_mines_both(home, monkeypatch):
    session(home, "acme", ACME, PERSONAL)
    session(home, "letters", MINE, PERSONAL)
    mine()
    home.serve()
    monkeypatch.chdir(home.path / "letters")
    assert "acmeword" in bridge.transcript_search("invoice job retries", scope_id="all")

    monkeypatch.setenv("GEMINI_CLI", "1")

    conversations = bridge.transcript_search("invoice job retries", scope_id="all")
    for shown in (conversations, bridge.memory_list("all"), str(run_json("list"))):
        assert "homeword" in shown and "acmeword" not in shown


def test_the_estimate_and_doctor_name_where_text_goes(home):
    write_settings(home.path / "acme", json.dumps({"env": COMPANY}))
    session(home, "acme", ACME)
    session(home, "cloud", MINE, BEDROCK)

    said = home.memem("mine", "--history", "--dry-run").stdout
    details = " ".join(each.detail for each in gateway.examine())

    assert "acme: Claude Code to http://127.0.0.1:9/company" in said and "cloud: Claude Code to Amazon Bedrock" in said
    assert "gateway's account pays" in details and "cloud account pays" in details and "subscription" not in details


def test_the_users_own_server_covers_every_route(home, model):
    as_launched_server({})
    session(home, "acme", ACME, COMPANY)
    session(home, "letters", MINE)

    work_unasked()

    assert len(model.inputs("extract")) == 2 and not calls(home)


@pytest.mark.parametrize(("answer", "is_mined"), [("", False), ("none", False), ("claude", True)])
def test_geminis_sessions_are_mined_only_once_the_user_has_said_by_whom(home, answer, is_mined):
    os.environ.update(PERSONAL)
    run_json("connect", "gemini", *(["--mine-with", answer] if answer else []))
    run_json("connect", "gemini")
    chat = home.path / ".gemini" / "tmp" / "shop" / "chats" / "session-2099-01-01T10-00-abcdef12.jsonl"
    chat.parent.mkdir(parents=True)
    (chat.parent.parent / ".project_root").write_text(str(home.project))
    now = "2099-01-01T10:00:00.000Z"
    records = [
        {"sessionId": "abcdef12-0000-4000-8000-000000000000", "projectHash": "a", "startTime": now, "kind": "main"},
        {"id": "1", "timestamp": now, "type": "user", "content": [{"text": MINE}]},
        {"id": "2", "timestamp": now, "type": "gemini", "content": "Understood."},
    ]
    chat.write_text("".join(json.dumps(each) + "\n" for each in records))
    as_launched_server({})

    work_unasked()

    assert Session.objects.get().agent == "gemini" and search_transcripts("homeword queue")
    assert routes_that_saw(home, "homeword") == [PERSONAL] * is_mined
    assert agents.connection("gemini").mine_with == answer


@pytest.mark.parametrize("answer", ["codex", ""])
def test_connecting_gemini_at_a_terminal_asks_whose_model_may_read_it(home, monkeypatch, capsys, answer):
    typed = io.StringIO(f"{answer}\n")
    typed.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", typed)

    management.run("connect", ["gemini"])

    said = capsys.readouterr().out
    assert "Whose model may read" in said and ("searchable, but not mined" in said) == (not answer)
    assert agents.connection("gemini").mine_with == answer


def test_mining_in_the_background_gives_the_server_this_terminals_key(home):
    session(home, "acme", ACME)
    home.serve(**{LAUNCHED: "another"})

    home.json("mine", "--background", **COMPANY)

    assert eventually(lambda: routes_that_saw(home, "acmeword"), 90) == [COMPANY]
    assert not home.files_holding("made-up-company-token")


def test_a_gemini_session_that_started_the_server_takes_its_projects_route(home):
    session(home, "acme", ACME, COMPANY)
    run_json("connect", "gemini", "--mine-with", "claude")
    os.environ.update({LAUNCHED: "the-first", **PERSONAL})

    route = routing.of_session(Session(id="the-first", agent="gemini", project_id="acme", cwd=str(home.path / "acme")))

    assert route.address == COMPANY["ANTHROPIC_BASE_URL"]

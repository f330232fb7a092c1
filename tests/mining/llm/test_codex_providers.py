"""A Codex session is mined through the provider that it ran on. The real CLI talks to two scripted APIs."""

import json
import os
import time

import pytest

from hooks import answers
from hooks.agents import codex as codex_host
from memories.system import agents
from mining import profiles
from mining.environment import LAUNCHED
from mining.llm import codex_config, routing
from mining.models import Session
from tests.mining.llm.test_codex_cli import sessions
from tests.support.agents import Codex
from tests.support.commands import run_json
from tests.support.mining import DECISION, mine, work_unasked
from tests.support.mock_api import Reply

NO_LESSONS = Reply(json.dumps({"memories": []}), repeat=True)


@pytest.fixture
def providers(home):
    """The provider of config.toml, and a company's, which nothing names yet."""
    with Codex(home, [NO_LESSONS]) as company, Codex(home, [NO_LESSONS]) as usual:
        home.configure(MEMEM_MINER_SETTLE_SECONDS=0, COMPANY_KEY="made-up-company-key")
        agents.record("codex", agents.Connection(time.time() - 60, [home.path / ".codex"]))
        yield usual, company


def table(api):
    return f'{{name = "company", base_url = "{api.url}/v1", env_key = "COMPANY_KEY", wire_api = "responses"}}'


@pytest.mark.parametrize("how", ["profile", "option"])
def test_a_session_that_chose_its_provider_is_mined_through_that(home, providers, how):
    usual, company = providers
    if how == "profile":
        profile = f'model_provider = "company"\nmodel = "its-model"\nmodel_providers.company = {table(company)}\n'
        (home.path / ".codex/work.config.toml").write_text(profile)
        usual.ask(DECISION, "--profile", "work")
    else:
        with (home.path / ".codex/config.toml").open("a") as config:
            config.write(f"[model_providers]\ncompany = {table(company)}\n")
        usual.ask(DECISION, "-c", "model_provider=company", "-c", "model=its-model")

    assert mine()["sessions"] == 1

    assert not [each for each in usual.messages if DECISION in each.text]
    _, call = company.messages
    assert (call.key, call.body["model"]) == ("made-up-company-key", "its-model") and DECISION in call.text


def test_a_session_waits_if_only_its_command_line_said_where_its_provider_is(home, providers):
    usual, company = providers
    usual.ask(DECISION, "-c", "model_provider=company", "-c", f"model_providers.company={table(company)}")

    report = mine()

    assert (report["waiting"], len(usual.messages), len(company.messages)) == (1, 0, 1)
    assert "cannot tell which provider" in report["miner"]["detail"]

    config = home.path / ".codex/config.toml"
    config.write_text(f"{config.read_text()}[model_providers]\ncompany = {table(company)}\n")
    (home.path / ".codex/other.config.toml").write_text(f"model_providers.company = {table(usual)}\n")
    assert mine()["model_calls"] == 0
    (home.path / ".codex/other.config.toml").unlink()
    assert mine()["sessions"] == 1 and not usual.messages


@pytest.mark.parametrize("is_elsewhere", [True, False])
def test_a_session_waits_if_its_command_line_gave_its_provider_another_address(home, providers, is_elsewhere):
    usual, company = providers
    run_json("connect", "codex")
    run_json("mine", "--pause")
    home.serve()

    usual.ask(DECISION, "-c", f'model_providers.mock.base_url="{(company if is_elsewhere else usual).url}/v1"')
    home.memem("stop")
    mine("--resume")
    report = mine()

    assert (report["waiting"], len(usual.messages)) == ((1, 0) if is_elsewhere else (0, 2))
    assert ("codex -c" in report["miner"]["detail"]) == is_elsewhere


def test_a_launched_server_leaves_a_session_that_no_hook_saw_to_a_command(home, providers, monkeypatch):
    usual, company = providers
    usual.ask(DECISION, "-c", f'model_providers.mock.base_url="{company.url}/v1"')
    monkeypatch.setenv(LAUNCHED, "another")

    work_unasked()

    assert Session.objects.get().state == "waiting" and not usual.messages


def test_codexs_sessions_and_notes_are_mined_without_claude_codes_plugin(home, providers):
    usual, _ = providers
    usual.ask(DECISION)
    profiles.expect_plugin()
    run_json("save", "Order emails are sent by the nightly job", "--project", "shop")

    work_unasked()

    assert Session.objects.get().state == "complete"
    assert "nightly job" in usual.messages[-1].text


def test_the_first_hook_knows_the_provider_that_its_session_chose(home, providers):
    usual, company = providers
    profile = f'model_provider = "company"\nmodel_providers.company = {table(company)}\n'
    (home.path / ".codex/work.config.toml").write_text(profile)
    run_json("connect", "codex")
    home.serve()

    usual.ask(DECISION, "--profile", "work")

    assert [route.provider for route in routing.seen("shop")] == ["company"]


def old_session(home, provider=""):
    """A session of an earlier Codex, which may not have named its provider."""
    [file] = sessions(home, 1)
    file.write_text(file.read_text().replace('"cwd"', f'"model_provider": "{provider}", "cwd"'))
    return file


def test_a_session_that_may_have_run_on_an_inline_profile_waits(home, providers):
    usual, _ = providers
    with (home.path / ".codex/config.toml").open("a") as config:
        config.write('[profiles.local]\nmodel_provider = "ollama"\n')
    old_session(home)

    report = mine()

    assert (report["waiting"], usual.messages) == (1, []) and "cannot tell which provider" in report["miner"]["detail"]


def test_the_inline_profile_that_the_settings_select_is_the_usual_one(home, providers):
    _, company = providers
    config = home.path / ".codex/config.toml"
    work = (
        f'[model_providers]\ncompany = {table(company)}\n[profiles.work]\nmodel_provider = "company"\nmodel = "its"\n'
    )
    config.write_text(f'profile = "work"\n{config.read_text()}{work}')
    old_session(home, "company")

    assert mine()["sessions"] == 1

    assert company.messages[0].body["model"] == "its" and routing.usual().provider == "company"


def test_a_built_in_provider_that_the_settings_choose_needs_no_table(home, providers):
    usual, local = providers
    config = home.path / ".codex/config.toml"
    config.write_text(config.read_text().replace('model_provider = "mock"', 'model_provider = "ollama"'))
    home.configure(CODEX_OSS_BASE_URL=f"{local.url}/v1")
    old_session(home, "ollama")

    assert mine()["sessions"] == 1

    assert DECISION in local.messages[0].text and not usual.messages
    assert routing.of_session(Session.objects.get()).address == f"{local.url}/v1"


def test_a_prompt_that_speaks_of_a_base_url_is_no_override(home, providers):
    route = codex_config.route_of(home.path / ".codex", {})

    assert codex_config.with_overrides(route, "codex exec Set base_url = /shop in hugo.toml") == route
    assert codex_config.with_overrides(route, "codex --config=openai_base_url=http://127.0.0.1:9 exec Hi") != route


def test_a_hook_records_its_route_on_a_machine_without_ps(home, providers, monkeypatch):
    session = Session(id="slim", agent="codex", project_id="shop", path=str(old_session(home, "mock")))
    monkeypatch.setenv("PATH", str(home.bin))

    routing.remember(session, {"MEMEM_HOOK_PID": str(os.getpid())})

    assert [route.provider for route in routing.seen("shop")] == ["mock"]


def test_a_later_hook_records_the_route_if_the_first_was_gone_before_it_was_heard(home, providers):
    file = old_session(home, "mock")
    event = home.event("UserPromptSubmit", session_id="late", transcript_path=str(file), prompt="Hello")

    for pid, recorded in ((2**31, []), (os.getpid(), ["mock"])):
        answers.respond(codex_host, event, {"MEMEM_HOOK_PID": str(pid)})
        assert [route.provider for route in routing.seen()] == recorded

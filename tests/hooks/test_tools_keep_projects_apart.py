"""What an agent reads and writes through memem's tools and commands stays in its project, or on its route."""

import os
import re
from unittest import mock

import pytest

from hooks import answers
from hooks.agents import claude_code
from memem_site import management
from memories.errors import NotFoundError
from memories.models import Event, Memory
from mining.models import Session
from tests.hooks.test_mcp import talk
from tests.support.commands import run_json

COMPANY = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9/company"}
QUESTION = "how often does the invoice job retry"


def three_projects(home, save):
    """Returns the id of the session in shop, which shares its route with diary and not with acme."""
    for project, route in {"acme": COMPANY, "diary": {}, "shop": {}}.items():
        folder, said = home.repository(project), f"The invoice job will retry as often as {project}word says"
        file = home.transcript(said, "Understood.", cwd=folder)
        event = home.event("SessionStart", session_id=file.stem, transcript_path=str(file), cwd=str(folder))
        save(said, project=project)
        answers.respond(claude_code, event | {"source": "startup"}, {"PWD": str(folder), **route})
    run_json("transcripts", "read them")
    return file.stem


def heard_of(reply):
    return set(re.findall(r"(acme|diary|shop)word", str(reply)))


def test_tools_give_the_sessions_project_and_at_most_its_route(home, save):
    session = three_projects(home, save)
    hidden = Memory.objects.get(project="acme").id
    searches = {tool: {"query": QUESTION} for tool in ("memory_recall", "transcript_search", "context_assemble")}

    async def conversation(call, tools):
        for tool, arguments in (searches | {"memory_list": {}, "memory_recent": {}}).items():
            assert heard_of(await call(tool, **arguments)) == {"shop"}, tool
            assert heard_of(await call(tool, scope_id="all", **arguments)) == {"shop", "diary"}, tool
            assert heard_of(await call(tool, project="acme", **arguments)) == set(), tool
        for tool, arguments in {"memory_get": {}, "memory_forget": {}, "memory_update": {"importance": 1}}.items():
            assert "another route" in await call(tool, id=hidden, fails=True, **arguments)
        (home.project / "NOTES.md").write_text("Prices are integer cents.\n")
        assert "another route" in await call("memory_import", source_path="NOTES.md", project="acme", fails=True)
        assert "another route" in await call("memory_save", content="Use tabs", project="acme", fails=True)
        assert "in garden" in await call("memory_save", content="Use tabs", project="garden")

    talk(home, conversation, CLAUDE_CODE_SESSION_ID=session)


def test_an_agent_saves_for_everywhere_only_what_names_nothing(home, save):
    rule = save("Always squash commits before merging", project="general")
    named = "Always squash commits, and push them to git.acme.example"

    async def conversation(call, tools):
        assert "in shop" in await call("memory_save", content="Prices are integer cents")
        for scope in ("general", "all"):
            reply = await call("memory_save", content=f"Always connect to {scope}.acme.example", scope_id=scope)
            assert "in shop" in reply and f"names {scope}.acme.example" in reply
        short = {"content": "Always keep commit messages short", "cues": ["ACME-12", "writing a commit"]}
        assert "in general" in await call("memory_save", scope_id="general", **short)
        assert "git.acme.example" in await call("memory_save", content=named, replaces=rule.id, fails=True)
        assert "git.acme.example" in await call("memory_update", id=rule.id, content=named, fails=True)
        await call("memory_update", id=rule.id, content="Never squash commits before merging")

    talk(home, conversation)

    everywhere = Memory.objects.active().filter(project="general")
    assert everywhere.count() == 2 and "acme" not in str(list(everywhere.values())).lower()


def test_a_command_that_an_agent_runs_leaves_out_other_routes(home, save, monkeypatch):
    session = three_projects(home, save)
    home.transcript("The invoice job will retry as no hook saw", "Understood.", cwd=home.repository("letters"))
    monkeypatch.chdir(home.project)
    everywhere = [QUESTION, "--project", "all"]
    commands = [["transcripts", *everywhere], ["brief", *everywhere], ["recall", QUESTION], ["recent"], ["list"]]
    commands.append(["events"])
    assert all("acme" in heard_of(run_json(*command)) for command in commands)

    os.environ.update(CLAUDECODE="1", CLAUDE_CODE_SESSION_ID=session)

    for command in commands:
        reply = run_json(*command)
        assert heard_of(reply) == {"shop", "diary"} and "no hook saw" not in str(reply), command
    with pytest.raises(NotFoundError, match="another route"):
        run_json("show", Memory.objects.get(project="acme").id)
    saved = run_json("save", "Always connect to vpn.shop.example", "--project", "general")
    assert Memory.objects.get(id=saved["id"]).project_id == "shop"
    with pytest.raises(NotFoundError, match="another route"):
        run_json("why", Session.objects.get(project="acme").id)


def test_no_command_of_an_agents_takes_what_belongs_to_another_route(home, save, monkeypatch):
    session = three_projects(home, save)
    note, deleted = Memory.objects.get(project="acme"), save("The acmeword queue is slow", project="acme")
    run_json("delete", deleted.id)
    changes = Event.objects.count()
    monkeypatch.chdir(home.project)
    os.environ.update(CLAUDECODE="1", CLAUDE_CODE_SESSION_ID=session)

    for command in [
        *(
            [name, note.short_id]
            for name in ("edit", "deprecate", "restore", "delete", "pin", "guard", "review", "share")
        ),
        ["delete", deleted.short_id, "--erase", "--yes"],
        ["undo"],
        ["undo", Event.objects.filter(memory_id=note.id)[0].change, "--dry-run"],
        ["save", "Use tabs", "--project", "ACME"],
        ["save", "Use tabs", "--replaces", note.id],
        ["import", "NOTES.md", "--project", "acme"],
        ["rename", "acme", "shop", "--yes"],
        ["rename", "shop", "acme", "--yes"],
        ["forget", Session.objects.get(project="acme").id],
        ["forget", "--project", "acme"],
    ]:
        with pytest.raises(NotFoundError, match="another route"):
            run_json(*command)

    assert Event.objects.count() == changes and set(run_json("status")["projects"]) == {"shop", "diary"}
    run_json("deprecate", Memory.objects.get(project="diary").id)
    assert "diaryword" in run_json("undo")["message"]


def test_an_agent_is_not_told_the_file_names_of_another_routes_notes(home, save, monkeypatch):
    session = three_projects(home, save)
    for project in ("acme", "diary"):
        home.note(f"{project}word-login", "The password: Zx81kq0Pw7vv", project=project)
    monkeypatch.chdir(home.project)
    assert heard_of(run_json("sync")["problems"]) == {"acme", "diary"}

    os.environ.update(CLAUDECODE="1", CLAUDE_CODE_SESSION_ID=session)

    assert [heard_of(run_json(command)) for command in ("sync", "status")] == [{"diary"}] * 2


def test_an_agent_is_not_told_the_names_of_another_routes_projects(home, save, model, monkeypatch, capsys):
    session = three_projects(home, save)
    monkeypatch.chdir(home.project)

    def named(*command):
        management.run(command[0], list(command[1:]))
        text, reply = capsys.readouterr().out, str(run_json(*command))
        return [set(re.findall("acme|diary", each)) for each in (text, reply)]

    as_agent = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": session}
    assert named("mine", "--dry-run") == [{"acme", "diary"}] * 2
    with mock.patch.dict(os.environ, as_agent):
        assert named("mine", "--dry-run") == [{"diary"}] * 2

    run_json("exclude", "acme", "--folder", "~/clients/acme")
    assert named("exclude", "diary") == [{"acme", "diary"}] * 2
    with mock.patch.dict(os.environ, as_agent):
        assert named("exclude") == [{"diary"}] * 2


def test_an_agent_is_not_told_which_of_another_routes_projects_waits(home, save, claude_api, monkeypatch):
    session = three_projects(home, save)
    Session.objects.filter(project="acme").update(agent="gemini")  # which waits until a miner is named
    monkeypatch.chdir(home.project)
    assert "of acme waits" in run_json("status")["miner"]["detail"]

    os.environ.update(CLAUDECODE="1", CLAUDE_CODE_SESSION_ID=session)

    assert "acme" not in str(run_json("status"))

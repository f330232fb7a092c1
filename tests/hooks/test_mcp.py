"""The bridge, through the official client."""

import json
import re
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from memories.models import Memory, Usage
from tests.support.tools import ROOT, eventually


def talk(home, conversation, **env):
    async def run():
        environment = home.env | {"CLAUDE_PROJECT_DIR": str(home.project)} | env
        server = StdioServerParameters(command="sh", args=[str(ROOT / "hooks" / "mcp.sh")], env=environment)
        async with Client(server) as client:

            async def call(tool, *, fails=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert bool(result.is_error) == fails, result.content[0].text
                return result.content[0].text

            await conversation(call, (await client.list_tools()).tools)

    anyio.run(run)


def test_every_tool(home, save):
    save("The blog is deployed by FTP.", project="blog")
    home.transcript("Why are exports garbled?", "Excel needs a BOM.")
    home.json("transcripts", "read them")
    (home.project / "NOTES.md").write_text("## Money\n\nPrices are integer cents.\n")

    async def conversation(call, tools):
        assert len(json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])) < 10_000
        assert {
            tool.name: tool.annotations.destructive_hint for tool in tools if not tool.annotations.read_only_hint
        } == {
            "memory_save": False,
            "memory_import": False,
            "memory_update": True,
            "memory_forget": True,
        }
        for arguments in (tool.input_schema["properties"] for tool in tools):
            assert ("scope_id" in arguments) == ("project" in arguments)

        saved = await call("memory_save", content="Redis is on port 6379.", tags="cache, ops", cues=["缓存端口"])
        old = re.search(r"\[(\w{8})\]", saved)[1]
        assert "6379" in await call("memory_recall", query="缓存")
        saved = await call("memory_save", content="Redis is on port 6380.", replaces=old, paths=["redis.conf"])
        new = re.search(r"\[(\w{8})\]", saved)[1]
        assert "6379" not in await call("memory_recall", query="redis port")
        assert "6380" in await call("context_assemble", query="which port is redis on?")

        await call("memory_update", id=new, title="Cache port")
        listed = await call("memory_list")
        assert "Cache port (shop)" in listed and "FTP" not in listed
        assert "FTP" in await call("memory_recall", query="deployed", scope_id="all")
        assert "FTP" in await call("memory_recall", query="deployed", project="blog")
        assert "6380" in await call("memory_get", id=new)
        assert f"does not apply. [{new}] replaces it" in await call("memory_get", id=old)
        await call("memory_forget", id=new)
        assert "No memory matches" in await call("memory_recall", query="redis port")

        assert "Imported 1" in await call("memory_import", source_path="NOTES.md")
        hit = await call("transcript_search", query="garbled")
        assert "Excel needs a BOM" in await call("transcript_open", turn=int(re.search(r"turn (\d+)", hit)[1]))
        for elsewhere in ({"scope_id": "blog"}, {"until": "2020-01-01"}):
            assert "No conversation" in await call("transcript_search", query="garbled", **elsewhere)
        assert "Last reply: Excel needs a BOM" in await call("memory_recent")
        assert "No session" in await call("memory_recent", project="blog")
        assert "No memory matches" in await call("memory_recall", query="how do I bake sourdough with integer ovens")

        saved = await call("memory_save", content="Use pnpm.", commands=["npm i"], errors=["ERESOLVE"], guard=True)
        await call("memory_update", id=re.search(r"\[(\w{8})\]", saved)[1], pinned=True)

        assert "memory_list show the ids" in await call("memory_forget", id="ffffffff", fails=True)
        assert "nothing to remember" in await call("memory_save", content=" ", fails=True)
        assert "outside the home" in await call("memory_import", source_path=sys.executable, fails=True)

    talk(home, conversation)

    assert Memory.objects.get(content__contains="6379").tags == ["cache", "ops"]
    assert Memory.objects.get(content__contains="cents").project_id == "shop"
    guard = Memory.objects.get(content="Use pnpm.")
    assert (guard.commands, guard.errors, guard.guard, guard.pinned) == (["npm i"], ["ERESOLVE"], True, True)
    eventually(lambda: Usage.objects.count() == 3)


def test_the_list_says_which_notes_are_disputed(home, save):
    save("The local Redis listens on port 6379", project="general")
    save("The local Redis listens on port 6380")
    save("Invoices have no gaps.")

    async def conversation(call, tools):
        lines = (await call("memory_list")).splitlines()[1:]
        assert [("Redis" in line, "Disputed" in line) for line in lines] == [(False, False), (True, True), (True, True)]

    talk(home, conversation)


def test_absolute_paths_are_stored_relative_to_the_checkout(home, save):
    blog = home.repository("blog")
    home.serve()
    home.hook("SessionStart", source="startup", cwd=str(blog))
    here, elsewhere = save("Redis is on 6379."), save("Posts are in Org.", project="blog")

    async def conversation(call, tools):
        await call("memory_update", id=here.id, paths=[str(home.project / "redis.conf"), "/etc/hosts"])
        await call("memory_update", id=elsewhere.id, paths=[str(blog / "posts")])
        await call("memory_save", content="Feeds are Atom.", project="blog", paths=[str(blog / "feed.py")])

    talk(home, conversation)

    assert sorted(each.paths for each in Memory.objects.all()) == [["feed.py"], ["posts"], ["redis.conf", "/etc/hosts"]]


def test_a_long_result_is_whole_memories_under_the_cap(home, save):
    for number in range(30):
        save(f"部署{number}{'说明' * 2000}完")

    async def conversation(call, tools):
        text = await call("memory_recall", query="部署", limit=50)
        assert len(text) < 21_000 and text.count("完") == text.count("(shop)") > 1 and "did not fit" in text

    talk(home, conversation)


def test_a_long_list_is_read_to_its_end_by_offset(home):
    for number in range(230):
        home.note(f"n{number}", "Text.", title=f"Rule {number} {'of some length ' * 8}", project="shop")
    home.json("sync")

    async def conversation(call, tools):
        pages = [await call("memory_list")]
        while more := re.search(r"with offset (\d+)", pages[-1]):
            pages.append(await call("memory_list", offset=int(more[1])))
        assert sorted(map(int, re.findall(r"Rule (\d+)", "".join(pages)))) == list(range(230))

    talk(home, conversation)


def test_a_session_that_turned_memem_off_gets_nothing(home):
    async def conversation(call, tools):
        assert "MEMEM_OFF" in await call("memory_list", fails=True)

    talk(home, conversation, MEMEM_OFF="1")


def test_tools_are_listed_and_say_what_to_do_when_the_server_cannot_start(home):
    async def conversation(call, tools):
        assert tools
        text = await call("memory_list", fails=True)
        assert "MEMEM_DAILY_CALLS" in text and "/memem-doctor" in text

    talk(home, conversation, MEMEM_DAILY_CALLS="many")


@pytest.mark.parametrize(("uv", "banner"), [("exit 1", "installation failed"), ("sleep 600", "installing in the")])
def test_the_handshake_is_answered_with_no_tools_when_installing_fails_or_drags_on(bare_home, uv, banner):
    (bare_home.bin / "python3.13").symlink_to(sys.executable)
    bare_home.add_program("uv", uv)
    bare_home.env |= {"MEMEM_VENV": "", "MEMEM_SKIP_SYNC": "0"}

    async def conversation(call, tools):
        assert tools == []

    talk(bare_home, conversation)

    assert banner in bare_home.hook("SessionStart")["systemMessage"]

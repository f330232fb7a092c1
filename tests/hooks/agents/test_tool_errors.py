"""Errors of tools other than the shell, and of background commands: recalled on and stored, with the real CLIs."""

import json
import sys

import pytest

from mining.sources.claude_code import ClaudeReader
from mining.sources.codex import CodexReader
from mining.sources.gemini import GeminiReader
from tests.support.agents import Codex, Gemini
from tests.support.mock_api import Reply, tool_use
from tests.support.tools import ROOT
from tests.support.transcripts import Script

TEAM_ERROR, TEAM_NOTE = "Team is required", "Tickets go to the Payments team."
FAILING_SERVER = """
import json, sys
tool = {"name": "ticket", "annotations": {"readOnlyHint": True}, "inputSchema": {"type": "object", "properties": {}}}
about = {"name": "demo", "version": "1"}
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
    "tools/list": {"tools": [tool]},
    "tools/call": {"isError": True, "content": [{"type": "text", "text": "Team is required"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture
def server(home):
    home.configure(MEMEM_MINER_SETTLE_SECONDS=300)
    (home.path / "server.py").write_text(FAILING_SERVER)
    (home.project / "a.txt").write_text("one\n")
    return {"command": sys.executable, "args": [str(home.path / "server.py")]}


def failures(reader):
    return {turn.about.partition(":")[0]: turn.text for turn in reader if turn.kind == "failure"}


def test_claude_code(home, claude_api, save, server):
    notes = {
        "String to replace not found": "The formatter rewrites files on save.",
        "Unknown skill: ship": "Releasing is done with the deploy script.",
        TEAM_ERROR: TEAM_NOTE,
        "cannot find -lvec": "The linker needs the vendored headers.",
    }
    for error, note in notes.items():
        save(note, errors=[error], kind="fix")
    home.json("mine", "--pause")
    home.serve()
    home.add_program("build", "sleep 1; echo 'ld: cannot find -lvec'; exit 1")
    file = str(home.project / "a.txt")
    calls = [
        tool_use("Read", file_path=file),
        tool_use("Edit", file_path=file, old_string="the file's text", new_string="two"),
        tool_use("Skill", skill="ship"),
        tool_use("mcp__demo__ticket", command=["a", "list"]),
        tool_use("Bash", command="build", run_in_background=True),
        tool_use("Bash", command="sleep 1.9 && true"),
    ]
    claude_api.script += [Reply([call]) for call in calls]

    home.claude(
        *("-p", "--plugin-dir", ROOT, "--mcp-config", json.dumps({"mcpServers": {"demo": server}})),
        *("--permission-mode", "manual", "--allowedTools", "Bash,Read,Edit,Skill,mcp__demo"),
        stdin="Get on with it",
    )

    first, last = claude_api.sessions[0].text, claude_api.sessions[-1].text
    assert [note for note in notes.values() if note in last and note not in first] == list(notes.values())
    assert failures(ClaudeReader(next(home.path.glob(".claude/projects/*/*.jsonl")))) == {
        "Edit": "String to replace not found in file.",
        "Skill": "Unknown skill: ship",
        "mcp__demo__ticket": TEAM_ERROR,
        "build": "ld: cannot find -lvec\n[exited with code 1]",
    }


def test_codex(home, server):
    with Codex(home) as codex:
        with (home.path / ".codex/config.toml").open("a") as config:
            config.write(f"[mcp_servers.demo]\ncommand = '{server['command']}'\nargs = {server['args']}\n")
        codex.script += [
            Reply([codex.patch("*** Update File: a.txt\n@@\n-the file's text\n+two")]),
            Reply([codex.script_call("text(await tools.mcp__demo__ticket({}));")]),
        ]
        codex.ask("Get on with it")

    assert failures(CodexReader(codex.transcripts()[0], 0, {})) == {
        "apply_patch": f"Failed to find expected lines in {home.project / 'a.txt'}:",
        "mcp__demo__ticket": TEAM_ERROR,
    }


def test_gemini(home, save, server):
    save(TEAM_NOTE, errors=[TEAM_ERROR], kind="fix")
    with Gemini(home) as gemini:
        settings = home.path / ".gemini/settings.json"
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"mcpServers": {"demo": server}}))
        home.json("connect", "gemini")
        home.json("mine", "--pause")
        home.serve()
        gemini.script += [Reply([gemini.call("read_file", file_path="b.txt"), gemini.call("mcp_demo_ticket")])]
        gemini.ask("Get on with it")

    assert [TEAM_NOTE in message.text for message in gemini.messages] == [False, True]
    assert failures(GeminiReader(gemini.transcripts()[0])) == {
        "read_file": f"File not found: {home.project / 'b.txt'}",
        "mcp_demo_ticket": TEAM_ERROR,
    }


def test_a_call_that_never_ran_is_no_failure_and_a_lost_output_is_named(home):
    script = Script(home)
    script.call("Edit", "<tool_use_error>Sibling tool call errored</tool_use_error>", is_error=True, file_path="a")
    script.call("Write", "The user doesn't want to proceed with this tool use.", is_error=True, file_path="a")
    script.call("Bash", "Running", result={"toolUseResult": {"backgroundTaskId": "b1"}}, command="make all")
    script.add(
        "user",
        f"<task-notification>\n<task-id>b1</task-id>\n<output-file>{home.path}/tasks/b1.output</output-file>\n"
        '<status>failed</status>\n<summary>Background command "Build" failed</summary>\n</task-notification>',
    )

    assert failures(ClaudeReader(script.file)) == {"make all": "(it failed in the background, and its output is gone)"}

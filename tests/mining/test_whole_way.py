"""From a real, interactive Claude Code session to notes, and from those to the next session."""

from memories.models import Memory
from tests.support.mock_api import Reply, tool_use
from tests.support.model import lesson
from tests.support.terminal import claude_in_a_terminal
from tests.support.tools import eventually

REASON = "This repository uses pnpm, never npm."
ERROR = "error: SHOP_TARGET is not set"
RULE = "Install dependencies with pnpm, never with npm install."
FIX = "build.sh fails unless the target is given: run SHOP_TARGET=web ./build.sh."


def bash(command):
    return Reply([tool_use("Bash", command=command)], with_tools=True)


def test_a_refusal_and_a_cured_build_become_notes_that_the_next_session_gets(home, claude_api, checkout):
    home.configure(MEMEM_MINER_SETTLE_SECONDS=300)
    home.claude("plugin", "marketplace", "add", checkout)
    home.claude("plugin", "install", "memem")
    home.json("open", "--print")  # so that a slow machine cannot cost the first hook its answer
    build = home.project / "build.sh"
    build.write_text(f'#!/bin/sh\necho "compiling 14 modules"\n[ "$SHOP_TARGET" ] || {{ echo "{ERROR}"; exit 2; }}\n')
    build.chmod(0o755)
    claude_api.script += [bash("npm install"), bash("./build.sh"), bash("SHOP_TARGET=web ./build.sh")]
    claude_api.script += [Reply("It builds now.", with_tools=True)]
    claude_api.extracts(
        lesson(RULE, REASON, kind="convention", commands=["npm install", "yarn add"]),
        lesson(FIX, ERROR, kind="fix", commands=["./build.sh"], errors=["SHOP_TARGET is not set", "error"]),
    )

    allowed = ["--allowedTools", "Bash(./build.sh)", "Bash(SHOP_TARGET=web ./build.sh)"]
    with claude_in_a_terminal(home, "--permission-mode", "manual", *allowed) as terminal:
        terminal.enter("Set up the dependencies and build the shop.")
        terminal.wait_for("Do you want")
        for key in ("Up", "Tab"):  # "No", with a reason
            terminal.press(key)
        terminal.enter(REASON)
        terminal.wait_for("It builds now.")
        terminal.enter("/exit")
        eventually(lambda: Memory.objects.active().count() == 2, 120)

    [sent] = map(str, claude_api.inputs("extract"))
    assert REASON in sent and ERROR in sent and "SHOP_TARGET=web ./build.sh" in sent and "14 modules" not in sent
    rule, fix = (Memory.objects.get(content=each).as_note() for each in (RULE, FIX))
    assert (rule.evidence, rule.said_by, list(rule.commands)) == (REASON, "user", ["npm install"])
    assert (fix.evidence, list(fix.commands), list(fix.errors)) == (ERROR, ["./build.sh"], ["SHOP_TARGET is not set"])

    claude_api.script += [bash("./build.sh")]
    home.claude("-p", "--permission-mode", "manual", *allowed, stdin="Go ahead")
    assert "pnpm" in claude_api.sessions[-2].text and FIX in claude_api.sessions[-1].text

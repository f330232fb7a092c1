"""Guards, triggers, subagents and continuity, as the model meets them in the real Claude Code CLI."""

import pytest

from tests.support.mock_api import Reply, tool_use
from tests.support.tools import ROOT

CURE = "The linker needs the vendored headers, so run make vendor first."
MAIL, BILLS = "Order emails are retried 8 times.", "Invoices are numbered by a counter table."


@pytest.fixture
def say(home, claude_api):
    """Runs one turn, and returns all that the model read in its last request."""
    home.configure(MEMEM_MINER_SETTLE_SECONDS=300)
    home.json("mine", "--pause")
    home.serve()

    def say(prompt, *arguments):
        options = ["--plugin-dir", ROOT, "--permission-mode", "manual", "--allowedTools", "Bash,Agent"]
        home.claude("-p", *options, *arguments, stdin=prompt)
        return claude_api.sessions[-1].text

    return say


def test_a_guard_stops_a_command_once_and_a_piped_failure_finds_its_fix(home, claude_api, say, save):
    save("The build wipes the cache, so warn the team.", title="Builds are slow", commands=["build"], guard=True)
    save(CURE, errors=["cannot find -lvec"])
    home.add_program("build", "echo ran >> runs; echo 'ld: cannot find -lvec'; exit 1")
    claude_api.script += [Reply([tool_use("Bash", command="cd . && build 2>&1 | tail -5")]) for _ in range(2)]

    say("Get on with it")

    _, stopped, failed = (each.latest for each in claude_api.sessions)
    assert "warn the team" in stopped and CURE not in stopped
    assert CURE in failed and (home.project / "runs").read_text() == "ran\n"


def test_subagents_that_start_together_each_get_the_rules_and_their_own_note(claude_api, say, save):
    save("Answer in British English.", kind="preference")
    tasks = {
        save(MAIL).content: "How often are order emails retried?",
        save(BILLS).content: "How are invoices numbered?",
    }
    calls = [tool_use("Agent", description="Look", prompt=task, run_in_background=False) for task in tasks.values()]
    claude_api.script += [Reply(calls)]

    say("Have two helpers look around")

    for note, task in tasks.items():
        (first,) = [each.text for each in claude_api.sessions if task in each.text]
        assert "British English" in first and [each for each in tasks if each in first] == [note]


def test_a_second_session_can_answer_where_were_we(claude_api, say):
    claude_api.script += [Reply("The importer reads CSV now. The Excel half is still to do.")]
    say("Write the price list importer")

    text = say("Where were we?")

    assert "Last worked on here" in text and "The Excel half is still to do." in text


def test_a_running_session_is_told_of_a_correction_made_in_another(home, claude_api, say, save):
    old = save("Order emails are retried 5 times.")
    first = "3b278998-800b-489d-8b45-e3803ad1e4ed"
    assert old.content in say("How often are order emails retried?", "--session-id", first)
    correction = tool_use("mcp__plugin_memem_memem__memory_save", content=MAIL, replaces=[old.short_id])
    claude_api.script += [
        Reply([tool_use("Bash", command="sleep 8")]),
        Reply([correction]),
    ]  # until the tools are there
    say("Remember the provider's new limit", "--allowedTools", "Bash,mcp__plugin_memem_memem")

    say("ok", "--resume", first)

    assert (
        f"{old.short_id} that you were given has been replaced" in (told := claude_api.sessions[-1].latest)
        and MAIL in told
    )


def test_a_shared_rule_reaches_the_model_once_from_its_file_or_else_from_memem(home, claude_api, say, save):
    home.repository("shop")
    always = save("Money is stored as integer cents.", kind="convention")
    by_file = save(MAIL, paths=["mail/send.js"])
    by_command = save(BILLS, paths=["bills/number.js"], commands=["renumber"])
    home.json("share", always.id, by_file.id, by_command.id, "--folder", home.project, "--yes")
    (home.project / "mail").mkdir()
    (home.project / "mail" / "send.js").write_text("export {};")
    home.add_program("renumber", "echo done")
    read = tool_use("Read", file_path=str(home.project / "mail" / "send.js"))
    claude_api.script += [Reply([read]), Reply([tool_use("Bash", command="renumber")])]

    text = say("ok")

    assert [text.count(each.content) for each in (always, by_file, by_command)] == [1, 1, 1]
    assert [f"[{each.short_id}, " in text for each in (always, by_file, by_command)] == [False, False, True]

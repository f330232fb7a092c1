"""What each hook event is answered with."""

import json
import os

import pytest

from memories.projects import slug_of
from memories.system import deferred
from mining import control
from mining.models import Session
from recall import deliveries
from recall.models import Delivery
from tests.support.home import context_of
from tests.support.hooks import Hooks
from tests.support.tools import FIXTURES

NOTE = "Order emails are retried 8 times because the provider raised its limit."
PROMPT = "how many times are order emails retried?"


@pytest.fixture
def fire(home):
    return Hooks(home).fire


def test_the_welcome_comes_once_and_offers_what_it_finds(home, fire):
    home.add_samples()
    for file in home.path.glob(".claude/projects/*/*.jsonl"):
        os.utime(file, (1e9, 1e9))

    welcome = context_of(fire("SessionStart", source="startup"))

    assert all(word in welcome for word in ("Haiku", "daily cap", "pause", "/memem-mine-history", "auto-memory"))
    assert fire("SessionStart", source="startup", session_id="next").keys() == {"systemMessage"}


def test_one_banner_a_session_and_it_tells_the_truth(home, fire, save):
    save("The local Redis listens on port 6379")
    banner = "[memem] 1 memory · miner rules only · assembly local"
    assert fire("SessionStart", source="startup") == {"systemMessage": banner}
    assert fire("UserPromptSubmit", prompt="write a haiku") == fire("SessionStart", source="compact") == {}

    home.configure(MEMEM_ASSEMBLY="model")
    control.set_paused(True)
    save("The local Redis listens on port 6380")
    assert fire("UserPromptSubmit", prompt="write a haiku", session_id="next")["systemMessage"] == (
        "[memem] 2 memories · miner paused · assembly degraded (claude CLI missing — FTS-only recall) · 1 awaits review"
    )


def test_a_memory_is_given_once_per_context_even_across_a_restart(fire, save):
    memory = save(NOTE)
    assert f"[{memory.short_id}, {memory.updated}] {NOTE}" in context_of(fire("UserPromptSubmit", prompt=PROMPT))
    assert fire("UserPromptSubmit", prompt=PROMPT) == {}

    deferred.run()
    deliveries._window.cache_clear()
    assert fire("UserPromptSubmit", prompt=PROMPT) == {}

    fire("SessionStart", source="compact")
    assert NOTE in context_of(fire("UserPromptSubmit", prompt=PROMPT))


@pytest.mark.parametrize("prompt", ["ok", "继续", "/review", f"<task-notification>{PROMPT}"])
def test_what_is_not_a_real_prompt_gets_nothing_and_leaves_the_briefing_for_later(fire, save, prompt):
    save(f"{NOTE} OK to 继续.")

    assert fire("UserPromptSubmit", prompt=prompt) == {}
    assert "memem context briefing" in context_of(fire("UserPromptSubmit", prompt=PROMPT))


@pytest.mark.parametrize("path", ["src/jobs/email.js", "./src/jobs/", "src/**/*.js", "*.js", "src\\jobs\\email.js"])
def test_a_file_brings_its_memory_once_to_each_agent(home, fire, save, path):
    save(NOTE, paths=[path])
    save("Another file's note.", paths=["src/job", "email.js"])
    read = {"tool_input": {"file_path": str(home.project / "src/jobs/email.js")}}

    assert fire("PreToolUse", tool_input={"file_path": str(home.project / "README.md")}) == {}
    text = context_of(fire("PreToolUse", **read))
    assert NOTE in text and "Another" not in text
    assert fire("PreToolUse", **read) == {}
    assert NOTE in context_of(fire("PreToolUse", agent_id="helper", **read))


def test_a_failed_command_brings_the_memory_that_explains_it(fire, save):
    save("EADDRINUSE on port 3000 means the storybook server is still running.")

    assert fire("PostToolUseFailure", error="Exit code 1\nls: cannot access 'x': No such file or directory") == {}
    error = "Exit code 1\nError: listen EADDRINUSE: address already in use :::3000"
    assert "storybook" in context_of(fire("PostToolUseFailure", error=error))


LOADED = ["shop/CLAUDE.md", "shop/AGENTS.md", "shop/docs/rules.txt", ".claude/projects/{}/memory/MEMORY.md"]


@pytest.mark.parametrize("file", [*LOADED, "shop/.claude/rules/mail/retries.md", ".claude/rules/mine.md"])
def test_what_claude_code_has_loaded_already_is_not_injected(home, fire, save, file):
    save(NOTE, kind="convention")
    (home.project / "CLAUDE.md").write_text("See @AGENTS.md.")
    (home.project / "AGENTS.md").write_text("@CLAUDE.md\n@./docs/rules.txt")
    file = home.path / file.format(slug_of(home.project))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"# Mail\n\n- {NOTE.replace(' because', chr(10) + '  because')}\n")

    assert context_of(fire("SessionStart")) == context_of(fire("UserPromptSubmit", prompt=PROMPT)) == ""


@pytest.mark.parametrize(("written_in", "is_given"), [(".claude", True), (".claude-work", False)])
def test_only_the_sessions_own_profile_counts_as_loaded(home, fire, save, written_in, is_given):
    save(NOTE)
    (memory := home.path / written_in / "projects" / slug_of(home.project) / "memory").mkdir(parents=True)
    (memory / "MEMORY.md").write_text(NOTE)
    transcript = home.path / ".claude-work" / "projects" / "shop" / "session.jsonl"

    answer = fire("UserPromptSubmit", prompt=PROMPT, transcript_path=str(transcript))

    assert (NOTE in context_of(answer)) == is_given


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_instructions_that_windows_saved_count_as_loaded(home, fire, save, encoding):
    save(NOTE)
    (home.project / "CLAUDE.md").write_text("@rules.md\r\n", encoding)
    (home.project / "rules.md").write_text(f"* **{NOTE}**\r\n".replace(" ", "\u00a0", 2), encoding)

    assert context_of(fire("UserPromptSubmit", prompt=PROMPT)) == ""


def test_agents_md_counts_as_loaded_unless_a_claude_md_takes_its_place(home, fire, save):
    save(NOTE)
    (home.project / "AGENTS.md").write_text(NOTE)
    assert context_of(fire("UserPromptSubmit", prompt=PROMPT)) == ""

    (home.project / "CLAUDE.md").write_text("Be kind.")
    assert NOTE in context_of(fire("UserPromptSubmit", prompt=PROMPT))


def test_a_rule_file_for_some_paths_hides_a_note_only_once_such_a_file_is_read(home, fire, save):
    save(NOTE)
    save("Templates are compiled at build time.", paths=["mail/a.js"])
    (rules := home.project / ".claude" / "rules").mkdir(parents=True)
    (rules / "mail.md").write_text(f"---\npaths: [mail/**]\n---\n- {NOTE}\n- Templates are compiled at build time\n")

    assert NOTE in context_of(fire("UserPromptSubmit", prompt=PROMPT))
    assert fire("PreToolUse", tool_name="Read", tool_input={"file_path": "mail/a.js"}) == {}


def test_what_an_editor_puts_before_a_prompt_is_not_searched_and_hides_nothing(fire, save):
    save(NOTE)
    save("Invoices are numbered by a counter table.")
    added = "<ide_opened_file>invoices.py</ide_opened_file>\n<ide_selection>invoices counter table</ide_selection>\n"

    text = context_of(fire("UserPromptSubmit", prompt=added + PROMPT))

    assert NOTE in text and "counter" not in text


@pytest.mark.parametrize(("note", "loaded"), [("Use npm.", "Never use npm."), ("The port is 80", "The port is 8080")])
def test_a_note_is_not_hidden_by_a_longer_sentence_that_says_otherwise(home, fire, save, note, loaded):
    memory = save(note, kind="convention")
    (home.project / "CLAUDE.md").write_text(f"# Rules\n- {loaded}\n- Be kind\n")

    assert memory.short_id in context_of(fire("SessionStart"))


def test_a_slash_commands_arguments_get_recall(fire, save):
    save(NOTE)

    assert fire("UserPromptSubmit", prompt=f"/memem {PROMPT}") == {}
    assert NOTE in context_of(fire("UserPromptSubmit", prompt=f"/tools:investigate {PROMPT}"))


def test_the_end_of_a_session_tells_the_miner_to_look(home, fire):
    outside = home.path / "outside.jsonl"
    outside.touch()

    assert fire("SessionEnd", transcript_path=str(home.transcript("Hello"))) == {}
    assert fire("PreCompact", transcript_path=str(outside)) == {}
    deferred.run()

    assert Session.objects.get().requested


def test_the_log_of_deliveries_is_bounded(fire, save, monkeypatch):
    monkeypatch.setattr(deliveries, "MAX_DELIVERIES", 10)
    for number in range(200):
        fire("UserPromptSubmit", prompt=PROMPT, session_id=str(number))
    deferred.run()

    assert Delivery.objects.count() == 10


def test_every_recorded_payload_is_answered_in_its_own_events_terms(home, save):
    save("bcrypt.compare needs an await.", project="shop-api", paths=["src/auth.js"])
    home.serve()
    spoke = set()
    for file in sorted(FIXTURES.glob("claude-code/hook-payloads/*.json")):
        payload = json.loads(file.read_text("utf-8"))
        if output := home.api("/hooks", payload).get("hookSpecificOutput"):
            assert output["hookEventName"] == payload["hook_event_name"]
            spoke.add(file.stem)

    assert spoke == {"PostToolUse.Edit"} and not (home.state / "hook-trouble").exists()

"""A note is left out as already loaded only while the agent really has it."""

import json
import os
import time

import pytest
from django.utils import timezone

from hooks import answers
from hooks.agents import codex, connecting
from memories.curation import usage
from memories.models import RepeatCause
from memories.projects import slug_of
from tests.support.home import context_of

NOTE = "Order emails are retried 8 times because the relay drops connections."
PROMPT = "How often are order emails retried?"
FILLER = "Keep functions short and name them after what they return.\n"


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8")


def write_rule(home, glob):
    write(home.project / ".claude/rules/mail.md", f"---\npaths:\n  - {json.dumps(glob)}\n---\n{NOTE}\n")


def test_a_rule_for_some_paths_counts_only_once_one_of_its_files_is_read(home, hooks, save):
    save(NOTE, paths=["mail/send.js"], commands=["make mail"], errors=["relay hung up"])
    write_rule(home, "mail/**")

    assert NOTE in hooks.of("prompt").prompt(PROMPT)
    assert NOTE in hooks.of("command").before("make mail")
    assert NOTE in hooks.of("error").failure("the relay hung up")
    assert NOTE in hooks.of("new file").file("Write", "mail/send.js")
    assert NOTE not in hooks.file("Read", "mail/send.js") + hooks.before("make mail")
    hooks.start("compact")
    assert NOTE in hooks.before("make mail")


@pytest.mark.parametrize(("glob", "is_given"), [("app/[id]/page.tsx", True), (r"app/\[id\]/page.tsx", False)])
def test_brackets_in_a_rules_path_are_a_class_unless_escaped(home, hooks, save, glob, is_given):
    save(NOTE, paths=["app/[id]/page.tsx"])
    write_rule(home, glob)

    assert (NOTE in hooks.file("Read", "app/[id]/page.tsx")) == is_given


@pytest.mark.parametrize("layer", [".claude/settings.json", "shop/.claude/settings.local.json"])
@pytest.mark.parametrize(
    ("pattern", "is_given"), [("**/shop/CLAUDE.md", True), ("{}/docs/**", True), ("**/vendor/CLAUDE.md", False)]
)
def test_an_excluded_file_is_not_loaded(home, hooks, save, layer, pattern, is_given):
    save(NOTE)
    write(home.project / "CLAUDE.md", "@docs/mail.md")
    write(home.project / "docs/mail.md", NOTE)
    write(home.path / layer, json.dumps({"claudeMdExcludes": [pattern.format(home.project)]}))

    assert (NOTE in hooks.prompt(PROMPT)) == is_given


@pytest.mark.parametrize(
    ("before", "is_given"), [("短。\n" * 199, False), ("短。\n" * 200, True), ("长" * 8400 + "。\n", True)]
)
def test_only_the_start_of_memory_md_is_loaded(home, hooks, save, before, is_given):
    save(NOTE)
    write(home.path / ".claude/projects" / slug_of(home.project) / "memory/MEMORY.md", before + NOTE)

    assert (NOTE in hooks.prompt(PROMPT)) == is_given


@pytest.mark.parametrize(
    ("at_root", "in_folder", "is_given"),
    [
        (FILLER * 500, NOTE, False),
        (FILLER * 600 + NOTE, "", True),
        (FILLER * 300, FILLER * 300 + NOTE, True),
        ("@mail.md", "", True),
    ],
    ids=["fits", "cut", "cut together", "no includes"],
)
def test_codex_loads_32_kib_from_the_root_down(home, save, at_root, in_folder, is_given):
    root = home.repository("blog")
    save(NOTE, project="blog")
    for name, text in {"AGENTS.md": at_root, "api/AGENTS.md": in_folder, "mail.md": NOTE}.items():
        write(root / name, text)

    answer = answers.respond(codex, home.event("UserPromptSubmit", prompt=PROMPT, cwd=str(root / "api")))

    assert (NOTE in context_of(answer)) == is_given


@pytest.mark.parametrize(("most_bytes", "is_given"), [(1000, True), (64_000, False)])
def test_codex_loads_as_much_as_its_settings_say(home, save, most_bytes, is_given):
    save(NOTE)
    write(home.project / "AGENTS.md", FILLER * (20 if is_given else 600) + NOTE)
    write(home.path / ".codex/config.toml", f"project_doc_max_bytes = {most_bytes}\n")
    connecting.connect("codex")

    answer = answers.respond(codex, home.event("UserPromptSubmit", prompt=PROMPT))

    assert (NOTE in context_of(answer)) == is_given


def test_a_comment_is_not_loaded(home, hooks, save):
    save(NOTE)
    write(home.project / "CLAUDE.md", f"<!--\n\n{NOTE}\n\n-->")

    assert NOTE in hooks.prompt(PROMPT)


def test_what_was_written_after_the_context_began_is_not_loaded(home, hooks, save):
    save(NOTE)
    hooks.start()
    time.sleep(0.05)  # a file's time is coarser than the clock
    write(home.project / "CLAUDE.md", NOTE)

    assert NOTE in hooks.prompt(PROMPT)
    assert NOTE not in hooks.start("compact") + hooks.prompt(PROMPT)


@pytest.mark.parametrize(("kind", "is_given"), [("Explore", True), ("general-purpose", False)])
def test_a_subagent_without_claude_md_gets_its_rules(home, hooks, save, kind, is_given):
    save(NOTE, kind="convention")
    write(home.project / "CLAUDE.md", NOTE)

    assert ("Order emails" in context_of(hooks.fire("SubagentStart", agent_id="a", agent_type=kind))) == is_given


def test_a_rule_that_the_user_has_to_repeat_is_given_though_the_file_has_it(home, hooks, save):
    memory = save(NOTE, kind="convention")
    write(home.project / "CLAUDE.md", NOTE)
    assert memory.short_id not in hooks.start()

    usage.count_repeat(memory, "earlier", RepeatCause.SAID_AGAIN)

    assert memory.short_id in hooks.of("next").start()


def test_so_is_one_that_the_user_said_while_the_file_had_it(home, hooks, save):
    write(home.project / "CLAUDE.md", NOTE)
    os.utime(home.project / "CLAUDE.md", (0, time.time() - 3600))
    memory = save(NOTE, kind="convention", said_by="user", said_at=timezone.now())

    assert memory.short_id in hooks.start()

"""A session's project, from its hooks to the miner and the MCP tools."""

import shutil

from memories.models import Memory
from tests.hooks.test_mcp import talk
from tests.support.home import context_of
from tests.support.model import lesson


def test_a_lesson_is_filed_under_the_repository_that_was_worked_in(home, model):
    blog = home.repository("code/blog")
    home.transcript("Look at the blog.", "Going there.", id="session", cwd=blog.parent)
    file = home.transcript("Posts are always written in Markdown.", "Noted.", id="session", cwd=blog)
    model.extracts(lesson("Posts are always written in Markdown."))

    home.json("mine", file)

    assert Memory.objects.get().project_id == "blog"


def test_a_lesson_goes_to_the_repository_that_its_folder_held_at_the_time(home, model):
    home.json("mine", "--pause")
    folder = home.repository("workspace", "git@example.com:acme/blog")
    home.serve()
    home.hook("SessionStart", source="startup", session_id="first", cwd=str(folder))
    shutil.rmtree(folder)
    home.repository("workspace", "git@example.com:acme/till")
    home.hook("SessionStart", source="startup", session_id="second", cwd=str(folder))
    home.memem("stop")
    home.json("mine", "--resume")

    for session, text in [("first", "Posts are written in Markdown."), ("second", "Receipts are 80 mm wide.")]:
        model.extracts(lesson(text))
        home.json("mine", home.transcript(f"Remember: {text}", "Noted.", id=session, cwd=folder))

    assert dict(Memory.objects.values_list("project", "content")) == {
        "workspace": "Posts are written in Markdown.",
        "till": "Receipts are 80 mm wide.",
    }


def test_the_mcp_tools_follow_claude_into_another_repository_and_past_a_clear(home):
    blog, till = home.repository("blog"), home.repository("till")
    home.serve()

    async def conversation(call, tools):
        home.hook("SessionStart", source="startup", session_id="first")
        home.hook("UserPromptSubmit", prompt="Now the blog's posts.", session_id="first", cwd=str(blog))
        await call("memory_save", content="Posts are written in Markdown.")
        home.hook("SessionEnd", reason="clear", session_id="first", cwd=str(blog))
        home.hook("SessionStart", source="clear", session_id="second", cwd=str(blog))
        home.hook("UserPromptSubmit", prompt="Now the till's receipts.", session_id="second", cwd=str(till))
        await call("memory_save", content="Receipts are 80 mm wide.")

    talk(home, conversation, CLAUDE_CODE_SESSION_ID="first")

    assert [each.project_id for each in Memory.objects.order_by("key")] == ["blog", "till"]


def test_a_submodule_gets_its_parents_notes_and_braces_match(home, save):
    app, library = home.repository("app"), home.repository("library")
    add = ["git", "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "vendor/library"]
    home.run(*add, cwd=app).check_returncode()
    save("Invoices are numbered per country.", project="app")
    save("Pin every action by its hash.", project="app", paths=["ci/*.{yaml,yml}"])
    home.serve()

    def given(folder):
        prompt = "How are invoices numbered per country?"
        return context_of(home.hook("UserPromptSubmit", prompt=prompt, cwd=str(folder), session_id=str(folder)))

    assert "per country" in given(app / "vendor" / "library") and "per country" not in given(library)
    edit = {"tool_name": "Edit", "tool_input": {"file_path": str(app / "ci" / "test.yml")}, "cwd": str(app)}
    assert "Pin every action" in context_of(home.hook("PreToolUse", **edit))

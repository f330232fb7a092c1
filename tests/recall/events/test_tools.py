"""Triggers and guards."""

import pytest

from memories import services
from memories.models import Match, Proposal, Repeat
from memories.system import deferred
from memories.vault import rescan

NOTE = "The linker needs the vendored headers, so run make vendor first."
ERROR = "cannot find -lsqlite_vec"


def test_a_command_brings_its_note_once_and_the_user_sees_one_line(home, hooks, save):
    memory = save(NOTE, title="Vendor first", commands=["go build"])
    assert hooks.start() == hooks.before("echo 'go build'; go vet") == ""

    output = hooks.fire("PreToolUse", tool_name="Bash", tool_input={"command": "cd api && A=1 go build ./... | tail"})

    assert output["systemMessage"] == "[memem] recalled: Vendor first"
    assert output["hookSpecificOutput"].keys() == {"hookEventName", "additionalContext"}
    assert hooks.before("go build") == ""
    deferred.run()
    assert Match.objects.get().memory_id == memory.id

    home.configure(MEMEM_SHOW_RECALLS=0)
    assert hooks.of("next").fire("PreToolUse", tool_input={"command": "go build"}).keys() == {"hookSpecificOutput"}


def test_triggers_follow_a_notes_edits_and_stay_in_its_project(home, hooks, save):
    memory = save(NOTE, commands=["make"])
    assert hooks.of("blog", cwd=str(home.path / "blog")).before("make") == ""

    services.edit_memory(memory, commands=["ninja"])
    assert hooks.before("make") == "" and NOTE in hooks.before("ninja")

    services.delete_memory(memory)
    assert hooks.of("next").before("ninja") == ""


def test_an_error_matches_exactly_whatever_the_exit_code_and_colours(hooks, save):
    save(NOTE, errors=[ERROR], cues=["linker cannot find library", "ld fails"])

    assert hooks.failure("ld: the linker cannot find -lssl; it needs the vendored headers") == ""
    assert NOTE in hooks.output("ok\n" * 5000 + "ld: \x1b[1;31mcannot find\x1b[0m  -lsqlite_vec: not there")
    assert NOTE in hooks.of("next").failure(f"ld: {ERROR}")


def test_likeness_serves_only_a_real_failure_and_only_until_a_note_has_had_its_triggers(hooks, save):
    memory = save("EADDRINUSE on port 3000 means the storybook server is still running.", kind="fix")
    error = "Error: listen EADDRINUSE: address already in use :::3000"

    assert hooks.output(error) == "" and "storybook" in hooks.failure(error)
    services.edit_memory(memory, commands=["storybook dev"], importance=1, kind="")
    assert hooks.of("next").failure(error) == ""


def test_an_error_that_comes_back_is_counted_once_a_session_and_then_a_guard_is_proposed(hooks, save):
    save(NOTE, errors=[ERROR], commands=["go build"])

    assert NOTE in hooks.of("looking").output(ERROR, command="git grep cannot | head")
    hooks.failure(ERROR)
    hooks.output(ERROR)
    deferred.run()
    assert (Repeat.objects.get().session, Proposal.objects.count()) == ("session", 0)

    hooks.of("next").output(ERROR)
    deferred.run()
    assert Proposal.objects.get().kind == "guard"


def test_only_a_note_on_that_very_file_comes_when_it_is_read(home, hooks, save):
    save("The file's own.", paths=["src/db/write.ts"])
    save("The folder's.", paths=["src/db"])
    save("One of many.", paths=["src/db/write.ts", "package.json", "src/a.ts"])
    file = home.project / "src/db/write.ts"

    assert hooks.file("Edit", home.project / "package.json") == ""
    read, edited = hooks.file("Read", file), hooks.file("Edit", file)

    assert "file's own" in read and "folder's" not in read and "One of many" not in read
    assert "file's own" not in edited and "folder's" in edited and "One of many" in edited


@pytest.mark.parametrize(
    ("name", "is_given"),
    [
        *[(name, True) for name in ("agents.py", "claude.py", "claude-client.ts", "changelog.rb", "file-lock.ts")],
        *[(name, False) for name in ("AGENTS.md", "CLAUDE.local.md", "README", "README.zh-CN.md", "uv.lock")],
        *[(name, False) for name in ("package-lock.json", "pnpm-lock.yaml", "CHANGELOG-1.x.md")],
    ],
)
def test_a_folders_note_comes_for_its_code_and_not_for_files_that_every_change_touches(hooks, save, name, is_given):
    save(NOTE, paths=["lib"])

    assert (NOTE in hooks.file("Edit", f"lib/{name}")) == is_given


@pytest.mark.parametrize(
    ("glob", "fitting", "other"),
    [
        ("config/*.json", "config/x.json", "config/locales/en/x.json"),
        ("a/**/b/**/c.py", "a/x/b/c.py", "a/x/c.py"),
        ("db/v?.sql", "db/v1.sql", "db/v10.sql"),
        ("db/v[0-9]/up.sql", "db/v1/up.sql", "db/vx/up.sql"),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", "app/i/page.tsx"),
        ("*.py", "src/deep/a.py", "../other/a.py"),
        ("./*.py", "a.py", "src/a.py"),
    ],
)
def test_a_note_comes_for_the_files_that_its_glob_fits(hooks, save, glob, fitting, other):
    save(NOTE, paths=[glob])

    assert hooks.file("Edit", other) == ""
    assert NOTE in hooks.file("Edit", fitting)


def test_of_hundreds_of_notes_on_a_file_the_most_important_come_and_no_more_follow(home, hooks, save):
    save(NOTE, paths=["src/app.py"], importance=5)
    for number in range(510):
        home.note(f"n{number}", f"Remark {number}.", project="shop", paths=["src/app.py"])
    rescan.sync()

    assert NOTE in hooks.file("Edit", "src/app.py")
    assert hooks.file("Edit", "src/app.py") == ""


@pytest.mark.parametrize("worktree", ["elsewhere/fix", "shop/.claude/worktrees/fix"])
def test_a_file_in_another_worktree_matches_and_one_in_another_repository_does_not(home, hooks, save, worktree):
    save(NOTE, paths=["src/new/app.py"])
    home.run("git", "worktree", "add", home.path / worktree, cwd=home.repository("shop")).check_returncode()

    assert hooks.file("Write", home.repository("other") / "src/new/app.py") == ""
    assert NOTE in hooks.file("Write", home.path / worktree / "src/new/app.py")


def test_a_guard_stops_a_command_once_in_each_context_even_if_its_note_was_given(hooks, save):
    save(NOTE, commands=["git push --force"], guard=True, pinned=True)
    push = {"command": "git add . && git -C api push origin --force"}
    assert NOTE in hooks.start()
    assert hooks.refusal("Bash", command="git push --force-with-lease") == ""

    assert NOTE in hooks.refusal("Bash", **push)
    hooks.restart()
    assert hooks.fire("PreToolUse", tool_name="Bash", tool_input=push) == {}

    assert NOTE in hooks.of("session", agent_id="helper").refusal("Bash", **push)
    hooks.start("compact")
    assert NOTE in hooks.refusal("Bash", **push)


def test_guards_stop_an_edit_together_and_never_a_read(hooks, save):
    save(NOTE, paths=["{migrations,seeds}/**"], guard=True)
    save("Merged migrations are never edited. " * 400, paths=["migrations/0001.py"], guard=True)

    assert hooks.refusal("Read", file_path="migrations/0001.py") == ""
    reason = hooks.refusal("Edit", file_path="migrations/0001.py")

    assert NOTE in reason and "never edited" in reason and len(reason) < 1000
    assert hooks.refusal("Edit", file_path="migrations/0001.py") == ""


def test_with_guards_off_a_guard_is_an_ordinary_note(home, hooks, save):
    home.configure(MEMEM_GUARD=0)
    save(NOTE, commands=["make"], guard=True)
    hooks.start()

    output = hooks.fire("PreToolUse", tool_name="Bash", tool_input={"command": "make"})["hookSpecificOutput"]

    assert NOTE in output["additionalContext"] and "permissionDecision" not in output


def test_a_branchs_note_is_given_only_there_where_it_hides_the_note_that_it_replaces(home, hooks, save):
    triggers = {"commands": ["seed"], "errors": [ERROR], "paths": ["seed.sh"], "kind": "convention"}
    old = save("Seed the database with fixtures.", **triggers)
    save("Seed the database with seed.sh.", only_on_branch="seeds", replaces_on_merge=[old.id], guard=True, **triggers)
    home.repository("shop")

    def everything(name):
        asks = [lambda at: at.prompt("how do I seed the database?"), lambda at: at.output(ERROR)]
        asks += [lambda at: at.refusal("Bash", command="seed"), lambda at: at.file("Read", "seed.sh")]
        return "".join(ask(hooks.of(f"{name}{number}")) for number, ask in enumerate(asks))

    on_main = everything("main")
    home.run("git", "checkout", "-b", "seeds").check_returncode()
    on_branch = everything("branch")

    assert "fixtures" in on_main and "seed.sh" not in on_main
    assert "fixtures" not in on_branch and "unmerged branch seeds" in on_branch


def test_a_submodule_gets_the_notes_of_the_repository_around_it(home, hooks, save):
    save(NOTE, commands=["go build"])
    library = home.repository("library")
    add = ["git", "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor/library"]
    home.run(*add, cwd=home.repository("shop")).check_returncode()
    inside = {"cwd": str(home.project / "vendor" / "library")}

    assert NOTE in hooks.of("one", **inside).before("go build")
    assert NOTE in hooks.of("two", **inside).prompt("why does the linker need vendored headers?")

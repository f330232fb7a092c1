import pytest

from memories import projects, services


@pytest.mark.parametrize("top", ["shop", "link", "shop/.claude/worktrees/fix"])
@pytest.mark.parametrize("has_had_a_session", [True, False])
def test_paths_in_the_notes_repository_are_written_relative_to_it(home, save, top, has_had_a_session):
    root, other = home.repository("shop"), home.repository("other")
    (home.path / "link").symlink_to(root)
    home.run("git", "worktree", "add", root / ".claude/worktrees/fix", cwd=root).check_returncode()
    if has_had_a_session:
        projects.scope_of(str(root))
    top = home.path / top
    outside = [f"{other}/a.py", "/etc/hosts"]

    memory = save("Mind these.", project="shop", paths=[f"{top}/new/a.py", "new/a.py", *outside])
    assert memory.paths == ["new/a.py", *outside]

    memory = services.edit_memory(memory, paths=[f"{top}/*.py", f"{top}/src/../db/**/*.sql"])
    assert memory.paths == ["./*.py", "db/**/*.sql"]
    assert str(top) not in (home.notes.parent / memory.path).read_text()

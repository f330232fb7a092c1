import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.checks.triggers import is_specific_command, is_specific_error, runs, shows
from memories.system import shell

COMMIT = "git commit -m \"$(cat <<'EOF'\nDon't (ever)\ngit push\nEOF\n)\""


@pytest.mark.parametrize(
    ("line", "trigger"),
    [
        ("cd api && CGO_ENABLED=0 go build ./... 2>&1 | tail -5", "go build"),
        ("git -C 'my app' --no-pager push", "git push"),
        ("git push origin main --force", "git push --force"),
        ("if true; then sudo -u app /usr/bin/make; fi", "make"),
        ('echo "at $(git describe)"', "git describe"),
        ("timeout 30 bash -lc 'cd x; npx vitest'", "vitest"),
        ("uv run python -m pytest -x", "pytest"),
        ("git add docs/plans/a.md", "git add docs/plans"),
        ("npm \\\n  run test:unit", "npm run test"),
        (f"{COMMIT} && gh pr create", "gh pr create"),
        ("echo 'unclosed; make", "echo"),
    ],
)
def test_a_trigger_matches_any_command_in_a_line(line, trigger):
    assert runs(line, trigger)


@pytest.mark.parametrize(
    ("line", "trigger"),
    [
        ("echo 'git push' # && git push", "git push"),
        (COMMIT, "git push"),
        ("cat > notes <<EOF\ngit push\nEOF", "git push"),
        ("git --no-pager stash push", "git push"),
        ("git push --force-with-lease", "git push --force"),
        ("rmdir x; go builder", "rm"),
        ("rm -rf /tmp/x", "rm -rf /"),
        ("ls > make", "make"),
        ("pytest", "uv run pytest"),
        ("make", " "),
    ],
)
def test_a_trigger_matches_no_mention_and_no_longer_word(line, trigger):
    assert not runs(line, trigger)


PROGRAMS = st.sampled_from(["make", "go", "kubectl", "cargo"])
ARGUMENTS = st.text(st.characters(codec="utf-8") | st.sampled_from("'\"\\$`();&|<>#\n "), max_size=8)
COMMANDS = st.lists(st.tuples(PROGRAMS, st.lists(ARGUMENTS, max_size=3)), min_size=1, max_size=4)
SHAPES = ["{}", "A=1 {}", "({})", "{} 2>&1", "{} >out", "{} <<E\nrm x\nE\n", "{} # rm x\n", "x=$({})", "! {}"]


@given(COMMANDS, st.data())
def test_commands_come_back_from_any_line_that_they_are_joined_into(commands, data):
    expected = [(program, *arguments) for program, arguments in commands]
    parts = [data.draw(st.sampled_from(SHAPES)).format(shlex.join(words)) for words in expected]
    line = "".join(part + data.draw(st.sampled_from([" && ", ";", " | ", "||", "\n", " & "])) for part in parts)

    assert shell.split(line) == expected
    assert all(runs(line, shlex.join(words)) for words in expected)
    assert not runs(line, "rm")


@given(st.lists(st.sampled_from([*"'\"\\$`();&|<>#\n -=/2", "bash -c ", "sudo ", "git", "<<E"])).map("".join))
def test_a_broken_line_runs_nothing_that_it_does_not_name_and_hides_nothing_before_it(line):
    assert not runs(line, "git push")
    assert runs(f"git push\n{line}", "git push")


def test_an_error_is_matched_letter_for_letter():
    assert shows("ld: \x1b[31mcannot\x1b[0m\n  find -lfoo", "cannot find -lfoo")
    assert not shows("Cannot find -lfoo", "cannot find -lfoo") and not shows("anything", " ")


def test_a_trigger_that_would_always_fire_is_not_specific():
    assert not any(map(is_specific_command, ["git", "cd", "git status", "npm run", ""]))
    assert all(map(is_specific_command, ["git push", "npm install", "terraform"]))
    assert not any(map(is_specific_error, ["error", "Exit code 1", "No such file or directory", "FAILED", "错误"]))
    assert all(map(is_specific_error, ["E501", "EADDRINUSE", "is not fully merged", "连接被拒绝"]))

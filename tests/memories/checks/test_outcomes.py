"""Whether a command succeeded, held against what a real shell does with the line."""

import subprocess

import pytest

from memories.checks.outcomes import CommandOutcome, outcome
from memories.checks.output import cause_of

FAILED, UNKNOWN, SEEMS_FINE, SUCCEEDED = CommandOutcome


@pytest.mark.parametrize(
    ("line", "when_it_fails", "when_it_works"),
    [
        ("lint", FAILED, SUCCEEDED),
        ("cd . && lint 'a|b' && echo done | cat;", FAILED, SUCCEEDED),
        ("set -o pipefail; lint | cut -c1", FAILED, SUCCEEDED),
        ("set -eu\nlint >log\necho done", FAILED, SUCCEEDED),
        ("lint >log || exit 1; echo done", FAILED, SUCCEEDED),
        ("lint >log; echo $?", FAILED, SUCCEEDED),
        ('lint | wc -l; echo "status: ${PIPESTATUS[0]}"', FAILED, SUCCEEDED),
        ("lint 2>&1 | tail -5", FAILED, SEEMS_FINE),
        ("lint | tail; echo $?", FAILED, SEEMS_FINE),
        ("lint | head -20", FAILED, SEEMS_FINE),
        ("lint 2>/dev/null || true", FAILED, UNKNOWN),
        ("lint || true", FAILED, SEEMS_FINE),
        ("bash -c 'lint | tail'", FAILED, SEEMS_FINE),
        ("lint | head -1", UNKNOWN, UNKNOWN),
        ("lint | grep checking", UNKNOWN, UNKNOWN),
        ("lint >log || true", UNKNOWN, UNKNOWN),
        ("lint >log; cat log", UNKNOWN, UNKNOWN),
        ("true || lint", UNKNOWN, UNKNOWN),
        ("echo lint", UNKNOWN, UNKNOWN),
    ],
)
def test_a_hidden_status_is_never_taken_for_success(tmp_path, line, when_it_fails, when_it_works):
    found = []
    for ending in ("echo 'error: unused name'; exit 1", "echo clean"):
        (tmp_path / "lint").write_text(f"#!/bin/sh\necho checking; {ending}\n")
        (tmp_path / "lint").chmod(0o755)
        environment = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
        done = subprocess.run(["bash", "-c", line], cwd=tmp_path, env=environment, capture_output=True, text=True)
        found.append(outcome(line, done.stdout, failed=bool(done.returncode)))

    assert found == [when_it_fails, when_it_works]


def test_each_command_of_a_line_can_be_asked_about():
    line = "uv run lint && build | wc -l"

    assert outcome(line, "3", failed=False, of=lambda words: words[0] == "lint") == SUCCEEDED
    assert outcome(line, "3", failed=False, of=lambda words: words[0] == "build") == UNKNOWN


def test_tests_that_pass_may_log_an_error():
    assert outcome("npm test | tail", "Error: expected one\nTests  4 passed (4)", failed=False) == SEEMS_FINE
    assert outcome("npm test | tail", "Tests  1 failed | 3 passed (4)", failed=False) == FAILED


def test_a_cause_is_the_same_whatever_its_paths_numbers_and_names():
    one = cause_of("make: *** [all] Error 2\nsrc/a.c:12: error: can't find 'x' in 3fa9c01")

    assert one == cause_of('lib/deep/b.c:7: error: can\'t find "other" in 77be120') == "_:_: error: can't find _ in _"

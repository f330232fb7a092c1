"""Failed shell commands and their cures, whichever agent ran them. No other output is kept."""

import re
from dataclasses import dataclass, field
from pathlib import PurePath

from memories.safety.redaction import clean
from mining.models import Role, TurnKind
from mining.sources import error_lines
from mining.sources.command_lines import Line
from mining.sources.turns import Speech

MAX_ERROR_LINES = 6
_LAST_LINES = 3  # stand in where no line looks like an error
_MAX_STEPS = 4
_PATIENCE = 25  # later commands, after which one that works is no longer taken for the cure
_TEST_FILE = re.compile(r"(?:^|/)(?:tests?|__tests__|specs?)/|(?:^|/)test_|[._-](?:test|spec)\.\w+$|Tests?\.\w+$")
_SETTINGS_FILE = re.compile(r"(?:^|\.)(?:env|toml|ini|cfg|conf|config|json|ya?ml|\w+rc)\b|^(?:Make|Docker)file")
_ASSERTION = re.compile(r"(?i)assert|\bexpect|\bwant(?:ed)?\b")
_TEST_COMMAND = re.compile(r"(?<![a-z])(?:tests?|pytest|unittest|jest|vitest|mocha|rspec|phpunit|ctest|tox)(?![a-z])")


@dataclass
class _Failure:
    line: Line
    error: str
    is_expected: bool  # a test is red while it or its code is being written
    steps: list[str] = field(default_factory=list)  # the commands that changed something since
    edits: list[str] = field(default_factory=list)
    age: int = 0

    def speech(self) -> Speech:
        return Speech(Role.TOOL, self.error, TurnKind.FAILURE, self.line.shown)

    def was_about_the_code(self, cure: Line) -> bool:
        """Otherwise its surroundings had stopped the test, which is worth knowing."""
        return cure.variables <= self.line.variables and not all(map(_SETTINGS_FILE.search, self.edits))


class FailedCommands:
    """Follows one session's commands and edits in order."""

    def __init__(self) -> None:
        self._open: list[_Failure] = []
        self._since_test_edit = _PATIENCE

    def edited(self, path: str) -> None:
        if _TEST_FILE.search("/".join(PurePath(path).parts[-3:])):
            self._since_test_edit = 0
        for failure in self._open:
            failure.edits.append(PurePath(path).name)

    def ran(self, command: str, output: str, *, failed: bool) -> list[Speech]:
        line = Line(command)
        if not failed:
            for path in line.edits:
                self.edited(path)
        if line.only_looks:
            return _complaints(line, output) if failed else []
        self._since_test_edit += 1
        for failure in self._open:
            failure.age += 1
        self._open = [failure for failure in self._open if failure.age <= _PATIENCE]
        if failed or (line.hides_status and any(map(error_lines.announces_error, error_lines.lines_of(output)))):
            return self._failed(line, output)
        return self._worked(line)

    def _failed(self, line: Line, output: str) -> list[Speech]:
        error = _error_in(output, may_be_a_file=line.prints_a_file)
        if any((failure.line.text, failure.error) == (line.text, error) for failure in self._open):
            return []
        runs_tests = bool(_TEST_COMMAND.search(" ".join(line.words)))
        is_expected = runs_tests and (self._since_test_edit < _PATIENCE or bool(_ASSERTION.search(error)))
        failure = _Failure(line, error, is_expected)
        self._open.append(failure)
        return [] if is_expected else [failure.speech()]

    def _worked(self, line: Line) -> list[Speech]:
        cured = [failure for failure in self._open if line.does_the_job_of(failure.line)]
        self._open = [failure for failure in self._open if failure not in cured]
        if not cured:
            for failure in self._open:
                failure.steps.append(line.shown)
        surprises = [each for each in cured if each.is_expected and not each.was_about_the_code(line)]
        told = [each for each in cured if not each.is_expected or each in surprises]
        if not told:
            return []
        return [*(failure.speech() for failure in surprises), _cure(told[0], line)]


def _complaints(line: Line, output: str) -> list[Speech]:
    """Its output is a file's text or a listing, and a search that finds nothing exits 1. Only `ls: …` is an error."""
    starts = tuple(f"{program}: " for program in (*line.programs, "bash", "/bin/bash", "sh", "zsh"))
    found = [each for each in error_lines.lines_of(clean(output)) if each.startswith(starts)]
    return [Speech(Role.TOOL, "\n".join(found[:MAX_ERROR_LINES]), TurnKind.FAILURE, line.shown)] if found else []


def _error_in(output: str, *, may_be_a_file: bool) -> str:
    # Redacted whole, since a secret or a private passage can span lines.
    lines = error_lines.lines_of(clean(output))
    if may_be_a_file:
        found = error_lines.error_lines(list(filter(error_lines.announces_error, lines)), MAX_ERROR_LINES)
    else:
        found = error_lines.error_lines(lines, MAX_ERROR_LINES) or lines[-_LAST_LINES:]
    return "\n".join(found) or "(no error message)"


def _cure(failure: _Failure, line: Line) -> Speech:
    steps = [*failure.steps[-_MAX_STEPS:], line.shown]
    if failure.edits:
        steps.insert(0, f"(edited {', '.join(list(dict.fromkeys(failure.edits))[-_MAX_STEPS:])})")
    return Speech(Role.TOOL, "\n".join(steps), TurnKind.CURE, failure.line.shown)

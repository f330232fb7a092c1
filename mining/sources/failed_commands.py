"""Failed shell commands and their cures, whichever agent ran them. No other output is kept."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import PurePath

from memories.safety.redaction import clean
from memories.system import shell
from memories.system.shell import ShellCommand, Words
from mining.models import Role, TurnKind
from mining.sources import error_lines
from mining.sources.turns import Speech

MAX_ERROR_LINES = 6
_LAST_LINES = 3  # stand in where no line looks like an error
_MAX_STEPS = 4
_PATIENCE = 25  # later commands, after which one that works is no longer taken for the cure
_TEST_FILE = re.compile(r"(?:^|/)(?:tests?|__tests__|specs?)/|(?:^|/)test_|[._-](?:test|spec)\.\w+$|Tests?\.\w+$")
_SETTINGS_FILE = re.compile(r"(?:^|\.)(?:env|toml|ini|cfg|conf|config|json|ya?ml|\w+rc)\b|^(?:Make|Docker)file")
_ASSERTION = re.compile(r"(?i)assert|\bexpect|\bwant(?:ed)?\b")
_TEST_COMMAND = re.compile(r"(?<![a-z])(?:tests?|pytest|unittest|jest|vitest|mocha|rspec|phpunit|ctest|tox)(?![a-z])")

_SHOWN_CHARS = 400
# In a script that is passed as one word, as to `ssh` or `bash -c`.
_QUOTED_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*['\"\\]*[A-Za-z_]")
_PRINTERS = {"cat", "head", "tail", "less", "sed", "awk", "jq", "grep", "egrep", "rg", "nl", "bat", "diff"}
_LOOKERS = {
    *_PRINTERS,
    *("cd", "ls", "pwd", "echo", "printf", "find", "tree", "wc", "sort", "uniq", "cut", "tr", "tee", "which"),
    *("type", "file", "stat", "test", "[", "[[", "true", "sleep", "ps", "pgrep", "lsof"),
}
_GIT_LOOKERS = {"status", "log", "diff", "show", "grep", "blame", "ls-files", "rev-parse"}
_RUNNERS = {"run", "exec"}  # they say nothing of what is run
_PIPES = ("|", "|&")


class CommandLine:
    """What a shell line is for, as far as telling a failure and its cure needs to know."""

    def __init__(self, text: str) -> None:
        commands = shell.parse(text).commands
        self.text = _without_file_text(text, commands).strip()
        self._commands = [command for command in commands if not command.depth]
        self._argvs = [_innermost(command) for command in commands if command.words]
        self._doers = [words for words in self._argvs if not _only_looks(words)]

    @cached_property
    def shown(self) -> str:
        """The line as it is stored. It is redacted before it is cut, or half a secret would get through."""
        text = clean(self.text)
        return text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…"

    @property
    def words(self) -> list[str]:
        """The words of the commands that do something, without messages and other quoted text."""
        return [word for words in self._doers for word in words]

    @property
    def programs(self) -> list[str]:
        return [words[0] for words in self._argvs]

    @property
    def variables(self) -> set[str]:
        return set(re.findall(r"(?<!\S)[A-Z][A-Z0-9_]*=\S*", self.text))

    @property
    def edits(self) -> list[str]:
        """The files that it writes text of its own into, as `cat > a.py <<EOF` does."""
        if any(words[:2] != ("sed", "-i") for words in self._doers):
            return []
        return [file for command in self._commands for file in _written_files(command) if not file.startswith("/dev/")]

    @property
    def only_looks(self) -> bool:
        return not self._doers

    @property
    def prints_a_file(self) -> bool:
        is_piped_into = False
        for command in self._commands:
            if command.words and not is_piped_into:
                words = _innermost(command)
                if words[0] in _PRINTERS or words[:2] in (("git", "show"), ("git", "diff")):
                    return True
            is_piped_into = command.operator in _PIPES
        return False

    @property
    def hides_status(self) -> bool:
        """Whether it exits 0 whatever happened, as it does when piped into `tail` or followed by `|| true`."""
        return (
            any(command.operator not in ("&&", "&", "") for command in self._commands[:-1]) and not self.prints_a_file
        )

    def does_the_job_of(self, failed: "CommandLine") -> bool:
        """Whether it runs the same program on the same task, or another one on it: `pnpm install` for `npm install`."""
        wanted = _task(failed._doers[-1])
        for words in self._doers:
            task = _task(words)
            if all(word in task for word in wanted[:2]) or (wanted[1:] and wanted[1:2] == task[1:2]):
                return True
        return False


def _without_file_text(line: str, commands: list[ShellCommand]) -> str:
    """Return the line with an ellipsis for each here-document, and for what `echo` or `printf` writes into a file."""
    cuts = []
    for command, following in pairwise([*commands, ShellCommand()]):
        cuts += [(document.start, document.end) for document in command.here_documents]
        if _echoes_into_file(command, following):
            cuts.append((command.words[0].end, command.words[-1].end))
        for word in command.words:
            opening = _QUOTED_HERE_DOCUMENT.search(line, word.start, word.end)
            if opening and (line_break := line.find("\n", opening.end(), word.end)) >= 0:
                cuts.append((line_break, word.end))
    kept = []
    position = 0
    for start, end in sorted(cuts):
        if start >= position:
            kept.append(line[position:start])
            position = end
    return " …".join([*kept, line[position:]])


def _echoes_into_file(command: ShellCommand, following: ShellCommand) -> bool:
    """Whether `echo` or `printf` writes quoted text into a file. A bare `echo 20 > .nvmrc` is worth keeping."""
    if command.argv[:1] not in (("echo",), ("printf",)):
        return False
    has_quotes = any(len(word.text) < word.end - word.start for word in command.words)
    is_teed = command.operator in _PIPES and bool(following.words) and _innermost(following)[0] == "tee"
    return has_quotes and (is_teed or bool(_written_files(command)))


def _written_files(command: ShellCommand) -> list[str]:
    files = [each.target.text for each in command.redirections if each.operator in (">", ">>", ">|")]
    words = shell.unwrap(command.argv)[-1] if command.words else ()
    if words[:1] == ("tee",):
        files += [word for word in words[1:] if not word.startswith("-")]
    elif words[:2] == ("sed", "-i"):
        files.append(words[-1])
    return files


def _innermost(command: ShellCommand) -> Words:
    """Return the words without wrappers, such as `sudo` and `git -C dir`. A word with spaces is blanked."""
    words = shell.unwrap(command.argv)[-1]
    if words[:2] == ("git", "-C"):
        words = ("git", *words[3:])
    return (words[0], *("" if re.search(r"\s", word) else word for word in words[1:]))


def _only_looks(words: Words) -> bool:
    if words[0] == "git":
        return bool(_GIT_LOOKERS.intersection(words[1:3]))
    return words[0] in _LOOKERS and words[:2] != ("sed", "-i")


def _task(words: Words) -> list[str]:
    return [word.removeprefix("./") for word in words if not word.startswith("-") and word not in _RUNNERS]


@dataclass
class _Failure:
    line: CommandLine
    error: str
    is_expected: bool  # a test is red while it or its code is being written
    steps: list[str] = field(default_factory=list)  # the commands that changed something since
    edits: list[str] = field(default_factory=list)
    age: int = 0

    def speech(self) -> Speech:
        return Speech(Role.TOOL, self.error, TurnKind.FAILURE, self.line.shown)

    def was_about_the_code(self, cure: CommandLine) -> bool:
        """Return whether the code was at fault. If its surroundings stopped the test, that is worth knowing."""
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
        """Take in a command that has ended, and return the failures and the cure that it reveals."""
        line = CommandLine(command)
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

    def _failed(self, line: CommandLine, output: str) -> list[Speech]:
        error = _error_in(output, may_be_a_file=line.prints_a_file)
        if any((failure.line.text, failure.error) == (line.text, error) for failure in self._open):
            return []
        runs_tests = bool(_TEST_COMMAND.search(" ".join(line.words)))
        is_expected = runs_tests and (self._since_test_edit < _PATIENCE or bool(_ASSERTION.search(error)))
        failure = _Failure(line, error, is_expected)
        self._open.append(failure)
        return [] if is_expected else [failure.speech()]

    def _worked(self, line: CommandLine) -> list[Speech]:
        cured = [failure for failure in self._open if line.does_the_job_of(failure.line)]
        if not cured:
            for failure in self._open:
                failure.steps.append(line.shown)
        speeches, worth_telling = [], []
        for failure in cured:
            self._open.remove(failure)
            if not failure.is_expected:
                worth_telling.append(failure)
            elif not failure.was_about_the_code(line):
                worth_telling.append(failure)
                speeches.append(failure.speech())  # it was held back as expected
        if worth_telling:
            speeches.append(_cure(worth_telling[0], line))
        return speeches


def _complaints(line: CommandLine, output: str) -> list[Speech]:
    """Return the failure of a command that only looks, if it printed an error of its own, such as `ls: …`.

    The rest of its output is a file's text or a listing, and a search that finds nothing exits 1 too.
    """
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


def _cure(failure: _Failure, line: CommandLine) -> Speech:
    steps = [*failure.steps[-_MAX_STEPS:], line.shown]
    if failure.edits:
        steps.insert(0, f"(edited {', '.join(list(dict.fromkeys(failure.edits))[-_MAX_STEPS:])})")
    return Speech(Role.TOOL, "\n".join(steps), TurnKind.CURE, failure.line.shown)

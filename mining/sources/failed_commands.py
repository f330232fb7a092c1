"""Failed calls, and the commands that cured them, whichever agent ran them. No other output is kept."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import pairwise
from pathlib import PurePath

from memories.checks.error_lines import SHELL_ERROR, announces_error, cause_of, failure_lines, lines_of
from memories.checks.outcomes import PIPES, CommandOutcome, only_looks, outcome, prints_a_file
from memories.safety.redaction import clean
from memories.system import shell
from memories.system.shell import ShellCommand, Words
from mining.models import Role, TurnKind
from mining.sources.turns import Speech

MAX_ERROR_LINES = 6
_MAX_STEPS = 4
_MAX_WORKED = 20
_PATIENCE = 25  # later commands, after which one that works is no longer taken for the cure
_TEST_FILE = re.compile(r"(?:^|/)(?:tests?|__tests__|specs?)/|(?:^|/)test_|[._-](?:test|spec)\.\w+$|Tests?\.\w+$")
_SETTINGS_FILE = re.compile(r"(?:^|\.)(?:env|toml|ini|cfg|conf|config|json|ya?ml|\w+rc)\b|^(?:Make|Docker)file")
_ASSERTION = re.compile(r"(?i)assert|\bexpect|\bwant(?:ed)?\b")
_TEST_COMMAND = re.compile(r"(?<![a-z])(?:tests?|pytest|unittest|jest|vitest|mocha|rspec|phpunit|ctest|tox)(?![a-z])")

_SHOWN_CHARS = 400
# In a script that is passed as one word, as to `ssh` or `bash -c`.
_QUOTED_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*['\"\\]*[A-Za-z_]")
_FOLDER_OPTIONS = {"-C", "--cwd", "--dir", "--directory", "--prefix", "--filter", "--workspace"}
_FILE_TOOLS = {"rm", "mv", "cp", "touch", "mkdir", "chmod"}  # they name a script without running it
_MAX_TERMS = 40


class CommandLine:
    """What a shell line is for, as far as telling a failure and its cure needs to know."""

    def __init__(self, text: str) -> None:
        self.commands = shell.parse(text).commands
        self.text = _without_file_text(text, self.commands).strip()
        argvs = [shell.unwrap(command.argv)[-1] for command in self.commands if command.words]
        self.programs = [words[0] for words in argvs]
        exits = [words for words in argvs if words[0] == "exit"]  # a line may check something and fail by itself
        self.doers = [words for words in argvs if not only_looks(words)] or exits

    @cached_property
    def shown(self) -> str:
        return _shown(self.text)

    @property
    def variables(self) -> set[str]:
        return set(re.findall(r"(?<!\S)[A-Z][A-Z0-9_]*=\S*", self.text))

    @property
    def edits(self) -> list[str]:
        """The files that it writes text of its own into, as `cat > a.py <<EOF` does."""
        if any(words[:2] != ("sed", "-i") for words in self.doers):
            return []
        return [file for command in self.commands for file in _written_files(command) if not file.startswith("/dev/")]


def _shown(text: str) -> str:
    """Return a call as it is stored. It is redacted before it is cut, or half a secret would get through."""
    text = clean(text)
    return text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…"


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
    is_teed = command.operator in PIPES and "tee" in following.argv[:2]
    return has_quotes and (is_teed or bool(_written_files(command)))


def _written_files(command: ShellCommand) -> list[str]:
    files = [each.target.text for each in command.redirections if each.operator in (">", ">>", ">|")]
    words = shell.unwrap(command.argv)[-1] if command.words else ()
    if words[:1] == ("tee",):
        files += [word for word in words[1:] if not word.startswith("-")]
    elif words[:2] == ("sed", "-i"):
        files.append(words[-1])
    return files


def _task(words: Words) -> list[str]:
    """Return what a command runs and on what, without its options, its settings and the folders."""
    kept = [word for before, word in pairwise(["", *words]) if before not in _FOLDER_OPTIONS]
    return [
        word if " " in word else PurePath(word).name for word in kept if not re.match(r"-|\w+=|run$|exec$|\$\(", word)
    ]


def _terms(text: str) -> list[str]:
    return re.findall(r"\w{1,40}", text)


def _does_the_same_job(words: Words, failed: Words) -> bool:
    """Return whether a command does what the failed one was to do, perhaps with another program or prefix."""
    task, wanted = _task(words), _task(failed)
    if not task or not wanted or (task[0] in _FILE_TOOLS and task[0] != wanted[0]):
        return False
    if task[0] != wanted[0]:
        short, long = sorted([task, wanted], key=len)
        is_prefix = len(long) - len(short) == 1 or not {"run", "exec"}.isdisjoint([*words, *failed])
        return (is_prefix and long[-len(short) :] == short) or (len(task) > 1 and task[1:] == wanted[1:])
    if _actions(task)[:1] != _actions(wanted)[:1]:
        return False
    had, has = (_terms(" ".join(each[1:])) for each in (wanted, task))
    # A name may have been corrected, and a query reworded.
    lost = [term for term in had[:_MAX_TERMS] if not get_close_matches(term, has[:_MAX_TERMS], cutoff=0.75)]
    is_alike = len(lost) * 2 < len(had[:_MAX_TERMS]) and set(lost).isdisjoint(_actions(wanted))
    return is_alike or not lost or "--continue" in words


def _actions(task: list[str]) -> list[str]:
    return [word for word in task[1:3] if re.fullmatch(r"[a-z:-]+", word)]


@dataclass
class _Failure:
    line: CommandLine
    error: str
    is_expected: bool  # a test is red while it or its code is being written
    steps: list[str] = field(default_factory=list)  # the commands that changed something since
    edits: list[str] = field(default_factory=list)
    age: int = 0

    @cached_property
    def culprit(self) -> Words:
        """The command of the line that the error names most, or else the last."""
        named = set(_terms(self.error))
        return max(reversed(self.line.doers), key=lambda words: len(named.intersection(_terms(" ".join(words[1:4])))))

    def speech(self) -> Speech:
        return Speech(Role.TOOL, self.error or "(no error message)", TurnKind.FAILURE, self.line.shown)

    def is_cured_by(self, command: str, output: str) -> bool:
        ended = outcome(command, output, failed=False, of=partial(_does_the_same_job, failed=self.culprit))
        if ended == CommandOutcome.SEEMS_FINE:  # unless it is an error that only the earlier exit status gave away
            return cause_of(self.error) != cause_of(_error_in(output))
        return ended == CommandOutcome.SUCCEEDED

    def is_worth_telling(self, cure: CommandLine) -> bool:
        """Return whether the cure teaches anything. A test that its surroundings stopped does, and a code fix not."""
        if not self.is_expected:
            return bool(self.error or self.steps or self.edits)
        return not cure.variables <= self.line.variables or all(map(_SETTINGS_FILE.search, self.edits))


class FailedCommands:
    """Follows one session's commands and edits in order."""

    def __init__(self) -> None:
        self.worked: list[str] = []  # the lines that did more than look, since the reader last took them
        self._open: list[_Failure] = []
        self._since_test_edit = _PATIENCE
        self._last_tool_error: Speech | None = None

    def edited(self, path: str) -> None:
        if _TEST_FILE.search("/".join(PurePath(path).parts[-3:])):
            self._since_test_edit = 0
        for failure in self._open:
            failure.edits.append(PurePath(path).name)

    def tool_failed(self, tool: str, subject: str, error: str) -> list[Speech]:
        """Take in the error of a tool other than the shell. Only its start is kept: an edit's goes on with a file."""
        first, *rest = lines_of(clean(error)) or [""]
        about = _shown(f"{tool}: {subject}" if subject else tool)
        speech = Speech(
            Role.TOOL, "\n".join([first, *rest[:1]]) if first.endswith(":") else first, TurnKind.FAILURE, about
        )
        is_repeat, self._last_tool_error = speech == self._last_tool_error, speech
        return [] if is_repeat else [speech]

    def ran(self, command: str, output: str, *, failed: bool) -> list[Speech]:
        """Take in a command that has ended, and return the failures and the cure that it reveals."""
        line = CommandLine(command)
        if not failed:
            for path in line.edits:
                self.edited(path)
        if not line.doers:
            if set(line.programs) == {"cd"} and not failed:
                self._note_step(line)
                self._keep(line)  # it tells where the lines after it ran
            return _complaints(line, output, failed=failed)
        self._since_test_edit += 1
        for failure in self._open:
            failure.age += 1
        self._open = [failure for failure in self._open if failure.age <= _PATIENCE]
        if outcome(command, output, failed=failed) == CommandOutcome.FAILED:
            return self._failed(line, output)
        if not line.edits:
            self._keep(line)
        return self._worked(line, command, output)

    def _keep(self, line: CommandLine) -> None:
        if len(self.worked) < _MAX_WORKED:
            self.worked.append(line.shown)

    def _note_step(self, line: CommandLine) -> None:
        for failure in self._open:
            failure.steps.append(line.shown)

    def _failed(self, line: CommandLine, output: str) -> list[Speech]:
        error = _error_in(output, may_be_a_file=prints_a_file(line.commands))
        if any((failure.line.doers, failure.error) == (line.doers, error) for failure in self._open):
            return []
        runs_tests = any(_TEST_COMMAND.search(word) for words in line.doers for word in words if " " not in word)
        is_expected = runs_tests and (self._since_test_edit < _PATIENCE or bool(_ASSERTION.search(error)))
        failure = _Failure(line, error, is_expected)
        self._open.append(failure)
        # A silent exit status is often an answer, as that of `git check-ignore` is. It waits for a cure.
        return [failure.speech()] if error and not is_expected else []

    def _worked(self, line: CommandLine, command: str, output: str) -> list[Speech]:
        tried = [each for each in self._open if any(_does_the_same_job(words, each.culprit) for words in line.doers)]
        if not tried:
            self._note_step(line)
        ended = [failure for failure in tried if failure.is_cured_by(command, output)]
        self._open = [failure for failure in self._open if failure not in ended]
        cured = [failure for failure in ended if failure.is_worth_telling(line)]
        held_back = [failure.speech() for failure in cured if failure.is_expected or not failure.error]
        return [*held_back, _cure(cured[0], line)] if cured else []


def _complaints(line: CommandLine, output: str, *, failed: bool) -> list[Speech]:
    """Return the failure of a line that only looks, if its program or the shell printed an error, such as `ls: …`.

    The rest of its output is a file's text or a listing, and a search that finds nothing exits 1 too.
    """
    starts = tuple(f"{program}: " for program in line.programs)
    # A glob that matches nothing stops one command of a pipe, and the line still exits 0.
    lines = lines_of(clean(output) if failed else clean(output.partition("\n")[0]))
    found = [each for each in lines if SHELL_ERROR.match(each) or (failed and each.startswith(starts))]
    return [Speech(Role.TOOL, "\n".join(found[:MAX_ERROR_LINES]), TurnKind.FAILURE, line.shown)] if found else []


def _error_in(output: str, *, may_be_a_file: bool = False) -> str:
    lines = lines_of(clean(output))  # redacted whole, since a secret or a private passage can span lines
    if may_be_a_file:
        lines = list(filter(announces_error, lines))
    return "\n".join(failure_lines(lines, MAX_ERROR_LINES))


def _cure(failure: _Failure, line: CommandLine) -> Speech:
    steps = [*failure.steps[-_MAX_STEPS:], line.shown]
    if failure.edits:
        steps.insert(0, f"(edited {', '.join(list(dict.fromkeys(failure.edits))[-_MAX_STEPS:])})")
    return Speech(Role.TOOL, "\n".join(steps), TurnKind.CURE, failure.line.shown)

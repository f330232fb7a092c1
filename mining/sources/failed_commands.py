"""Failed calls, and the commands that cured them, whichever agent ran them. No other output is kept."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path

from memories.checks.outcomes import CommandOutcome, only_looks, outcome, prints_a_file
from memories.checks.output import SHELL_ERROR, announces_error, cause_of, failure_lines, lines_of
from memories.checks.steps import of_line, unwrapped
from memories.safety.redaction import clean, without_credentials_of
from memories.system import shell
from memories.system.shell import ShellCommand, Words
from mining.models import Role, TurnKind
from mining.sources.turns import Turn

MAX_ERROR_LINES = 6
_MAX_STEPS = 4
_MAX_WORKED = 20
_PATIENCE = 25  # later commands, after which one that works is no longer taken for the cure
_TEST_FILE = re.compile(r"(?:^|/)(?:tests?|__tests__|specs?)/|(?:^|/)test_|[._-](?:test|spec)\.\w+$|Tests?\.\w+$")
_SETTINGS_FILE = re.compile(r"(?:^|\.)(?:env|toml|ini|cfg|conf|config|json|ya?ml|\w+rc)\b|^(?:Make|Docker)file")
_ASSERTION = re.compile(r"(?i)assert|\bexpect|\bwant(?:ed)?\b")
# In a word with no space, and so not in a message.
_TEST_WORD = re.compile(
    r"\S*(?<![a-z])(?:tests?|pytest|unittest|jest|vitest|mocha|rspec|phpunit|ctest|tox)(?![a-z])\S*"
)
_TERM = re.compile(r"\w{1,40}")

_SHOWN_CHARS = 400
# In a script that is passed as one word, as to `ssh` or `bash -c`.
_QUOTED_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*['\"\\]*[A-Za-z_].*(?=\n)")
_FOLDER_OPTIONS = {"-C", "--cwd", "--dir", "--directory", "--prefix", "--filter", "--workspace"}
_NO_TASK = re.compile(r"-|\w+=|run$|exec$|\$\(")
_ACTION = re.compile(r"[a-z:-]+")
_FILE_TOOLS = {"rm", "mv", "cp", "touch", "mkdir", "chmod"}  # they name a script without running it
_MAX_TERMS = 40


class CommandLine:
    """What a shell line is for, as far as telling a failure and its cure needs to know."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.commands = shell.parse(text)
        argvs = [unwrapped(command.argv) for command in self.commands if command.words]
        self.programs = [words[0] for words in argvs]
        exits = [words for words in argvs if words[0] == "exit"]  # a line may check something and fail by itself
        self.doers = [words for words in argvs if not only_looks(words)] or exits

    @cached_property
    def shown(self) -> str:
        """The line as it is stored, with an ellipsis for each text that it writes into a file."""
        kept, position = [], 0
        for start, end in sorted(self._file_texts()):
            if start >= position:
                kept.append(self.text[position:start])
                position = end
        return _shown(" …".join([*kept, self.text[position:]]).strip())

    @property
    def variables(self) -> set[str]:
        return set(re.findall(r"(?<!\S)[A-Z][A-Z0-9_]*=\S*", self.shown))

    @cached_property
    def edits(self) -> list[str]:
        """The files that it writes text of its own into, as `cat > a.py <<EOF` does."""
        if any(words[:2] != ("sed", "-i") for words in self.doers):
            return []
        files = [str(file) for step in of_line(self.text, Path()) for file in step.changes]
        return [file for file in files if not file.startswith("/dev/")]

    def error_in(self, output: str) -> str:
        """Return the lines of its output that say why it failed."""
        # The output is redacted whole, since a secret or a private passage can span lines.
        lines = lines_of(clean(without_credentials_of(self.text, output)))
        if prints_a_file(self.commands):
            lines = list(filter(announces_error, lines))
        return "\n".join(failure_lines(lines, MAX_ERROR_LINES))

    def _file_texts(self) -> list[tuple[int, int]]:
        """Return where its here-documents are, and what `echo` or `printf` writes into a file."""
        spans = []
        for command, following in pairwise([*self.commands, ShellCommand()]):
            spans += [(document.start, document.end) for document in command.here_documents]
            writes = "tee" in following.argv[:2] or any(each.writes_file for each in command.redirections)
            if command.argv[:1] in (("echo",), ("printf",)) and writes:
                start, end = command.words[0].end, command.words[-1].end
                if re.search(r"""['"\\]""", self.text[start:end]):  # a bare `echo 20 > .nvmrc` is worth keeping
                    spans.append((start, end))
            for word in command.words:
                if opening := _QUOTED_HERE_DOCUMENT.search(self.text, word.start, word.end):
                    spans.append((opening.end(), word.end))
        return spans


def _shown(text: str) -> str:
    """Return a call as it is stored. It is redacted before it is cut, or half a secret would get through."""
    text = clean(text)
    return text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…"


def _task(words: Words) -> list[str]:
    """Return what a command runs and on what, without its options, its settings and the folders."""
    task = []
    for before, word in pairwise(["", *words]):
        if before not in _FOLDER_OPTIONS and not _NO_TASK.match(word):
            task.append(word if " " in word else Path(word).name)
    return task or [""]


def _actions(task: list[str]) -> list[str]:
    return list(filter(_ACTION.fullmatch, task[1:3]))


@dataclass
class _Failure:
    line: CommandLine
    error: str
    is_expected: bool  # a test is red while it or its code is being written
    number: int  # of the command in its session
    steps: list[CommandLine] = field(default_factory=list)  # that have worked since, and tried no failed job again
    edits: list[str] = field(default_factory=list)  # the names of the files that were edited since

    @cached_property
    def culprit(self) -> Words:
        """The command of the line that the error names most, or else the last."""
        named = set(_TERM.findall(self.error))
        return max(reversed(self.line.doers), key=lambda words: len(named & {*_TERM.findall(" ".join(words[1:4]))}))

    def turn(self) -> Turn:
        return Turn(Role.TOOL, self.error or "(no error message)", TurnKind.FAILURE, self.line.shown)

    def is_tried_by(self, words: Words) -> bool:
        """Return whether a command does what the failed one was to do, perhaps with another program or prefix."""
        task, wanted = _task(words), _task(self.culprit)
        if task[0] != wanted[0]:
            short, long = sorted([task, wanted], key=len)
            is_prefix = len(long) - len(short) == 1 or not {"run", "exec"}.isdisjoint([*words, *self.culprit])
            is_same = (is_prefix and long[-len(short) :] == short) or (len(task) > 1 and task[1:] == wanted[1:])
            return is_same and task[0] not in _FILE_TOOLS
        if _actions(task)[:1] != _actions(wanted)[:1]:
            return False
        had, has = _TERM.findall(" ".join(wanted[1:]))[:_MAX_TERMS], _TERM.findall(" ".join(task[1:]))[:_MAX_TERMS]
        # A name may have been corrected, and a query reworded.
        lost = [term for term in had if not get_close_matches(term, has, cutoff=0.75)]
        is_alike = len(lost) * 2 < max(len(had), 1) and set(lost).isdisjoint(_actions(wanted))
        return is_alike or "--continue" in words

    def is_cured_by(self, line: CommandLine, output: str) -> bool:
        ended = outcome(line.text, output, failed=False, of=self.is_tried_by)
        if ended == CommandOutcome.SEEMS_FINE:  # unless it is an error that only the earlier exit status gave away
            return cause_of(self.error) != cause_of(line.error_in(output))
        return ended == CommandOutcome.SUCCEEDED


class FailedCommands:
    """Follows one session's commands and edits in order."""

    def __init__(self) -> None:
        self._worked: list[CommandLine] = []
        self._open: list[_Failure] = []
        self._count = 0
        self._test_edited_at = -_PATIENCE
        self._last_tool_error: Turn | None = None

    def take_worked(self) -> list[CommandLine]:
        """Return the lines that have worked, and did more than look, since the last call."""
        worked, self._worked = self._worked, []
        return worked

    def edited(self, path: str) -> None:
        if _TEST_FILE.search("/".join(Path(path).parts[-3:])):
            self._test_edited_at = self._count
        for failure in self._open:
            failure.edits.append(Path(path).name)

    def tool_failed(self, tool: str, subject: str, error: str) -> list[Turn]:
        """Take in the error of a tool other than the shell. Only its start is kept: an edit's goes on with a file."""
        lines = "\n".join(lines_of(clean(error))[:2])
        start = lines if ":\n" in lines else lines.partition("\n")[0]
        turn = Turn(Role.TOOL, start, TurnKind.FAILURE, _shown(f"{tool}: {subject}".removesuffix(": ")))
        is_repeat, self._last_tool_error = turn == self._last_tool_error, turn
        return [] if is_repeat or "memem" in tool else [turn]

    def ran(self, command: str, output: str, *, failed: bool) -> list[Turn]:
        """Take in a command that has ended, and return the failures and the cure that it reveals."""
        line = CommandLine(command)
        if not failed:
            for path in line.edits:
                self.edited(path)
        if not line.doers:
            if set(line.programs) == {"cd"} and not failed:  # it tells where the lines after it ran
                self._note_step(line)
                self._note_worked(line)
            return _complaints(line, output, failed=failed)
        self._count += 1
        self._open = [failure for failure in self._open if self._count - failure.number <= _PATIENCE]
        if outcome(command, output, failed=failed) == CommandOutcome.FAILED:
            return self._failed(line, line.error_in(output))
        if not line.edits:
            self._note_worked(line)
        tried = [failure for failure in self._open if any(map(failure.is_tried_by, line.doers))]
        if not tried:
            self._note_step(line)
        return self._cured([failure for failure in tried if failure.is_cured_by(line, output)], line)

    def _note_worked(self, line: CommandLine) -> None:
        if len(self._worked) < _MAX_WORKED:
            self._worked.append(line)

    def _note_step(self, line: CommandLine) -> None:
        for failure in self._open:
            failure.steps.append(line)

    def _failed(self, line: CommandLine, error: str) -> list[Turn]:
        if any((failure.line.doers, failure.error) == (line.doers, error) for failure in self._open):
            return []
        runs_tests = any(map(_TEST_WORD.fullmatch, chain(*line.doers)))
        is_expected = runs_tests and (self._count - self._test_edited_at < _PATIENCE or bool(_ASSERTION.search(error)))
        self._open.append(_Failure(line, error, is_expected, self._count))
        # A silent exit status is often an answer, as that of `git check-ignore` is. It waits for a cure.
        return [self._open[-1].turn()] if error and not is_expected else []

    def _cured(self, failures: list[_Failure], line: CommandLine) -> list[Turn]:
        """Close the failures, and return those that were held back and the first one's cure, if it teaches anything."""
        held_back, cures = [], []
        for failure in failures:
            self._open.remove(failure)
            steps, edits = failure.steps, failure.edits
            if failure.is_expected:  # a test that its surroundings stopped is a lesson, and a fix of the code is not
                teaches = bool(line.variables - failure.line.variables) or all(map(_SETTINGS_FILE.search, edits))
            else:
                teaches = any([failure.error, steps, edits])
            if not teaches:
                continue
            if failure.is_expected or not failure.error:
                held_back.append(failure.turn())
            cure = [each.shown for each in (*steps[-_MAX_STEPS:], line)]
            if edits:
                cure.insert(0, f"(edited {', '.join(list(dict.fromkeys(edits))[-_MAX_STEPS:])})")
            cures.append(Turn(Role.TOOL, "\n".join(cure), TurnKind.CURE, failure.line.shown))
        return held_back + cures[:1]


def _complaints(line: CommandLine, output: str, *, failed: bool) -> list[Turn]:
    """Return the failure of a line that only looks, if its program or the shell printed an error, such as `ls: …`.

    The rest of its output is a file's text or a listing, and a search that finds nothing exits 1 too.
    """
    if failed:
        own_error = tuple(f"{program}: " for program in line.programs)
        found = [each for each in output.splitlines() if SHELL_ERROR.match(each) or each.startswith(own_error)]
    else:  # a glob that matches nothing stops one command of a pipe, and the line still exits 0
        first = output.partition("\n")[0]
        found = [first] if SHELL_ERROR.match(first) else []
    if not found:
        return []
    error = lines_of(clean(without_credentials_of(line.text, "\n".join(found[:MAX_ERROR_LINES]))))
    return [Turn(Role.TOOL, "\n".join(error), TurnKind.FAILURE, line.shown)]

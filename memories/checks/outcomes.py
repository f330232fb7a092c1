"""Whether a shell command really succeeded. A pipe, `|| true` or `; echo $?` makes a line exit 0 whatever happened."""

import re
from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum, auto
from itertools import pairwise, takewhile

from memories.checks import steps
from memories.checks.output import lines_of, shows_failure
from memories.checks.steps import Call, Step
from memories.system.shell import PIPES, ShellCommand, Word, Words

_PRINTERS = {"cat", "head", "tail", "less", "sed", "awk", "jq", "grep", "egrep", "rg", "nl", "bat", "diff"}
_LOOKERS = {
    *_PRINTERS,
    *("cd", "ls", "pwd", "echo", "printf", "find", "tree", "wc", "sort", "uniq", "cut", "tr", "tee", "which"),
    *("type", "file", "stat", "test", "[", "[[", "true", "sleep", "ps", "pgrep", "lsof", "set", "exit"),
}
_GIT_LOOKERS = {"status", "log", "diff", "show", "grep", "blame", "ls-files", "rev-parse"}
_PRINTING_ACTIONS = {"diff", "show", "log", "logs", "view"}  # as in `git show`, `gh pr diff` and `docker logs`
_MAX_COMMANDS = 100  # each is compared with all that follow it
_STATUS = re.compile(r"\$\?|\$\{?PIPESTATUS\[0\]\}?|\$\{?pipestatus\[1\]\}?")
_EXIT = ShellCommand([Word("exit", 0, 0)])  # with which every line ends


class CommandOutcome(IntEnum):
    """From the worst to the best."""

    FAILED = auto()
    UNKNOWN = auto()  # the line hid the status, and the output does not settle it
    SEEMS_FINE = auto()  # the line hid the status, and the output's end came through with no error in it
    SUCCEEDED = auto()


def only_looks(words: Words) -> bool:
    if words[0] == "git" and _GIT_LOOKERS.intersection(steps.usual_spelling(words)[1:3]):
        return True
    return "--help" in words or (words[0] in _LOOKERS and words[:2] != ("sed", "-i"))


def outcome(
    line: str, output: str, *, failed: bool, of: Callable[[Words], bool] = lambda words: not only_looks(words)
) -> CommandOutcome:
    """Return the worst outcome of the commands that `of` picks, given the line's exit status and what it printed."""
    if failed:
        return CommandOutcome.FAILED
    commands = _commands_of(steps.of_line(line))
    picked = [command for command in commands if of(steps.unwrapped(command.argv))]
    return min((_outcome_of(each, commands, output, failed=False) for each in picked), default=CommandOutcome.UNKNOWN)


def as_done(call: Call, cwd: str, output: str, *, failed: bool) -> list[Step]:
    """Return what a call that has ended leaves for later ones: its changes, and the commands whose end is known."""
    line = call.steps(cwd)
    if not call.command:
        return [] if failed else [replace(step, succeeded=True) for step in line]
    commands = [] if call.in_background else _commands_of(line)
    done = []
    for step in line:
        found = _outcome_of(step.command, commands, output, failed=failed)
        if found != CommandOutcome.UNKNOWN:
            done.append(replace(step, succeeded=found != CommandOutcome.FAILED))
        elif step.changes:
            done.append(replace(step, programs=[]))
    return done


def prints_a_file(commands: list[ShellCommand]) -> bool:
    """Return whether the output may be a file or a log, whose errors have not happened just now."""
    for before, command in pairwise([ShellCommand(), *commands]):
        is_source = command.words and not command.depth and before.operator not in PIPES
        if is_source and not any(each.operator in (">", ">>") for each in command.redirections):
            words = steps.unwrapped(command.argv)
            if words[0] in _PRINTERS or _PRINTING_ACTIONS.intersection(words[1:4]):
                return True
    return False


def _commands_of(line: list[Step]) -> list[ShellCommand]:
    """Return the commands whose outcome can be told, which those in a substitution are not."""
    commands = [step.command for step in line if step.command.words and not step.command.depth]
    return commands if len(commands) <= _MAX_COMMANDS else []


def _outcome_of(command: ShellCommand, commands: list[ShellCommand], output: str, *, failed: bool) -> CommandOutcome:
    if command not in commands:
        return CommandOutcome.UNKNOWN
    place = commands.index(command)
    if commands[place - 1].operator == "||":  # it may not have run
        return CommandOutcome.UNKNOWN
    if _decides_status(commands, place):
        return CommandOutcome.FAILED if failed else CommandOutcome.SUCCEEDED
    if only_looks(command.argv):
        return CommandOutcome.UNKNOWN
    hidden = _hidden_outcome(commands, place, output)
    return min(hidden, CommandOutcome.UNKNOWN) if failed else hidden


def _decides_status(commands: list[ShellCommand], place: int) -> bool:
    """Return whether the line can exit 0 only if this command succeeded."""
    options = " ".join(" ".join(command.argv) for command in commands[:place] if command.argv[0] == "set")
    operator = commands[place].operator
    if operator in PIPES and "pipefail" not in options:
        return False
    for command, following in pairwise([*commands[place:], _EXIT]):
        if following.argv[0] == "exit" and following.argv[1:] != ("0",):
            return command.operator != "&"
        if command.operator not in ("&&", *PIPES):
            break
    return operator not in ("&&", "||", "&") and bool(re.search(r" -[a-z]*e", options))


def _hidden_outcome(commands: list[ShellCommand], place: int, output: str) -> CommandOutcome:
    """Judge a command by the status that the line echoed, or else by its output, if that came through."""
    end = place + len(list(takewhile(lambda each: each.operator in PIPES, commands[place:]))) + 1
    command, *filters = commands[place:end]
    message = "".join(" ".join(each.argv[1:]) for each in commands[end : end + 1] if each.argv[0] == "echo")
    if _STATUS.search(message) and not (filters and "$?" in message):  # which is then the filter's
        pattern = r"(\d+)".join(map(re.escape, _STATUS.split(message.strip(), maxsplit=1)))
        if statuses := re.findall(rf"(?m)^{pattern}$", output):
            return CommandOutcome.SUCCEEDED if statuses[-1] == "0" else CommandOutcome.FAILED
    if shows_failure(lines_of(output)):
        return CommandOutcome.UNKNOWN if prints_a_file(commands) else CommandOutcome.FAILED
    is_diverted = command.operator == "&" or any(each.writes_file for each in command.redirections)
    if is_diverted or not all(_keeps_the_end(each.argv, output) for each in filters):
        return CommandOutcome.UNKNOWN
    return CommandOutcome.SEEMS_FINE


def _keeps_the_end(words: Words, output: str) -> bool:
    """Return whether a filter kept the end of the output, where a failure shows. `head` did if it had room to spare."""
    if head := re.fullmatch(r"head(?: -n? ?(\d{1,9}))?", " ".join(words)):
        return len(output.splitlines()) < int(head[1] or 10)
    return words[0] in ("tail", "tee", "cat")

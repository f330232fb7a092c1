"""Whether a shell command really succeeded. A pipe, `|| true` or `; echo $?` makes a line exit 0 whatever happened."""

import re
from collections.abc import Callable
from enum import Enum, auto
from itertools import pairwise, takewhile

from memories.checks import error_lines
from memories.system import shell
from memories.system.shell import ShellCommand, Words

PIPES = ("|", "|&")
_PRINTERS = {"cat", "head", "tail", "less", "sed", "awk", "jq", "grep", "egrep", "rg", "nl", "bat", "diff"}
_LOOKERS = {
    *_PRINTERS,
    *("cd", "ls", "pwd", "echo", "printf", "find", "tree", "wc", "sort", "uniq", "cut", "tr", "tee", "which"),
    *("type", "file", "stat", "test", "[", "[[", "true", "sleep", "ps", "pgrep", "lsof", "set", "exit"),
}
_GIT_LOOKERS = {"status", "log", "diff", "show", "grep", "blame", "ls-files", "rev-parse"}
_PRINTING_ACTIONS = {"diff", "show", "log", "logs", "view"}  # as in `git show`, `gh pr diff` and `docker logs`
_MAX_COMMANDS = 200  # each is compared with all that follow it
_KEEP_THE_END = {"tail", "tee", "cat"}
_STATUS = re.compile(r"\$\?|\$\{?PIPESTATUS\[0\]\}?|\$\{?pipestatus\[1\]\}?")


class CommandOutcome(Enum):
    """From the worst to the best."""

    FAILED = auto()
    UNKNOWN = auto()  # the line hid the status, and the output does not settle it
    SEEMS_FINE = auto()  # the line hid the status, and the output's end came through with no error in it
    SUCCEEDED = auto()


def only_looks(words: Words) -> bool:
    if words[0] == "git" and _GIT_LOOKERS.intersection(words[1:4] if "-C" in words[1:2] else words[1:3]):
        return True
    return "--help" in words or (words[0] in _LOOKERS and words[:2] != ("sed", "-i"))


def outcome(line: str, output: str, *, failed: bool, of: Callable[[Words], bool] | None = None) -> CommandOutcome:
    """Return how the line's commands ended, given whether it exited with an error and what it printed.

    `of` picks the commands that matter by their words, with or without wrappers. By default, all that do more than
    look. If the line failed, none of its commands counts as having succeeded.
    """
    if failed:
        return CommandOutcome.FAILED
    commands = _commands(line)
    if len(commands) > _MAX_COMMANDS:
        return CommandOutcome.UNKNOWN
    places = [place for place, command in enumerate(commands) if _is_picked(command, of)]
    hidden = [place for place in places if not _decides_status(commands, place)]
    if not hidden:
        return CommandOutcome.SUCCEEDED if places else CommandOutcome.UNKNOWN
    lines = error_lines.lines_of(output)
    shows_failure = error_lines.shows_failure(lines)
    if shows_failure and not prints_a_file(commands):
        shown = CommandOutcome.FAILED
    else:
        shown = CommandOutcome.UNKNOWN if shows_failure else CommandOutcome.SEEMS_FINE
    found = {_hidden_outcome(commands, place, lines, shown, len(output.splitlines())) for place in hidden}
    return next(each for each in CommandOutcome if each in found)


def prints_a_file(commands: list[ShellCommand]) -> bool:
    """Return whether the output may be a file or a log, whose errors have not happened just now."""
    for before, command in pairwise([ShellCommand(), *commands]):
        is_source = command.words and not command.depth and before.operator not in PIPES
        if is_source and not any(each.operator in (">", ">>") for each in command.redirections):
            words = shell.unwrap(command.argv)[-1]
            if words[0] in _PRINTERS or _PRINTING_ACTIONS.intersection(words[1:4]):
                return True
    return False


def _commands(line: str) -> list[ShellCommand]:
    """Return the commands outside substitutions, with those of a `bash -c` script in its place."""
    found = []
    for command in shell.parse(line).commands:
        match () if command.depth else command.argv:
            case (*runner, option, script) if _takes_script(runner, option) and (inner := _commands(script)):
                inner[-1].operator = command.operator
                found += inner
            case (_, *_):
                found.append(command)
    return found


def _takes_script(runner: list[str], option: str) -> bool:
    return bool({"sh", "bash", "zsh"}.intersection(runner) and re.fullmatch(r"-[a-z]*c", option))


def _is_picked(command: ShellCommand, of: Callable[[Words], bool] | None) -> bool:
    unwrapped = shell.unwrap(command.argv)
    return any(map(of, unwrapped)) if of else not only_looks(unwrapped[-1])


def _decides_status(commands: list[ShellCommand], place: int) -> bool:
    """Return whether the line can exit 0 only if this command ran and succeeded."""
    options = [word for command in commands[:place] if command.argv[0] == "set" for word in command.argv]
    operator = commands[place].operator
    if (operator in PIPES and "pipefail" not in options) or (place and commands[place - 1].operator == "||"):
        return False
    stops_at_errors = any(re.fullmatch(r"-[a-z]*e[a-z]*", option) for option in options)
    for index in range(place, len(commands) - 1):
        joiner, following = commands[index].operator, commands[index + 1].argv
        if following[0] == "exit" and following[1:] != ("0",) and joiner != "&":
            return True
        if joiner not in ("&&", *PIPES):
            return stops_at_errors and operator != "&&" and joiner in (";", "\n")
    return commands[-1].operator != "&"


def _hidden_outcome(
    commands: list[ShellCommand], place: int, lines: list[str], shown: CommandOutcome, count: int
) -> CommandOutcome:
    """Judge a command by the status that the line echoed, or else by what its output showed, if that came through."""
    command = commands[place]
    length = len(list(takewhile(lambda each: each.operator in PIPES, commands[place:])))
    filters, after = commands[place + 1 : place + length + 1], commands[place + length + 1 : place + length + 2]
    if after and after[0].argv[0] == "echo" and _STATUS.search(message := " ".join(after[0].argv[1:])):
        pattern = r"(\d+)".join(map(re.escape, _STATUS.split(message.strip(), maxsplit=1)))
        statuses = [found[1] for line in lines if (found := re.fullmatch(pattern, line))]
        if statuses and not (filters and "$?" in message):  # which is then the filter's
            return CommandOutcome.SUCCEEDED if statuses[-1] == "0" else CommandOutcome.FAILED
    is_diverted = any(each.writes_file for each in command.redirections)
    came_through = not is_diverted and all(_lets_through(each.argv, count) for each in filters)
    is_in_doubt = command.operator == "&" or commands[place - 1].operator == "||" or not came_through
    return CommandOutcome.UNKNOWN if shown == CommandOutcome.SEEMS_FINE and is_in_doubt else shown


def _lets_through(words: Words, line_count: int) -> bool:
    """Return whether a filter kept the end of the output, where a failure shows. `head` did if it had room to spare."""
    if words[0] == "head" and "-c" not in words:
        limit = re.search(r"\d{1,9}", " ".join(words))
        return line_count < (int(limit[0]) if limit else 10)
    return words[0] in _KEEP_THE_END

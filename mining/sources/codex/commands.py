"""Shell commands in a Codex rollout."""

import re
import shlex
from dataclasses import dataclass
from pathlib import PurePath

from mining.sources.codex.speech import object_in
from mining.sources.records import Record, object_at, string_at

_SHELL_TOOLS = ("exec_command", "shell", "shell_command")
_EXIT_CODE = re.compile(r"(?m)^(?:Process exited with code|Exit code:) (-?\d{1,9})$")
_RUNNING = re.compile(r"(?m)^Process running with session ID (\d+)$")


@dataclass(frozen=True)
class Command:
    line: str
    output: str = ""
    exit_code: int | None = None  # None if it never ran to its end
    refused: bool = False

    @classmethod
    def of_item(cls, item: Record) -> "Command":
        code = item.get("exit_code")
        return cls(
            _line(item.get("command")),
            string_at(item, "aggregated_output"),
            code if isinstance(code, int) else None,
            refused=item.get("status") == "declined",
        )


class CallResults:
    """Older rollouts have no item for a command. They have only the text that the model was given."""

    def __init__(self) -> None:
        self._running: dict[str, str] = {}  # the lines of commands that outlast their call, by Codex's number for them

    def command(self, tool: str, arguments: Record, result: str) -> Command | None:
        if tool in _SHELL_TOOLS:
            line = _line(arguments.get("cmd") or arguments.get("command"))
        elif tool == "write_stdin":
            line = self._running.pop(str(arguments.get("session_id")), "")
        else:
            return None
        wrapped = object_in(result)
        if isinstance(code := object_at(wrapped, "metadata").get("exit_code"), int):
            return Command(line, string_at(wrapped, "output"), code)
        head, _, output = result.partition("\nOutput:\n")
        if exited := _EXIT_CODE.search(head):
            return Command(line, output, int(exited[1]))
        if running := _RUNNING.search(head):
            self._running[running[1]] = line
        return Command(line, refused="rejected by user" in head)


def _line(command: object) -> str:
    """Without the `bash -lc` around it."""
    match command:
        case str(line):
            return line
        case [str(shell), "-lc" | "-c", str(line)] if PurePath(shell).name.endswith("sh"):
            return line
        case list(words):
            return shlex.join(map(str, words))
    return ""

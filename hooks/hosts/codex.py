"""Codex CLI's hook payloads and replies. They have Claude Code's form, with other tools and no event for a failure."""

import os
import re
from pathlib import Path

from hooks.hosts import claude_code
from hooks.hosts.base import Json
from hooks.hosts.claude_code import Payload
from memories.system import agents, git, shell
from mining.models import Role
from mining.sources import error_lines
from mining.sources.codex import speech
from mining.sources.command_lines import Line
from mining.sources.records import object_at, string_at
from recall.moments import events
from recall.moments.events import Agent, Answer, Call, Event, Origin, Start

_PATCHED_FILE = re.compile(r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$")
_READERS = {"cat", "head", "tail", "less", "sed", "nl", "bat"}
_MAX_READS = 10
_OUTPUT_END_CHARS = 4000  # where a failed command says so


def instruction_files(folder: Path) -> list[Path]:
    """One file in each folder from the repository's root down, and one of the user's."""
    repository = git.repository_at(folder)
    top = repository.root if repository else folder
    connection = agents.connection("codex")
    folders = [each for each in (folder, *folder.parents) if each.is_relative_to(top)]
    folders += connection.homes if connection else []
    overrides = [each / "AGENTS.override.md" for each in folders]
    return [file if _is_file(file) else file.with_name("AGENTS.md") for file in overrides]


def size_in_bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


AGENT = Agent("codex", instruction_files, size_in_bytes)


def read(payload: Json) -> Event | None:
    given = Payload.model_validate(payload)
    origin = Origin(AGENT, given.session_id, given.cwd, given.agent_id, given.transcript_path)
    match given.hook_event_name:
        case "SessionStart":
            return events.Started(origin, Start(given.source) if given.source in set(Start) else Start.NEW)
        case "UserPromptSubmit":
            words = [each.text for each in speech.in_prompt(given.prompt) if each.role == Role.USER]
            return events.Prompted(origin, "\n".join(words))
        case "PreToolUse" if given.tool_name.endswith("spawn_agent"):  # its namespace comes first
            return events.Delegated(origin, string_at(object_at(payload, "tool_input"), "message"))
        case "PreToolUse":
            return events.BeforeTool(origin, _call(given))
        case "PostToolUse" if given.tool_name == "Bash":
            call, output = _call(given), speech.text_of(given.tool_response)
            return events.AfterTool(origin, call, output, failed=_looks_failed(call.command, output))
        case "SubagentStart":
            return events.SubagentStarted(origin, given.agent_type)
        case "PreCompact" | "SessionEnd":
            return events.Ended(origin)
    return None


def write(payload: Json, answer: Answer) -> Json:
    return claude_code.write(payload, answer)


def _call(given: Payload) -> Call:
    text = given.tool_input.command
    if given.tool_name == "apply_patch":
        return Call(edits=tuple(name.strip() for name in _PATCHED_FILE.findall(text)))
    return Call(command=text, reads=_files_read(text, given.cwd)) if given.tool_name == "Bash" else Call()


def _files_read(line: str, folder: str) -> tuple[str, ...]:
    """Codex reads files through the shell, and that is the last moment for a note to come before the edit."""
    words = [word for command in shell.commands_in(line) if command[0] in _READERS for word in command[1:]]
    return tuple(word for word in words[:_MAX_READS] if _is_file(Path(folder, word)))


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises on names that are too long


def _looks_failed(command: str, output: str) -> bool:
    """The hook is not told the exit code. An error that a search or a file shows is no failure."""
    if Line(command).only_looks:
        return False
    return any(map(error_lines.announces_error, error_lines.lines_of(output[-_OUTPUT_END_CHARS:])))

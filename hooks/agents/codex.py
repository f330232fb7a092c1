"""Codex CLI's hook payloads and replies, and its settings: hooks in hooks.json, the MCP server in config.toml.

Its payloads have Claude Code's form, with other tools and no event for a failure.
"""

import os
import re
import tomllib
from dataclasses import replace
from pathlib import Path

import tomlkit
from django.conf import settings
from tomlkit.items import InlineTable

from hooks.agents import claude_code, settings_files
from hooks.agents.base import HookInput, HookOutput, folders_up_to_root
from hooks.agents.claude_code import ClaudePayload
from hooks.agents.settings_files import SERVER, Hook, SettingsFile
from memories.checks import error_lines
from memories.checks.steps import Call
from memories.system import agents, shell
from mining.models import Role, TurnKind
from mining.sources.codex import prompt_turns
from mining.sources.failed_commands import CommandLine
from mining.sources.records import Json, header_of
from recall import already_loaded
from recall.events import protocol
from recall.events.protocol import Agent, Event, EventOrigin, HookAnswer

HOOKS = (
    Hook("SessionStart", 10),
    Hook("UserPromptSubmit", 15),
    Hook("PreToolUse", 5, "^(Bash|apply_patch|.*spawn_agent|mcp__.*)$"),
    Hook("PostToolUse", 5, "^(Bash|mcp__.*)$"),
    Hook("Stop", 5),
    Hook("SubagentStart", 5),
    Hook("PreCompact", 5),
    Hook("SessionEnd", 3),  # the most that Codex allows
)
# Codex gives an MCP server only the variables that are listed, and a tool call may be what starts memem's server.
_PASSED_ON = ("MEMEM_OFF", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")

_PATCHED_FILE = re.compile(r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$")
_READERS = {"cat", "head", "tail", "less", "sed", "nl", "bat"}
_INSTRUCTION_BYTES = 32 * 1024  # of all the AGENTS.md of a project together
_MAX_READS = 10
_OUTPUT_END_CHARS = 4000  # where a failed command says so


def instruction_files(folder: Path) -> list[already_loaded.InstructionFile]:
    """Return what Codex loads: the user's file, and one in each folder from the root down until its room is full."""
    connection = agents.connection("codex")
    homes = connection.homes if connection else []
    loaded = [already_loaded.read(_instructions_in(home)) for home in homes]
    room = min(map(_instruction_bytes, homes), default=_INSTRUCTION_BYTES)
    for each in reversed(folders_up_to_root(folder)):
        file = _instructions_in(each)
        if room > 0 and _is_file(file):
            loaded.append(already_loaded.read(file, room))
            room -= file.stat().st_size
    return loaded


def _instructions_in(folder: Path) -> Path:
    override = folder / "AGENTS.override.md"
    return override if _is_file(override) else folder / "AGENTS.md"


def _instruction_bytes(home: Path) -> int:
    try:
        return int(tomllib.loads((home / "config.toml").read_text("utf-8-sig"))["project_doc_max_bytes"])
    except (OSError, ValueError, KeyError, TypeError):
        return _INSTRUCTION_BYTES


def size_in_bytes(text: str) -> int:
    return len(text.encode())


AGENT = Agent("codex", instruction_files, size_in_bytes)


def read(payload: HookInput) -> Event | None:
    given = ClaudePayload.model_validate(payload)
    origin = EventOrigin(AGENT, given.session_id, given.cwd, given.agent_id, given.transcript_path)
    match given.hook_event_name:
        case "SessionStart":
            return protocol.Started(origin, given.start)
        case "UserPromptSubmit":
            said = [each for each in prompt_turns(given.prompt) if each.kind != TurnKind.REPORT]
            words = [each.text for each in said if each.role == Role.USER]
            return protocol.Prompted(origin, "\n".join(words)) if said else None
        case "PreToolUse" if given.tool_name.endswith("spawn_agent"):  # its namespace comes first
            return protocol.Delegated(origin, "\n".join(Json(given.tool_input.message).texts()))
        case "PreToolUse":
            return protocol.BeforeTool(origin, _call(given))
        case "PostToolUse" if given.tool_name == "Bash":
            call, output = _call(given), "\n".join(Json(given.tool_response).texts())
            return protocol.AfterTool(origin, call, output, failed=_looks_failed(call.command, output))
        case "PostToolUse" if given.tool_name.startswith("mcp__"):
            return protocol.AfterTool(origin, _call(given))
        case "Stop":
            return protocol.Finished(origin, given.stop_hook_active, _is_attended)
        case "SubagentStart":
            return protocol.SubagentStarted(origin, given.agent_type)
        case "PreCompact" | "SessionEnd":
            return protocol.Ended(origin)
    return None


def write(payload: HookInput, answer: HookAnswer) -> HookOutput:
    output = claude_code.write(payload, replace(answer, sends_back=""))
    if answer.sends_back:
        output |= {"decision": "block", "reason": answer.sends_back}
    return output


def _is_attended(origin: EventOrigin) -> bool:
    return header_of(Path(origin.transcript))["payload"].text("source") not in ("exec", "mcp")


def _call(given: ClaudePayload) -> Call:
    text = given.tool_input.command
    if given.tool_name == "apply_patch":
        _, *parts = _PATCHED_FILE.split(text)
        changes = {name.strip(): body for name, body in zip(parts[::2], parts[1::2], strict=True)}
        added = {name: "\n".join(re.findall(r"(?m)^\+(.*)", body)) for name, body in changes.items()}
        return Call(edits=tuple(added), added=added)
    if given.tool_name.startswith("mcp__"):
        return claude_code.call_in(given)
    return Call(command=text, reads=_files_read(text, given.cwd)) if given.tool_name == "Bash" else Call()


def _files_read(line: str, folder: str) -> tuple[str, ...]:
    """Return the files that a shell line shows. Codex has no tool for reading."""
    words = [word for command in shell.commands_in(line) if command[0] in _READERS for word in command[1:]]
    return tuple(word for word in words[:_MAX_READS] if _is_file(Path(folder, word)))


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises on names that are too long


def _looks_failed(command: str, output: str) -> bool:
    """Guess from its output whether a command failed, as the hook is not told the exit code."""
    if not CommandLine(command).doers:  # an error that a search or a file shows is no failure
        return False
    return error_lines.shows_failure(error_lines.lines_of(output[-_OUTPUT_END_CHARS:]))


def home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser().absolute()


def edit(home: Path, *, connected: bool) -> list[SettingsFile]:
    hooks, config = SettingsFile(home / "hooks.json"), SettingsFile(home / "config.toml")
    server = config.get(dict, "mcp_servers", SERVER)
    if connected:
        settings_files.set_hooks(hooks, {hook.event: hook.entry("codex") for hook in HOOKS})
        if not server or settings_files.is_ours(server):
            config.text = with_server(config.text, _server(server))
    else:
        settings_files.set_hooks(hooks, {})
        if settings_files.is_ours(server):
            config.text = without_server(config.text)
    return [hooks, config]


def steps_left(home: Path) -> list[str]:
    hooks, config = SettingsFile(home / "hooks.json"), SettingsFile(home / "config.toml")
    if config.get(dict, "features").get("hooks") is False:
        return [f"Codex's hooks are turned off: remove `hooks = false` from the features in {config.path}."]
    reviewed = config.get(dict, "hooks", "state")
    for hook in HOOKS:
        event = re.sub(r"(?<!^)(?=[A-Z])", "_", hook.event).lower()
        for place, _ in settings_files.our_groups(hooks, hook.event):
            if not any(key.endswith(f"hooks.json:{event}:{place}:0") for key in reviewed):
                return ["Start `codex` and trust memem's hooks when it asks, or with /hooks. Until then it skips them."]
    return []


def _server(present: dict[str, object]) -> dict[str, object]:
    listed = present.get("env_vars")
    names = listed if isinstance(listed, list) else []  # the user may have added some
    own = [f"MEMEM_{name.upper()}" for name in type(settings.MEMEM).model_fields if name != "dir"]
    missing = [name for name in (*own, *_PASSED_ON) if name not in names]
    return settings_files.mcp_server() | {"env_vars": [*names, *missing]}


def with_server(text: str, values: dict[str, object]) -> str:
    """Return the text of config.toml with these values in memem's table."""
    document = tomlkit.parse(text)
    servers = document.get("mcp_servers", {})
    if SERVER in servers:
        servers[SERVER].update({key: value for key, value in values.items() if servers[SERVER].get(key) != value})
    elif isinstance(servers, InlineTable):
        servers[SERVER] = values
    else:
        # Last in the file, so that it parts no comment from its subject.
        table = tomlkit.dumps({"mcp_servers": {SERVER: values}})
        return _ending_as(text, "\n\n".join([text.removesuffix("\n"), table])) if text else table
    return tomlkit.dumps(document)


def without_server(text: str) -> str:
    """Return the text of config.toml without memem's table, and with all of its comments."""
    # tomlkit would delete the comments above the next table too, so a table with a header goes line by line.
    kept: list[str] = []
    is_inside = False
    for line in text.splitlines(keepends=True):
        if line.lstrip().startswith("["):
            is_inside = line.lstrip().startswith((f"[mcp_servers.{SERVER}]", f"[mcp_servers.{SERVER}."))
            if is_inside and kept[-1:] == ["\n"]:
                kept.pop()
        if not is_inside or line.strip()[:1] in ("", "#"):
            kept.append(line)
    document = tomlkit.parse(_ending_as(text, "".join(kept)))
    document.get("mcp_servers", {}).pop(SERVER, None)
    return tomlkit.dumps(document)


def _ending_as(original: str, text: str) -> str:
    return text if original.endswith("\n") else text.removesuffix("\n")

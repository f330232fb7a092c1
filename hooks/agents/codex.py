"""Codex CLI's hook payloads and replies, and its settings: hooks in hooks.json, the MCP server in config.toml.

Its payloads have Claude Code's form, with other tools and no event for a failure.
"""

import os
import re
from dataclasses import replace
from pathlib import Path

import tomlkit
from django.conf import settings
from tomlkit.items import InlineTable

from hooks.agents import claude_code, settings_files
from hooks.agents.base import HookInput, HookOutput, Payload, folders_up_to_root
from hooks.agents.settings_files import SERVER, Hook, SettingsFile
from memories.checks.outcomes import only_looks
from memories.checks.output import lines_of, shows_failure
from memories.checks.steps import Call
from memories.errors import MememError
from memories.system import agents, shell
from mining.models import Role, TurnKind
from mining.sources.codex import prompt_turns
from mining.sources.records import Json, header_of
from mining.sources.tool_uses import added_by_patch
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
_INSTRUCTION_BYTES = 32 * 1024  # of all the AGENTS.md of a project together, unless config.toml says otherwise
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
        return int(SettingsFile(home / "config.toml").get(dict)["project_doc_max_bytes"])
    except (MememError, KeyError, TypeError, ValueError):
        return _INSTRUCTION_BYTES


AGENT = Agent("codex", instruction_files, size=lambda text: len(text.encode()))


def read(payload: HookInput) -> Event | None:
    given = Payload.model_validate(payload)
    origin = given.origin(AGENT)
    match given.hook_event_name:
        case "SessionStart":
            return protocol.Started(origin, given.start)
        case "UserPromptSubmit":
            said = [each for each in prompt_turns(given.prompt) if each.kind != TurnKind.REPORT]
            words = [each.text for each in said if each.role == Role.USER]
            return protocol.Prompted(origin, "\n".join(words), said[0].kind == TurnKind.TEXT) if said else None
        case "PreToolUse" if given.tool_name.endswith("spawn_agent"):  # its namespace comes first
            return protocol.Delegated(origin, Json(given.tool_input).text("message"))
        case "PreToolUse":
            return protocol.BeforeTool(origin, _call(given))
        case "PostToolUse" if given.tool_name == "Bash":
            call, output = _call(given), "\n".join(Json(given.tool_response).texts())
            # The hook is not told the exit code. An error that a search or a file shows is no failure.
            ends_badly = shows_failure(lines_of(output[-_OUTPUT_END_CHARS:]))
            failed = ends_badly and not all(map(only_looks, shell.split(call.command)))
            return protocol.AfterTool(origin, call, output, failed)
        case "PostToolUse" if given.tool_name.startswith("mcp__"):
            return protocol.AfterTool(origin, given.call())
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


def _call(given: Payload) -> Call:
    call = given.call()
    if given.tool_name == "apply_patch":
        _, *parts = _PATCHED_FILE.split(call.command)
        return Call(added=dict(zip(map(str.strip, parts[::2]), map(added_by_patch, parts[1::2]), strict=True)))
    # Codex has no tool for reading.
    names = [name for words in shell.split(call.command) if words[0] in _READERS for name in words[1:]]
    call.reads = tuple(name for name in names[:_MAX_READS] if _is_file(Path(given.cwd, name)))
    return call


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises on names that are too long


def home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser().absolute()


def edit(home: Path, *, connected: bool) -> list[SettingsFile]:
    hooks, config = SettingsFile(home / "hooks.json"), SettingsFile(home / "config.toml")
    server = config.get(dict, "mcp_servers", SERVER)
    if connected:
        hooks.set_hooks({hook.event: hook.entry("codex") for hook in HOOKS})
        if not server or settings_files.is_ours(server):
            config.text = with_server(config.text, _server(config.get(list, "mcp_servers", SERVER, "env_vars")))
    else:
        hooks.set_hooks({})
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
        for place in hooks.our_groups(hook.event):
            if not any(key.endswith(f"hooks.json:{event}:{place}:0") for key in reviewed):
                return ["Start `codex` and trust memem's hooks when it asks, or with /hooks. Until then it skips them."]
    return []


def _server(names: list[object]) -> dict[str, object]:
    """Return memem's table, with the variables that are listed already, as the user may have added some."""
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

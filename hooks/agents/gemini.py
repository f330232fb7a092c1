"""Gemini CLI's hook payloads and replies, and its hooks and MCP server in settings.json."""

import html
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field, JsonValue

from hooks.agents import settings_files
from hooks.agents.base import HookInput, HookOutput, folders_up_to_root, text_on_disk
from hooks.agents.settings_files import Hook, SettingsFile
from memories.checks.steps import Call, added_lines
from memories.system import agents
from memories.system.files import read_json
from mining.sources.gemini import own_words, shell_output, tool_error
from mining.sources.records import Json, JsonRecord, header_of
from recall.already_loaded import InstructionFile, with_includes
from recall.events import protocol
from recall.events.protocol import Agent, Event, EventOrigin, HookAnswer, Start

HOOKS = (
    Hook("SessionStart", 10),
    Hook("BeforeAgent", 15),
    Hook("BeforeTool", 5, "^(run_shell_command|replace|write_file|mcp_.*)$"),
    Hook("AfterTool", 5, "^(run_shell_command|replace|write_file|read_file|activate_skill|web_fetch|mcp_.*)$"),
    Hook("AfterAgent", 5),
    Hook("PreCompress", 5, "manual"),  # the automatic one fires before every request, compressing or not
    Hook("SessionEnd", 5),
)

# A resumed session has lost what hooks told it, just as a compacted one has.
_STARTS = {"clear": Start.CLEAR, "resume": Start.COMPACT}
_ONE_SHOT = re.compile(r"gemini\S*(?: -\S+(?: [^-\s]\S*)?)*? (?:-p|--prompt)[ =]")


def instruction_files(folder: Path) -> list[InstructionFile]:
    """Return each GEMINI.md, or what the settings call it: up to the repository's root, and the user's."""
    folders = folders_up_to_root(folder)
    connection = agents.connection("gemini")
    homes = connection.homes if connection else []
    names = ["GEMINI.md"]
    for home in [*homes, folders[-1] / ".gemini"]:
        names = Json(read_json(home / "settings.json"))["context"]["fileName"].texts() or names
    return list(with_includes(each / name for each in [*folders, *homes] for name in names))


def _ancestors(origin: EventOrigin) -> Iterator[tuple[str, str]]:
    """Yield the terminal and the command line of the hook and of each process above it, nearest first."""
    pid = origin.environment.get("MEMEM_HOOK_PID", "")
    try:
        listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,tty=,args="], text=True, errors="replace")
    except (OSError, subprocess.CalledProcessError):
        return
    processes = {fields[0]: fields[1:] for fields in map(str.split, listing.splitlines()) if fields}
    while pid in processes:
        pid, terminal, *words = processes.pop(pid)
        yield terminal, " ".join(words)


def _is_one_shot(origin: EventOrigin) -> bool:
    return any(_ONE_SHOT.search(line) for _, line in _ancestors(origin))


AGENT = Agent("gemini", instruction_files, takes_context_before_tools=False, is_one_shot=_is_one_shot)


class GeminiToolInput(JsonRecord):
    command: str = ""
    dir_path: str = ""
    is_background: bool = False
    file_path: str = ""
    old_string: str = ""
    new_string: str = ""
    content: str = ""


class GeminiToolResponse(BaseModel):
    llmContent: JsonValue = None
    error: str = Field(default="", validation_alias=AliasPath("error", "message"))


class GeminiPayload(BaseModel):
    hook_event_name: str = ""
    session_id: str = ""
    cwd: str = ""
    transcript_path: str = ""
    source: str = ""
    reason: str = ""
    trigger: str = ""
    prompt: str = ""
    tool_name: str = ""
    tool_input: GeminiToolInput = GeminiToolInput()
    arguments: JsonValue = Field(default=None, validation_alias=AliasPath("tool_input"))
    mcp_server: str = Field(default="", validation_alias=AliasPath("mcp_context", "server_name"))
    mcp_tool: str = Field(default="", validation_alias=AliasPath("mcp_context", "tool_name"))
    stop_hook_active: bool = False
    tool_response: GeminiToolResponse = GeminiToolResponse()


def read(payload: HookInput) -> Event | None:
    given = GeminiPayload.model_validate(payload)
    origin = EventOrigin(AGENT, _session_id(given), given.cwd, transcript=given.transcript_path)
    match given.hook_event_name:
        case "SessionStart":
            return protocol.Started(origin, _STARTS.get(given.source, Start.NEW))
        case "BeforeAgent" if typed := own_words(given.prompt):
            return protocol.Prompted(origin, typed)
        case "BeforeTool":
            return protocol.BeforeTool(origin, _call(given))
        case "AfterTool" if given.tool_response.error and given.tool_name != "run_shell_command":
            return protocol.AfterTool(origin, _call(given), tool_error(given.tool_response.error), failed=True)
        case "AfterTool":
            call = _call(given)
            ended = shell_output("\n".join(Json(given.tool_response.llmContent).texts())) if call.command else None
            output, failed = ended or ("", False)
            return protocol.AfterTool(origin, call, output, failed)
        case "AfterAgent":
            return protocol.Finished(origin, given.stop_hook_active, _is_attended)
        case "SessionEnd":
            return protocol.Ended(origin, cleared=given.reason == "clear")
        case "PreCompress" if given.trigger == "manual":
            return protocol.Ended(origin, forgets=True)
    return None


def write(payload: HookInput, answer: HookAnswer) -> HookOutput:
    output: HookOutput = {}
    if answer.message:
        output["systemMessage"] = answer.message
    if answer.context and (error := GeminiPayload.model_validate(payload).tool_response.error):
        # Of a call that failed, the model gets only the error, and a denial is the one way to add to that.
        context = html.escape(answer.context, quote=False)
        output |= {"decision": "deny", "reason": f"{error}\n\n<hook_context>{context}</hook_context>"}
    elif answer.context:
        output["hookSpecificOutput"] = {
            "hookEventName": str(payload["hook_event_name"]),
            "additionalContext": answer.context,
        }
    if answer.refusal:
        output |= {"decision": "deny", "reason": answer.refusal}
    if answer.sends_back:
        output |= {"decision": "block", "reason": answer.sends_back}
    return output


def _session_id(given: GeminiPayload) -> str:
    """Return the id in the session's file. In a terminal, Gemini may give each hook a new one."""
    header = header_of(Path(given.transcript_path))
    return given.session_id if header.text("kind") == "subagent" else header.text("sessionId") or given.session_id


def _call(given: GeminiPayload) -> Call:
    tool = given.tool_input
    match given.tool_name:
        case "run_shell_command":
            return Call(command=tool.command, folder=tool.dir_path, in_background=tool.is_background)
        case "replace":
            return Call(edits=(tool.file_path,), added={tool.file_path: added_lines(tool.old_string, tool.new_string)})
        case "write_file":
            added = added_lines(text_on_disk(Path(given.cwd, tool.file_path)), tool.content)
            return Call(edits=(tool.file_path,), added={tool.file_path: added})
        case "read_file":
            return Call(reads=(tool.file_path,))
    if given.mcp_tool and isinstance(given.arguments, dict):
        return Call(mcp_tool=f"mcp__{given.mcp_server}__{given.mcp_tool}", arguments=given.arguments)
    return Call()


def _is_attended(origin: EventOrigin) -> bool:
    """Gemini does not say whether it runs headless, so look at the nearest of the hook's ancestors that has a terminal.

    The hook itself may have been started with none.
    """
    if not origin.environment.get("MEMEM_HOOK_PID"):
        return True
    for terminal, line in _ancestors(origin):
        if not terminal.startswith("?"):
            return not re.search(r" (?:-p|--prompt|--(?:experimental-)?acp)(?:[ =]|$)", line)
    return False


def home() -> Path:
    """Return Gemini's folder. GEMINI_CLI_HOME stands for the user's home, and not for this folder."""
    return Path(os.environ.get("GEMINI_CLI_HOME") or "~").expanduser().absolute() / ".gemini"


def edit(home: Path, *, connected: bool) -> list[SettingsFile]:
    file = SettingsFile(home / "settings.json")
    if connected:
        settings_files.set_hooks(
            file, {hook.event: hook.entry("gemini", per_second=1000, name="memem") for hook in HOOKS}
        )
        settings_files.set_server(file, "mcpServers", settings_files.mcp_server())
    else:
        settings_files.set_server(file, "mcpServers", None)
        settings_files.set_hooks(file, {})
    return [file]


def steps_left(home: Path) -> list[str]:
    file = SettingsFile(home / "settings.json")
    if file.get(dict, "hooksConfig").get("enabled") is False:
        return [f"Gemini's hooks are turned off: set hooksConfig.enabled to true in {file.path}."]
    if "memem" in file.get(list, "hooksConfig", "disabled"):
        return ["memem's hooks are turned off: type `/hooks enable memem` in Gemini."]
    setting = file.get(dict, "tools").get("sandbox")
    if isinstance(setting, dict):
        setting = setting.get("enabled") and setting.get("command", True)
    sandbox = str(os.environ.get("GEMINI_SANDBOX") or setting or "").lower()
    uses_seatbelt = sandbox == "sandbox-exec" or (sys.platform == "darwin" and sandbox in ("1", "true"))
    if sandbox not in ("", "0", "false") and not uses_seatbelt:
        return [
            "Gemini runs in a container sandbox, from which memem cannot be reached: "
            f"unset GEMINI_SANDBOX, and set tools.sandbox to false in {file.path}."
        ]
    return []

"""Gemini CLI's hook payloads and replies, and its hooks and MCP server in settings.json."""

import html
import os
import re
import sys
from pathlib import Path

from hooks.agents import settings_files
from hooks.agents.base import HookInput, HookOutput, Payload, folders_up_to_root, output_of
from hooks.agents.settings_files import SERVER, Hook, SettingsFile
from memories.system import agents
from memories.system.files import read_json
from memories.system.processes import ancestors
from mining.sources.gemini import own_words, shell_output, tool_error
from mining.sources.records import Json, header_of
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


def _is_one_shot(origin: EventOrigin) -> bool:
    return any(_ONE_SHOT.search(line) for _, line in ancestors(origin.environment.get("MEMEM_HOOK_PID", "")))


AGENT = Agent("gemini", instruction_files, takes_context_before_tools=False, is_one_shot=_is_one_shot)


def read(payload: HookInput) -> Event | None:
    given, extra = Payload.model_validate(payload), Json(dict(payload))
    # In a terminal, Gemini may give each hook a new id, so the one in the session's file is taken.
    header = header_of(Path(given.transcript_path))
    if header["sessionId"] and header.text("kind") != "subagent":
        given.session_id = header.text("sessionId")
    if mcp := extra["mcp_context"]:
        given.tool_name = f"mcp__{mcp.text('server_name')}__{mcp.text('tool_name')}"
    origin = given.origin(AGENT)
    match given.hook_event_name:
        case "SessionStart":
            return protocol.Started(origin, _STARTS.get(given.source, Start.NEW))
        case "BeforeAgent" if typed := own_words(given.prompt):
            return protocol.Prompted(origin, typed)
        case "BeforeTool":
            return protocol.BeforeTool(origin, given.call())
        case "AfterTool":
            return protocol.AfterTool(origin, given.call(), *_result(given.tool_name, extra["tool_response"]))
        case "AfterAgent":
            return protocol.Finished(origin, given.stop_hook_active, _is_attended)
        case "SessionEnd":
            return protocol.Ended(origin, cleared=given.reason == "clear")
        case "PreCompress" if extra.text("trigger") == "manual":
            return protocol.Ended(origin, forgets=True)
    return None


def write(payload: HookInput, answer: HookAnswer) -> HookOutput:
    context, refusal = answer.context, answer.refusal
    if context and (error := Json(payload.get("tool_response"))["error"].text("message")):
        # Of a call that failed, the model gets only the error, and a denial is the one way to add to that.
        context, refusal = "", f"{error}\n\n<hook_context>{html.escape(context, quote=False)}</hook_context>"
    output = output_of(payload, answer.message, additionalContext=context)
    if refusal:
        output |= {"decision": "deny", "reason": refusal}
    if answer.sends_back:
        output |= {"decision": "block", "reason": answer.sends_back}
    return output


def _result(tool: str, response: Json) -> tuple[str, bool]:
    """Return a command's output or another tool's error, and whether the call failed."""
    if tool == "run_shell_command":
        return shell_output(response.text("llmContent")) or ("", False)
    error = response["error"].text("message")
    return tool_error(error), bool(error)


def _is_attended(origin: EventOrigin) -> bool:
    """Gemini does not say whether it runs headless, so look at the nearest of the hook's ancestors that has a terminal.

    The hook itself may have been started with none.
    """
    if not origin.environment.get("MEMEM_HOOK_PID"):
        return True
    for terminal, line in ancestors(origin.environment.get("MEMEM_HOOK_PID", "")):
        if not terminal.startswith("?"):
            return not re.search(r" (?:-p|--prompt|--(?:experimental-)?acp)(?:[ =]|$)", line)
    return False


def home() -> Path:
    """Return Gemini's folder. GEMINI_CLI_HOME stands for the user's home, and not for this folder."""
    return Path(os.environ.get("GEMINI_CLI_HOME") or "~").expanduser().absolute() / ".gemini"


def edit(home: Path, *, connected: bool) -> list[SettingsFile]:
    file = SettingsFile(home / "settings.json")
    hooks = {hook.event: hook.entry("gemini", per_second=1000, name="memem") for hook in HOOKS}
    file.set_hooks(hooks if connected else {})
    # A server that the user set up stays, as does what they added to memem's.
    found = file.get(dict, "mcpServers", SERVER)
    wanted = found | settings_files.mcp_server() if connected else None
    if found != wanted and settings_files.is_ours(found or wanted):
        file.set("mcpServers", SERVER, wanted)
    return [file]


def steps_left(home: Path) -> list[str]:
    file = SettingsFile(home / "settings.json")
    if file.get(dict, "hooksConfig").get("enabled") is False:
        return [f"Gemini's hooks are turned off: set hooksConfig.enabled to true in {file.path}."]
    if "memem" in file.get(list, "hooksConfig", "disabled"):
        return ["memem's hooks are turned off: type `/hooks enable memem` in Gemini."]
    setting = Json(file.get(dict, "tools"))["sandbox"]
    sandbox = os.environ.get("GEMINI_SANDBOX") or str(setting.fields.get("enabled", setting.value))
    harmless = {"none", "0", "false", "sandbox-exec", *(("1", "true") if sys.platform == "darwin" else ())}
    if sandbox.lower() not in harmless:
        return [
            "Gemini runs in a container sandbox, from which memem cannot be reached: "
            f"unset GEMINI_SANDBOX, and set tools.sandbox to false in {file.path}."
        ]
    return []

"""Claude Code's hook payloads and replies. Its settings come with the plugin, in hooks.json."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field, JsonValue

from hooks.agents.base import HookInput, HookOutput, text_on_disk
from memories.checks.steps import Call, added_lines
from memories.system.files import read_json
from mining.models import TurnKind
from mining.sources.claude_code import TOOL_ERROR_TAG, ended_commands, is_scheduled, prompt_turns
from mining.sources.records import JsonRecord
from recall.already_loaded import claude_files
from recall.events import protocol
from recall.events.protocol import Agent, Event, EventOrigin, HookAnswer, Start

AGENT = Agent("claude-code")

_SUBAGENT_TOOLS = ("Agent", "Task")
_WITHOUT_INSTRUCTIONS = ("Explore", "Plan")  # subagents that are not given CLAUDE.md
_OWN_TOOL = re.compile(r"mcp__\w*memem__memory_(?:recall|get)")
_SLASH_COMMAND = re.compile(r"/[\w:-]{1,80}(?=\s|$)")
_TAIL_BYTES = 500_000
_EXIT_CODE = re.compile(r"^Exit code \d+\s*")


class Replacement(JsonRecord):
    old_string: str = ""
    new_string: str = ""


class ClaudeToolInput(Replacement):
    """An MCP tool may use these names for values of any type."""

    file_path: str = ""
    notebook_path: str = ""
    command: str = ""
    run_in_background: bool = False
    content: str = ""
    new_source: str = ""
    edits: list[Replacement] = []
    prompt: str = ""
    subagent_type: str = ""
    message: JsonValue = None  # in Codex, a subagent's task


class BatchedCall(BaseModel):
    tool_response: JsonValue = None


class BackgroundTask(JsonRecord):
    type: str = ""
    status: str = ""


class ClaudePayload(BaseModel):
    hook_event_name: str = ""
    session_id: str = ""
    agent_id: str = ""
    agent_type: str = ""
    cwd: str = ""
    transcript_path: str = ""
    source: str = ""
    reason: str = ""
    prompt: str = ""
    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: ClaudeToolInput = ClaudeToolInput()
    arguments: JsonValue = Field(default=None, validation_alias=AliasPath("tool_input"))
    tool_response: JsonValue = None
    tool_calls: list[BatchedCall] = []
    error: str = ""
    is_interrupt: bool = False
    stop_hook_active: bool = False
    background_tasks: list[BackgroundTask] = []

    @property
    def start(self) -> Start:
        return Start(self.source) if self.source in set(Start) else Start.NEW

    @property
    def origin(self) -> EventOrigin:
        files = partial(claude_files, transcript=self.transcript_path, with_memory=not self.agent_id)
        is_bare = self.agent_id and self.agent_type in _WITHOUT_INSTRUCTIONS
        agent = replace(AGENT, instruction_files=(lambda folder: []) if is_bare else files)
        agent = replace(agent, in_one_reply=partial(_in_one_reply, self.transcript_path))
        return EventOrigin(agent, self.session_id, self.cwd, self.agent_id, self.transcript_path)


def read(payload: HookInput) -> Event | None:
    given = ClaudePayload.model_validate(payload)
    match given.hook_event_name:
        case "SessionStart":
            return protocol.Started(given.origin, given.start)
        case "UserPromptSubmit" if errors := [text for _, text, failed in ended_commands(given.prompt) if failed]:
            return protocol.AfterTool(given.origin, Call(), "\n".join(errors), failed=True)
        case "PostToolBatch":
            return _rejected_calls_event(given)
        case "UserPromptSubmit":
            return _prompt_event(given)
        case "SubagentStart":
            return protocol.SubagentStarted(given.origin, given.agent_type, _starting_call(given))
        # While a subagent works, the turn is not over. A shell in the background may be a server that never ends.
        case "Stop" if all(task.type == "shell" or task.status != "running" for task in given.background_tasks):
            return protocol.Finished(given.origin, given.stop_hook_active, _is_attended)
        case "PreCompact" | "SessionEnd":
            return protocol.Ended(given.origin, cleared=given.reason == "clear")
    return _tool_event(given)


def write(payload: HookInput, answer: HookAnswer) -> HookOutput:
    specific = {}
    if answer.context or answer.sends_back:  # a `decision` would send it back too, but is shown as a hook's problem
        specific["additionalContext"] = answer.context or answer.sends_back
    if answer.refusal:
        specific |= {"permissionDecision": "deny", "permissionDecisionReason": answer.refusal}
    output: HookOutput = {}
    if answer.message:
        output["systemMessage"] = answer.message
    if specific:
        output["hookSpecificOutput"] = {"hookEventName": str(payload["hook_event_name"]), **specific}
    return output


def _prompt_event(given: ClaudePayload) -> Event | None:
    """Return what the user typed, without what an editor added. A prompt that nobody typed is no event."""
    said = [each.text for each in prompt_turns([given.prompt]) if each.kind != TurnKind.REPORT]
    text = "\n".join(said).strip()
    if not text or is_scheduled(given.prompt, Path(given.transcript_path)):
        return None
    return protocol.Prompted(given.origin, own_words(text))


def _rejected_calls_event(given: ClaudePayload) -> Event | None:
    """Return the errors of calls that were rejected before they ran, as an edit is whose text is not in the file."""
    answers = [call.tool_response for call in given.tool_calls if isinstance(call.tool_response, str)]
    errors = [TOOL_ERROR_TAG.sub("", each).partition("\nString:")[0] for each in answers if TOOL_ERROR_TAG.match(each)]
    return protocol.AfterTool(given.origin, Call(), "\n".join(errors), failed=True) if errors else None


def _tool_event(given: ClaudePayload) -> Event | None:
    tool = given.tool_input
    match given.hook_event_name:
        case "PreToolUse" if given.tool_name in _SUBAGENT_TOOLS:
            return protocol.Delegated(given.origin, tool.prompt, tool.subagent_type, given.tool_use_id)
        case "PreToolUse":
            return protocol.BeforeTool(given.origin, call_in(given))
        case "PostToolUse" if _OWN_TOOL.fullmatch(given.tool_name):
            return protocol.Fetched(given.origin, _output(given))
        case "PostToolUse":
            return protocol.AfterTool(given.origin, call_in(given), _output(given) if tool.command else "")
        case "PostToolUseFailure" if not given.is_interrupt:
            return protocol.AfterTool(given.origin, call_in(given), _EXIT_CODE.sub("", given.error), failed=True)
    return None


def call_in(given: ClaudePayload) -> Call:
    tool = given.tool_input
    file = tool.file_path or tool.notebook_path
    if given.tool_name.startswith("mcp__"):
        arguments = given.arguments if isinstance(given.arguments, dict) else {}
        return Call(mcp_tool=given.tool_name, arguments=arguments, id=given.tool_use_id)
    if not file:
        in_background = tool.run_in_background or given.tool_name == "Monitor"
        return Call(command=tool.command, in_background=in_background, id=given.tool_use_id)
    if given.tool_name == "Read":
        return Call(reads=(file,))
    added = [added_lines(each.old_string, each.new_string) for each in (tool, *tool.edits)]
    if tool.content:
        added.append(added_lines(text_on_disk(Path(given.cwd, file)), tool.content))
    return Call(edits=(file,), added={file: "\n".join([*added, tool.new_source])}, id=given.tool_use_id)


def _is_attended(origin: EventOrigin) -> bool:
    variables = origin.environment
    is_scripted = variables.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
    return variables.get("CLAUDE_CODE_SESSION_ATTENDED", "0" if is_scripted else "1") != "0"


def _in_one_reply(transcript: str, first: str, second: str) -> bool:
    """Return whether the transcript has two tool calls, by their ids, in one message."""
    try:
        with Path(transcript).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = file.read().decode(errors="replace")
    except (OSError, ValueError):
        return False
    replies = [re.search(rf'(?m)^.*?"id":"(msg_\w+)".*"id":"{re.escape(id)}"', tail) for id in (first, second)]
    return bool(first != second and replies[0] and replies[1] and replies[0][1] == replies[1][1])


def _output(given: ClaudePayload) -> str:
    """Return a command's two streams, or the blocks of an MCP tool's answer, as one text."""
    texts: list[JsonValue] = []
    for part in given.tool_response if isinstance(given.tool_response, list) else [given.tool_response]:
        texts += [part.get(key) for key in ("stdout", "stderr", "text")] if isinstance(part, dict) else [part]
    return "\n".join(text for text in texts if text and isinstance(text, str))


def _starting_call(given: ClaudePayload) -> str:
    """The id of the tool call that started a subagent, which tells apart those that start together."""
    folder = Path(given.transcript_path.removesuffix(".jsonl"), "subagents")
    return str(read_json(folder / f"agent-{given.agent_id}.meta.json").get("toolUseId", ""))


def own_words(prompt: str) -> str:
    """Return a prompt without the name of its slash command. A path, as in "/tmp is full", is no command."""
    name = _SLASH_COMMAND.match(prompt)
    if not name or Path(name[0]).exists():
        return prompt
    return "" if name[0].startswith("/memem") else prompt[name.end() :].strip()

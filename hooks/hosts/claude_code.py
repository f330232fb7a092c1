"""Claude Code's hook payloads and replies."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import BaseModel, JsonValue

from hooks.hosts.base import Json
from memories.system.files import read_json
from mining.models import TurnKind
from mining.sources.claude.prompts import speeches_in
from recall.already_loaded import claude_files
from recall.moments import events
from recall.moments.events import Agent, Answer, Call, Event, Origin, Start

AGENT = Agent("claude-code")

_SUBAGENT_TOOLS = ("Agent", "Task")
_OWN_TOOL = re.compile(r"mcp__\w*memem__memory_(?:recall|get)")
_SLASH_COMMAND = re.compile(r"/[\w:-]{1,80}(?=\s|$)")
_EXIT_CODE = re.compile(r"^Exit code \d+\s*")


class ToolInput(BaseModel):
    file_path: str = ""
    notebook_path: str = ""
    command: str = ""
    prompt: str = ""
    subagent_type: str = ""


class Payload(BaseModel):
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
    tool_input: ToolInput = ToolInput()
    tool_response: JsonValue = None
    error: str = ""
    is_interrupt: bool = False

    @property
    def origin(self) -> Origin:
        agent = replace(AGENT, instruction_files=partial(claude_files, transcript=self.transcript_path))
        return Origin(agent, self.session_id, self.cwd, self.agent_id, self.transcript_path)


def read(payload: Json) -> Event | None:
    given = Payload.model_validate(payload)
    match given.hook_event_name:
        case "SessionStart":
            return events.Started(given.origin, Start(given.source) if given.source in set(Start) else Start.NEW)
        case "UserPromptSubmit":
            return _prompt_event(given)
        case "SubagentStart":
            return events.SubagentStarted(given.origin, given.agent_type, _starting_call(given))
        case "PreCompact" | "SessionEnd":
            return events.Ended(given.origin, cleared=given.reason == "clear")
    return _tool_event(given)


def write(payload: Json, answer: Answer) -> Json:
    specific = {}
    if answer.context:
        specific["additionalContext"] = answer.context
    if answer.refusal:
        specific |= {"permissionDecision": "deny", "permissionDecisionReason": answer.refusal}
    output: Json = {}
    if answer.message:
        output["systemMessage"] = answer.message
    if specific:
        output["hookSpecificOutput"] = {"hookEventName": payload["hook_event_name"], **specific}
    return output


def _prompt_event(given: Payload) -> Event | None:
    """An editor adds to what the user typed, and a finished background task comes as a prompt too."""
    said = [each.text for each in speeches_in(given.prompt, by_human=True) if each.kind != TurnKind.REPORT]
    text = "\n".join(said).strip()
    return events.Prompted(given.origin, own_words(text)) if text else None


def _tool_event(given: Payload) -> Event | None:
    tool = given.tool_input
    match given.hook_event_name:
        case "PreToolUse" if given.tool_name in _SUBAGENT_TOOLS:
            return events.Delegated(given.origin, tool.prompt, tool.subagent_type, given.tool_use_id)
        case "PreToolUse":
            return events.BeforeTool(given.origin, _call(given))
        case "PostToolUse" if _OWN_TOOL.fullmatch(given.tool_name):
            return events.Fetched(given.origin, _output(given))
        case "PostToolUse":
            return events.AfterTool(given.origin, _call(given), _output(given) if tool.command else "")
        case "PostToolUseFailure" if not given.is_interrupt:
            return events.AfterTool(given.origin, _call(given), _EXIT_CODE.sub("", given.error), failed=True)
    return None


def _call(given: Payload) -> Call:
    file = given.tool_input.file_path or given.tool_input.notebook_path
    if not file:
        return Call(command=given.tool_input.command)
    return Call(reads=(file,)) if given.tool_name == "Read" else Call(edits=(file,))


def _output(given: Payload) -> str:
    """A command's two streams, or the blocks of an MCP tool's answer."""
    texts: list[JsonValue] = []
    for part in given.tool_response if isinstance(given.tool_response, list) else [given.tool_response]:
        texts += [part.get(key) for key in ("stdout", "stderr", "text")] if isinstance(part, dict) else [part]
    return "\n".join(text for text in texts if text and isinstance(text, str))


def _starting_call(given: Payload) -> str:
    """The id of the tool call that started a subagent, which tells apart those that start together."""
    folder = Path(given.transcript_path.removesuffix(".jsonl"), "subagents")
    return str(read_json(folder / f"agent-{given.agent_id}.meta.json").get("toolUseId", ""))


def own_words(prompt: str) -> str:
    """A slash command's name says little of the task. A path, as in "/tmp is full", is no command."""
    name = _SLASH_COMMAND.match(prompt)
    if not name or Path(name[0]).exists():
        return prompt
    return "" if name[0].startswith("/memem") else prompt[name.end() :].strip()

"""Claude Code's hook payloads and replies. Its settings come with the plugin, in hooks.json."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from hooks.agents.base import HookInput, HookOutput, Payload, output_of
from memories.checks.steps import Call
from memories.system.files import read_json
from mining.models import TurnKind
from mining.sources.claude_code import TOOL_ERROR_TAG, ended_commands, is_scheduled, prompt_turns
from mining.sources.records import Json
from recall.already_loaded import claude_files
from recall.events import protocol
from recall.events.protocol import Agent, Event, EventOrigin, HookAnswer

AGENT = Agent("claude-code")

_SUBAGENT_TOOLS = ("Agent", "Task")
_WITHOUT_INSTRUCTIONS = ("Explore", "Plan")  # subagents that are not given CLAUDE.md
_OWN_TOOL = re.compile(r"mcp__\w*memem__memory_(?:recall|get)")
_SLASH_COMMAND = re.compile(r"/[\w:-]{1,80}(?=\s|$)")
_TAIL_BYTES = 500_000
_EXIT_CODE = re.compile(r"^Exit code \d+\s*")


def read(payload: HookInput) -> Event | None:
    given, extra = Payload.model_validate(payload), Json(dict(payload))
    origin = given.origin(_agent_in(given))
    match given.hook_event_name:
        case "SessionStart":
            return protocol.Started(origin, given.start)
        case "UserPromptSubmit":
            return _prompt_event(origin, given.prompt)
        case "PostToolBatch":
            return _rejected_calls_event(origin, extra["tool_calls"])
        case "SubagentStart":
            # The call that started it tells apart those that start together.
            folder = Path(given.transcript_path.removesuffix(".jsonl"), "subagents")
            call_id = read_json(folder / f"agent-{given.agent_id}.meta.json").get("toolUseId", "")
            return protocol.SubagentStarted(origin, given.agent_type, str(call_id))
        case "Stop" if not any(map(_is_working_subagent, extra["background_tasks"])):
            return protocol.Finished(origin, given.stop_hook_active, _is_attended)
        case "PreCompact" | "SessionEnd":
            return protocol.Ended(origin, cleared=given.reason == "clear")
    return _tool_event(origin, given, extra)


def write(payload: HookInput, answer: HookAnswer) -> HookOutput:
    return output_of(
        payload,
        answer.message,
        # A `decision` would send it back too, but is shown as a hook's problem.
        additionalContext=answer.context or answer.sends_back,
        permissionDecision="deny" if answer.refusal else "",
        permissionDecisionReason=answer.refusal,
    )


def _agent_in(given: Payload) -> Agent:
    agent = replace(AGENT, in_one_reply=partial(_in_one_reply, given.transcript_path))
    if given.agent_id and given.agent_type in _WITHOUT_INSTRUCTIONS:
        return replace(agent, instruction_files=lambda folder: [])
    files = partial(claude_files, transcript=given.transcript_path, with_memory=not given.agent_id)
    return replace(agent, instruction_files=files)


def _prompt_event(origin: EventOrigin, prompt: str) -> Event | None:
    """Return what the user typed, without what an editor added, or the failures of commands in the background."""
    if failures := [output for _, output, failed in ended_commands(prompt) if failed]:
        return protocol.AfterTool(origin, Call(), "\n".join(failures), failed=True)
    said = [each for each in prompt_turns([prompt]) if each.kind != TurnKind.REPORT]
    text = "\n".join(each.text for each in said).strip()
    if not text or is_scheduled(prompt, Path(origin.transcript)):
        return None
    words = own_words(text)
    return protocol.Prompted(origin, words, stands_alone=words == text and said[0].kind == TurnKind.TEXT)


def _tool_event(origin: EventOrigin, given: Payload, extra: Json) -> Event | None:
    match given.hook_event_name:
        case "PreToolUse" if given.tool_name in _SUBAGENT_TOOLS:
            task, kind = extra["tool_input"].text("prompt"), extra["tool_input"].text("subagent_type")
            return protocol.Delegated(origin, task, kind, given.tool_use_id)
        case "PreToolUse":
            return protocol.BeforeTool(origin, given.call())
        case "PostToolUse" if _OWN_TOOL.fullmatch(given.tool_name):
            return protocol.Fetched(origin, extra.text("tool_response"))
        case "PostToolUse":
            streams = extra["tool_response"].text("stdout"), extra["tool_response"].text("stderr")
            return protocol.AfterTool(origin, given.call(), "\n".join(filter(None, streams)))
        case "PostToolUseFailure" if not extra["is_interrupt"]:
            return protocol.AfterTool(origin, given.call(), _EXIT_CODE.sub("", extra.text("error")), failed=True)
    return None


def _rejected_calls_event(origin: EventOrigin, calls: Json) -> Event | None:
    """Return the errors of calls that were rejected before they ran, as an edit is whose text is not in the file."""
    answers = filter(TOOL_ERROR_TAG.match, (call.text("tool_response") for call in calls))
    errors = [TOOL_ERROR_TAG.sub("", each).partition("\nString:")[0] for each in answers]
    return protocol.AfterTool(origin, Call(), "\n".join(errors), failed=True) if errors else None


def _is_working_subagent(task: Json) -> bool:
    """While one works, the turn is not over. A shell in the background may be a server that never ends."""
    return task.text("type") != "shell" and task.text("status") == "running"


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


def own_words(prompt: str) -> str:
    """Return a prompt without the name of its slash command. A path, as in "/tmp is full", is no command."""
    name = _SLASH_COMMAND.match(prompt)
    if not name or Path(name[0]).exists():
        return prompt
    return "" if name[0].startswith("/memem") else prompt[name.end() :].strip()

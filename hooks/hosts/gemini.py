"""Gemini CLI's hook payloads and replies."""

from pathlib import Path

from pydantic import BaseModel, JsonValue

from hooks.hosts.base import Json
from memories.system import agents, git
from memories.system.files import read_json
from mining.sources.gemini import speech
from mining.sources.records import object_at, texts_in
from recall.moments import events
from recall.moments.events import Agent, Answer, Call, Event, Origin, Start

# A resumed session has lost what hooks told it, just as a compacted one has.
_STARTS = {"clear": Start.CLEAR, "resume": Start.COMPACT}


def instruction_files(folder: Path) -> list[Path]:
    """GEMINI.md, or what the settings call it: in each folder from the repository's root down, and the user's."""
    repository = git.repository_at(folder)
    top = repository.root if repository else folder
    connection = agents.connection("gemini")
    homes = connection.homes if connection else []
    names = ["GEMINI.md"]
    for home in [*homes, top / ".gemini"]:
        names = texts_in(object_at(read_json(home / "settings.json"), "context").get("fileName")) or names
    folders = [each for each in (folder, *folder.parents) if each.is_relative_to(top)]
    return [each / name for each in [*folders, *homes] for name in names]


AGENT = Agent("gemini", instruction_files, takes_context_before_tools=False)


class ToolInput(BaseModel):
    command: str = ""
    file_path: str = ""


class ToolResponse(BaseModel):
    llmContent: JsonValue = None


class Payload(BaseModel):
    hook_event_name: str = ""
    session_id: str = ""
    cwd: str = ""
    transcript_path: str = ""
    source: str = ""
    reason: str = ""
    trigger: str = ""
    prompt: str = ""
    tool_name: str = ""
    tool_input: ToolInput = ToolInput()
    tool_response: ToolResponse = ToolResponse()


def read(payload: Json) -> Event | None:
    given = Payload.model_validate(payload)
    origin = Origin(AGENT, given.session_id, given.cwd, transcript=given.transcript_path)
    match given.hook_event_name:
        case "SessionStart":
            return events.Started(origin, _STARTS.get(given.source, Start.NEW))
        case "BeforeAgent":
            return events.Prompted(origin, speech.own_words(given.prompt))
        case "BeforeTool":
            return events.BeforeTool(origin, _call(given))
        case "AfterTool":
            call = _call(given)
            ended = speech.shell_output(speech.text_of(given.tool_response.llmContent)) if call.command else None
            output, failed = ended or ("", False)
            return events.AfterTool(origin, call, output, failed)
        case "SessionEnd":
            return events.Ended(origin, cleared=given.reason == "clear")
        case "PreCompress" if given.trigger == "manual":
            return events.Ended(origin, forgets=True)
    return None


def write(payload: Json, answer: Answer) -> Json:
    output: Json = {}
    if answer.message:
        output["systemMessage"] = answer.message
    if answer.context:
        output["hookSpecificOutput"] = {
            "hookEventName": payload["hook_event_name"],
            "additionalContext": answer.context,
        }
    if answer.refusal:
        output |= {"decision": "deny", "reason": answer.refusal}
    return output


def _call(given: Payload) -> Call:
    match given.tool_name:
        case "run_shell_command":
            return Call(command=given.tool_input.command)
        case "replace" | "write_file":
            return Call(edits=(given.tool_input.file_path,))
        case "read_file":
            return Call(reads=(given.tool_input.file_path,))
    return Call()

"""Gemini CLI as a Source: its session files, and how one is read.

A message is written again as its tools progress. `$patch` follows the model's context and not what was said, so it
is not applied.
"""

import glob
import hashlib
import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from pydantic import AliasPath, Field

from mining.models import Role, Session, TurnKind
from mining.sources import authors
from mining.sources.reader import ConnectedReader, Reader
from mining.sources.records import (
    BROKEN,
    Block,
    Blocks,
    CamelCaseRecord,
    JsonLine,
    JsonRecord,
    Timestamp,
    parse_line,
    parse_time,
    text_of,
)
from mining.sources.source import ConnectedSource, header_of
from mining.sources.turns import Speech, Turn

MAX_WHOLE_FILE_BYTES = 50_000_000

_KNOWN_PARTS = {"text", "function_response", "function_call", "inline_data", "file_data"}
_AFTER_SUMMARY = "Got it. Thanks for the additional context!"
_EDITS = ("replace", "write_file")
_FEEDBACK = "Plan rejected. User feedback: "
_HOOK_CONTEXT = re.compile(r"<hook_context>([^<]*)</hook_context>")  # Gemini escapes any "<" inside
_ATTACHMENTS = "\n--- Content from referenced files ---"
_MACHINE_TEXT = (
    *("[System: You ", "Background execution update:", "System: Please continue.", "System: Potential loop"),
    *("I ran the following shell command:", "Here is the user's editor context", "Here is a summary of changes in the"),
)
_BLOCKED = "Agent execution blocked: "  # before a hook's reason, which then comes as a prompt
_QUOTED_PATH = re.compile(r'"(/[^"\n]{1,500})"')
_NUDGE = "Please continue."
_HINT = re.compile(r"(?s)User (?:steering update|hints):\n<user_input>\n(.*)\n</user_input>")
_SLASH_COMMAND = re.compile(r"(?s)(/[\w:.-]{1,80})(?:\s+|$)(.*)")
_REPORT = re.compile(r"(?s)Subagent .*?\nTermination Reason: GOAL\n")
_UNTRUSTED = re.compile(r"(?s)\A\s*<untrusted_context>\n(.*)\n</untrusted_context>")
_STOPPED = re.compile(r"Tool execution (?:blocked|denied|for )|Agent execution stopped")  # by a hook or a policy
# It goes on with the call's arguments, and ends with the server's answer as JSON.
_MCP_ERROR = re.compile(r"(?s)MCP tool '[^']*' reported tool error.* with response: (\[.*\])")
_JSON_TEXT = re.compile(r'"text":("(?:[^"\\]|\\.)*")')
_FOOTER = re.compile(r"(?:Exit Code|Signal|Background PIDs|Process Group PGID): .*|Error: \(none\)")
_FAILED = re.compile(r"Exit Code: -?[1-9]\d*")


class FunctionOutput(JsonRecord):
    output: str = ""
    error: str = ""


class FunctionResponse(JsonRecord):
    id: str = ""
    response: FunctionOutput = FunctionOutput()


class GeminiPart(Block, CamelCaseRecord):
    function_response: FunctionResponse = FunctionResponse()
    function_call: object = None
    inline_data: object = None
    file_data: object = None


class GeminiQuestion(JsonRecord):
    question: str = ""


class GeminiAnswers(JsonRecord):
    answers: dict[str, str] = Field(default_factory=dict)  # by the question's number


class GeminiArguments(JsonRecord):
    command: str = ""
    file_path: str = ""
    content: str = ""
    prompt: str = ""
    questions: Blocks[GeminiQuestion] = ()


class GeminiCall(JsonRecord):
    id: str = ""
    name: str = ""
    status: str = ""
    args: GeminiArguments = GeminiArguments()
    result: Blocks[GeminiPart] = ()

    @property
    def output(self) -> str:
        """Return what the tool answered. `result` may hold the answers to a whole batch of calls."""
        responses = [part.function_response for part in self.result]
        own = [each for each in responses if each.id == self.id]
        response = next(iter(own + responses), FunctionResponse()).response
        return response.output or response.error


class SessionChanges(JsonRecord):
    summary: str = ""


class GeminiRecord(CamelCaseRecord):
    # Of a message:
    type: str = ""
    id: str | None = None
    timestamp: Timestamp = None
    model: str = ""
    content: Blocks[GeminiPart] = ()
    content_as_written: object = Field(default=None, validation_alias=AliasPath("content"))
    display_content: Blocks[GeminiPart] = ()
    tool_calls: Blocks[GeminiCall] = ()
    # Of the header:
    session_id: str | None = None
    kind: str = ""
    summary: str = ""
    # Of a change:
    rewind_to: str | None = Field(default=None, validation_alias="$rewindTo")
    changes: SessionChanges | None = Field(default=None, validation_alias="$set")

    @property
    def has_known_content(self) -> bool:
        return self.has("content") and all(_KNOWN_PARTS & part.model_fields_set for part in self.content)


class WholeSession(JsonRecord):
    messages: list[dict[str, object]] | None = None


class Gemini(ConnectedSource):
    agent = "gemini"
    name = "Gemini CLI"
    speaker = "Gemini"
    patterns = ("tmp/*/chats/session-*.jsonl", "tmp/*/chats/session-*.json")  # subagents' are a folder further down

    def is_header(self, fields: Mapping[str, object]) -> bool:
        return fields.keys() >= {"sessionId", "projectHash"}

    def session_id(self, path: Path) -> str:
        header = GeminiRecord.model_validate(whole_file(path).first if path.suffix == ".json" else header_of(path))
        return "" if header.kind == "subagent" else (header.session_id or path.stem)[:200]

    def files_with(self, path: Path) -> list[Path]:
        id = self.session_id(path)
        named_alike = path.parent.glob(f"session-*-{glob.escape(id[:8])}.json*")
        return [path, *(each for each in named_alike if self.session_id(each) == id)]

    def present_file(self, files: list[Path]) -> Path:
        # Resuming a session leaves a stub beside its file, or goes on in a second one.
        files = _without_converted(files)
        if len(files) == 1:
            return files[0]
        return max(files, key=lambda file: (_has_turns(file, file.stat().st_size), file.stat().st_mtime))

    def reader(self, path: Path, position: int = 0) -> Reader:
        reader = _reader_of(path, position)
        if not reader.position:
            reader.other_files = [file for file in _without_converted(self.files_with(path)) if file != path]
        return reader


def _without_converted(files: list[Path]) -> list[Path]:
    """Leave out each older `.json` that Gemini has turned into a `.jsonl`."""
    return sorted({file for file in files if file.suffix == ".jsonl" or file.with_suffix(".jsonl") not in files})


@lru_cache(maxsize=2000)
def _has_turns(path: Path, size: int) -> bool:
    return any(_reader_of(path))


def _reader_of(path: Path, position: int = 0) -> "GeminiReader":
    return WholeFileReader(path) if path.suffix == ".json" else GeminiReader(path, position)


class GeminiReader(ConnectedReader):
    def __init__(self, path: Path, position: int = 0) -> None:
        super().__init__(path, position)
        self.cwd = _project_root(path)
        self.other_files: list[Path] = []  # of the same session, whose turns come first
        self._session = ""
        self._is_subagent = False
        self._hook_reason = ""
        self._is_copying = False  # compression writes its summary, and then the latest turns again under new ids
        self._seen: set[str | None] = set()  # messages, and tool calls that have ended
        self._prompts: dict[str, int] = {}  # the number of each prompt, by its message's id and by its words

    def read(self, fields: Mapping[str, object]) -> Iterator[Turn]:
        if self._is_subagent:
            return
        record = GeminiRecord.model_validate(fields)
        if record.type not in ("user", "gemini") or record.has("model") or record.has("display_content"):
            self._is_copying = False
        match record:
            case GeminiRecord(type="user" | "gemini") if not self.cwd and self.path.parent.name == "chats":
                self.skip("of a project whose folder is not recorded, and so might be excluded")
            case GeminiRecord(type="user" | "gemini", id=str(id), has_known_content=True):
                yield from self._message(id, record)
            case GeminiRecord(rewind_to=str(id)):
                self._rewind(id)
            case GeminiRecord(changes=SessionChanges(summary=summary)):
                self.title = summary or self.title
            case GeminiRecord(session_id=str(id)):
                self._session, self._is_subagent, self.title = id, record.kind == "subagent", record.summary
                yield from self._turns_of_other_files()
            case GeminiRecord(type="info" | "warning" | "error"):
                self._seen.add(record.id)
                self._hook_reason = text_of(record.content).partition(_BLOCKED)[2].strip() or self._hook_reason
            case _ if "$patch" not in fields:
                self.skip_unknown(record.type or next(iter(fields), ""))

    def _turns_of_other_files(self) -> Iterator[Turn]:
        files, self.other_files = self.other_files, []
        for other in map(_reader_of, files):
            for turn in other:
                yield replace(turn, position=self.position)
            self.abandoned |= other.abandoned
            self.edited |= other.edited
            self.was_told(other.recalled)

    def _message(self, id: str, message: GeminiRecord) -> Iterator[Turn]:
        said_at = parse_time(message.timestamp)
        if id not in self._seen:
            speeches = self._from_user(id, message) if message.type == "user" else self._from_gemini(message)
            yield from self.turns(speeches, uuid=id, said_at=said_at, cwd=self.cwd)
            if message.content_as_written:
                self._seen.add(id)
        for call in message.tool_calls:
            name = f"{id}/{call.id}"
            if call.status in ("success", "error", "cancelled") and name not in self._seen:
                self._seen.update([id, name])
                yield from self.turns(self._call_ended(call), uuid=name, said_at=said_at, cwd=self.cwd)

    def _from_user(self, id: str, message: GeminiRecord) -> list[Speech]:
        sent = text_of(message.content).strip()
        self._notice_memem(sent)
        if any(part.has("function_response") for part in message.content):
            return [Speech(Role.USER, _hint_in(sent))]
        self._is_copying |= sent.startswith("<state_snapshot>")
        typed = own_words(text_of(message.display_content).strip() or sent)
        if self._is_copying:
            if typed in self._prompts:
                self._prompts[id] = self._prompts[typed]
            return []
        hook_reason, self._hook_reason = self._hook_reason, ""
        if not typed or sent.startswith(authors.MEMEM_MARK) or (hook_reason and own_words(sent) == hook_reason):
            return []
        self._prompts[id] = self._prompts[typed] = len(self.prompt_places)
        command = _SLASH_COMMAND.match(typed)
        if command and not own_words(sent).startswith(command[1]):  # the model got the command's template
            return self.prompted([authors.slash_command(command[1], command[2])])
        return self.prompted([Speech(Role.USER, typed)])

    def _from_gemini(self, message: GeminiRecord) -> list[Speech]:
        if self._is_copying:
            return []
        text = text_of(message.content).strip()
        if message.has("model") or isinstance(message.content_as_written, str):
            return [Speech(Role.ASSISTANT, text)]
        # No model wrote this. If it follows a summary that lacked its tag, that was taken for a prompt.
        if text == _AFTER_SUMMARY:
            self.take_back_prompts(1)
            self._is_copying = True
        return []

    def _rewind(self, id: str) -> None:
        """Follow a step back to a prompt. Any other is Gemini's own, over a call that was refused."""
        if id in self._prompts:
            self.take_back_prompts(len(self.prompt_places) - self._prompts[id])
        elif id not in self._seen:
            self.needs_whole_file = True

    def _call_ended(self, call: GeminiCall) -> list[Speech]:
        self._notice_memem(call.output)
        match call:
            case GeminiCall(status="cancelled") if "User denied" not in call.output:
                pass
            case GeminiCall(status="cancelled") if call.args.command:
                self.refuse_command(call.args.command)
            case GeminiCall(status="cancelled"):
                self.refused = f"{call.name}: {call.args.file_path}".removesuffix(": ")
            case GeminiCall(name="run_shell_command") if ended := shell_output(call.output):
                return self.ran(call.args.command, ended[0], failed=ended[1])
            case GeminiCall(status="error") if not _STOPPED.match(call.output):
                return self.tool_failed(call.name, call.args.file_path, tool_error(call.output))
            case GeminiCall(status="success"):
                return self._succeeded(call.name, call.args, _tool_output(call.output))
        return []

    def _succeeded(self, tool: str, arguments: GeminiArguments, output: str) -> list[Speech]:
        # A plan is a file in a folder of the session's own.
        edits_plan = tool in _EDITS and f"/{self._session}/plans/" in output.partition("\n")[0]
        if edits_plan:  # only `write_file` has a content
            return [Speech(Role.ASSISTANT, arguments.content, TurnKind.PLAN)]
        if tool == "exit_plan_mode" and output.startswith(_FEEDBACK):
            feedback = output.removeprefix(_FEEDBACK).partition("\n\nThe plan is stored at")[0]
            return [Speech(Role.USER, feedback, TurnKind.REFUSAL, "the plan")]
        if tool == "ask_user":
            answers = GeminiAnswers.from_json(output).answers
            return [
                Speech(Role.USER, answers.get(str(number), ""), TurnKind.ANSWER, asked.question)
                for number, asked in enumerate(arguments.questions)
            ]
        if _REPORT.match(output):
            return [Speech(Role.ASSISTANT, output.partition("\nResult:\n")[2], TurnKind.REPORT, arguments.prompt[:200])]
        if tool.startswith("mcp_memem_"):
            self.was_told([output])
        elif arguments.file_path:
            self.touched(str(Path(self.cwd, arguments.file_path)), edited=tool in _EDITS)
        return []

    def _notice_memem(self, text: str) -> None:
        self.was_told(html.unescape(context) for context in _HOOK_CONTEXT.findall(text) if "memem" in context)


class WholeFileReader(GeminiReader):
    """Reads a session of an older version, which is one JSON object that is written anew after each message."""

    def __iter__(self) -> Iterator[Turn]:
        session = whole_file(self.path)
        self.position = self.path.stat().st_size
        messages = WholeSession.model_validate(session.first).messages
        if messages is None:
            self.skip(session.problem or BROKEN)
            return
        yield from self._read_line(JsonLine(self.position, is_finished=True, records=[session.first, *messages]))


def whole_file(path: Path) -> JsonLine:
    try:
        size = path.stat().st_size
        if size > MAX_WHOLE_FILE_BYTES:
            return JsonLine(size, is_finished=True, problem=f"over {MAX_WHOLE_FILE_BYTES // 10**6} MB")
        return parse_line(path.read_bytes(), size)
    except OSError as error:
        return JsonLine(0, is_finished=True, problem=f"unreadable: {error.strerror}")


def _project_root(path: Path) -> str:
    """Return a session's folder. Older versions keep only its SHA-256, so each folder that is known is tried."""
    project = path.parent.parent
    if root := _text_in(project / ".project_root"):
        return root
    if not re.fullmatch(r"[0-9a-f]{64}", project.name):
        return ""
    known = {_text_in(file) for file in project.parent.glob("*/.project_root")}
    known.update(Session.objects.values_list("cwd", flat=True).distinct())
    for file in [*project.parent.parent.glob("*.json"), *path.parent.glob("session-*.json*")]:
        if file.parent == path.parent or file.name in ("projects.json", "trustedFolders.json"):
            known.update(_QUOTED_PATH.findall(_text_in(file)))
    folders = {str(folder) for each in known if each for folder in (Path(each), *Path(each).parents)}
    return next((each for each in folders if hashlib.sha256(each.encode()).hexdigest() == project.name), "")


def _text_in(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            return opened.read(MAX_WHOLE_FILE_BYTES).strip()
    except (OSError, ValueError):
        return ""


def own_words(prompt: str) -> str:
    """Return the user's words in a prompt, without what Gemini and hooks put around them."""
    text = _HOOK_CONTEXT.sub("", prompt.partition(_ATTACHMENTS)[0]).strip()
    if text.startswith(_MACHINE_TEXT) or text == _NUDGE:
        return ""
    return _hint_in(text) or authors.typed_words(text)


def _hint_in(text: str) -> str:
    """Return what the user typed while Gemini was working."""
    hint = _HINT.match(text)
    return hint[1] if hint else ""


def _tool_output(result: str) -> str:
    text = _HOOK_CONTEXT.sub("", result).strip()
    wrapped = _UNTRUSTED.match(text)
    return wrapped[1] if wrapped else text


def tool_error(result: str) -> str:
    """Return the error of a tool other than the shell."""
    text = _tool_output(result)
    if answer := _MCP_ERROR.match(text):
        return "\n".join(GeminiPart.from_json(f'{{"text": {each}}}').text for each in _JSON_TEXT.findall(answer[1]))
    return text


def shell_output(result: str) -> tuple[str, bool] | None:
    """Return what a command printed and whether it failed, or None if it did not run to its end."""
    _, found, text = f"\n{_tool_output(result)}".partition("\nOutput: ")
    if not found:
        return None
    lines = text.split("\n")
    failed = False
    while lines and _FOOTER.fullmatch(lines[-1]):
        failed |= bool(_FAILED.fullmatch(lines.pop()))
    return "\n".join(lines).removeprefix("(empty)"), failed

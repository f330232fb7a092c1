"""Codex CLI as a Source: its rollout files, and how one is read.

Dialogue is taken from the events that the user was shown. The `response_item` records are the model's context, where
the role "user" also carries AGENTS.md and the environment, so they count only for what no event tells.

Editing an earlier prompt starts another file for the same session, `rollout-TIME-ID_PART.jsonl`. Its header names
the part that it branches from, and how many bytes of that still count.
"""

import hashlib
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Annotated

from pydantic import BeforeValidator, Field

from mining.models import Role, TurnKind
from mining.sources import authors
from mining.sources.reader import ConnectedReader, Reader
from mining.sources.records import Block, Blocks, JsonRecord, Timestamp, parse_time, text_of
from mining.sources.source import ConnectedSource, header_of, matching
from mining.sources.turns import Speech, Turn

_FILE_NAME = re.compile(r"rollout-[\dT-]{19}-(?P<session>[\w-]+?)(?:_(?P<part>[\w-]+))?\.jsonl(?:\.zst)?")

# Copies of another agent's session, dated today. The original is read where it lies, if it may be read at all.
_IMPORTED_TURN = "external-import-turn-"

_BOOKKEEPING = {
    *("world_state", "token_usage_record", "compacted", "retained_context", "inter_agent_communication_metadata"),
}
_SILENT_EVENTS = {
    *("token_count", "task_started", "task_complete", "turn_aborted", "context_compacted", "error", "warning"),
    *("agent_reasoning", "agent_reasoning_raw_content", "entered_review_mode", "exited_review_mode", "item_started"),
    *("thread_settings_applied", "thread_name_updated", "thread_goal_updated", "undo_completed", "sub_agent_activity"),
    *("exec_command_end", "mcp_tool_call_end", "web_search_end", "image_generation_end", "view_image_tool_call"),
}
_SILENT_ITEMS = {
    *("Reasoning", "ContextCompaction", "HookPrompt", "FunctionCallOutput", "DynamicToolCall", "WebSearch", "Sleep"),
    *("CollabAgentToolCall", "SubAgentActivity", "ImageView", "ImageGeneration", "Extension"),
    *("EnteredReviewMode", "ExitedReviewMode", "McpToolCall"),
}
_ATTACHMENTS = {"image", "local_image", "audio", "local_audio", "skill", "mention"}

_ANSWERS = re.compile(r"(?s)\s*<send_user_message_question_reply>(.*)</send_user_message_question_reply>\s*")
_APPROVED_PLAN = re.compile(r"PLEASE IMPLEMENT THIS PLAN:|A previous agent produced the plan below[^\n]*")
_OWN_PROMPTS = ("# AGENTS.md instructions", "Generate a file named AGENTS.md that serves as")
_REPORT = re.compile(r"(?s)Message Type: FINAL_ANSWER\n.*?Sender: ([^\n]*)\nPayload:\n(.*)")

SHELL_TOOLS = ("exec_command", "shell", "shell_command")
EXIT_CODE = re.compile(r"(?m)^(?:Process exited with code|Exit code:) (-?\d{1,9})$")
_PATCH_ERROR = re.compile(r"(?m)\A(?:Script failed\n(?:.*\n){0,4})?apply_patch verification failed: (.*)")
_RUNNING = re.compile(r"(?m)^Process running with session ID (\d+)$")


def _shell_line(command: object) -> object:
    """Join a command that is given as a list of words, without the `bash -lc` around it."""
    match command:
        case [str(shell), "-lc" | "-c", str(line)] if PurePath(shell).name.endswith("sh"):
            return line
        case list(words):
            return shlex.join(map(str, words))
    return command


ShellLine = Annotated[str, BeforeValidator(_shell_line)]


class RolloutPayload(JsonRecord):
    type: str = ""
    turn_id: str = ""
    cwd: str = ""


class RolloutRecord(JsonRecord):
    type: str = ""
    timestamp: Timestamp = None
    payload: RolloutPayload = RolloutPayload()  # what all types of payload have


class RolloutGit(JsonRecord):
    branch: str = ""


class HistoryBase(JsonRecord):
    thread_id: str = ""
    end_byte_offset: int = 0


class SessionMeta(RolloutPayload):
    id: str = ""
    source: str | dict[str, object] = ""
    thread_source: str = ""
    forked_from_id: str = ""
    history_base: HistoryBase = HistoryBase()
    git: RolloutGit = RolloutGit()

    @classmethod
    def of(cls, path: Path) -> "SessionMeta":
        return cls.model_validate(header_of(path).get("payload"))

    @property
    def is_subagent(self) -> bool:
        """Return whether a subagent had this session, or one of Codex's own helpers, such as its reviewer."""
        return self.thread_source == "subagent" or not {"subagent", "internal"}.isdisjoint(self.source)


class ParsedCommand(JsonRecord):
    type: str = ""
    path: str = ""


class McpResult(JsonRecord):
    content: Blocks[Block] = ()


class McpError(JsonRecord):
    message: str = ""


class CodexPatch(JsonRecord):
    """A change of files. Newer rollouts have an item for it, and older ones an event."""

    type: str = ""
    status: str = ""
    changes: dict[str, object] = Field(default_factory=dict)  # by path


class CodexItem(CodexPatch):
    content: Blocks[Block] = ()
    client_id: object = None
    text: str | None = None
    command: ShellLine | None = None
    parsed_cmd: Blocks[ParsedCommand] = ()
    aggregated_output: str = ""
    exit_code: int | None = None
    server: str = ""
    tool: str = ""
    error: McpError = McpError()
    result: McpResult = McpResult()

    @property
    def has_known_content(self) -> bool:
        return self.has("content") and all(block.has("text") or block.type in _ATTACHMENTS for block in self.content)


class CodexEvent(CodexPatch):
    item: CodexItem | None = None
    message: str | None = None
    num_turns: int | None = None


class ResponseItem(JsonRecord):
    type: str = ""
    role: str = ""
    content: Blocks[Block] = ()
    call_id: str = ""
    name: str = ""
    namespace: str = ""
    arguments: str = ""
    output: Blocks[Block] = ()


class CodexQuestion(JsonRecord):
    id: str = ""
    question: str = ""
    answer: str = ""


class CallArguments(JsonRecord):
    cmd: ShellLine = ""
    command: ShellLine = ""
    session_id: int | str = ""
    questions: Blocks[CodexQuestion] = ()


class ChosenOptions(JsonRecord):
    answers: Blocks[Block] = ()


class CallMetadata(JsonRecord):
    exit_code: int | None = None


class CallOutput(JsonRecord):
    """The output of the calls that answer in JSON."""

    output: str = ""
    metadata: CallMetadata = CallMetadata()
    answers: dict[str, ChosenOptions] = Field(default_factory=dict)  # by the question's id


class Codex(ConnectedSource):
    agent = "codex"
    name = "Codex"
    speaker = "Codex"
    patterns = (
        "sessions/**/rollout-*.jsonl",
        "archived_sessions/**/rollout-*.jsonl",
        "sessions/**/rollout-*.jsonl.zst",
        "archived_sessions/**/rollout-*.jsonl.zst",
    )

    def is_header(self, fields: Mapping[str, object]) -> bool:
        return fields.get("type") == "session_meta"

    def session_id(self, path: Path) -> str:
        meta = SessionMeta.of(path)
        if meta.is_subagent:
            return ""
        name = _FILE_NAME.fullmatch(path.name)
        return meta.id[:200] or (name["session"] if name else path.stem)

    def files_with(self, path: Path) -> list[Path]:
        name = _FILE_NAME.fullmatch(path.name)
        if not name:
            return [path]
        own = f"rollout-*-{name['session']}*.jsonl*"
        found = list(path.parent.glob(own))
        for folder in path.parents:
            if folder.name in ("sessions", "archived_sessions"):
                found = matching(folder.parent, [f"sessions/**/{own}", f"archived_sessions/**/{own}"])
                break
        found = [each for each in found if _FILE_NAME.fullmatch(each.name)]
        # While Codex packs or unpacks a file, both forms exist.
        by_name = {each.name.removesuffix(".zst"): each for each in [*sorted(found, reverse=True), path]}
        return sorted(by_name.values(), key=lambda file: file.name)

    def present_file(self, files: list[Path]) -> Path:
        return max(files, key=lambda file: (file.name.removesuffix(".zst"), file.suffix == ".jsonl"))  # by time

    def reader(self, path: Path, position: int = 0) -> Reader:
        if position or _part_id(path) == self.session_id(path):
            return CodexReader(path, position, {})
        return CodexReader(path, 0, self._earlier_parts(path))

    def _earlier_parts(self, path: Path) -> dict[Path, int]:
        """Return the session's files before this one, oldest first, each with the number of bytes that still count."""
        parts = self.files_with(path)
        kept = dict.fromkeys(parts[: parts.index(path)], 0)
        base = SessionMeta.of(path).history_base
        for part in reversed(kept):
            if _part_id(part) == base.thread_id:
                kept[part], base = base.end_byte_offset, SessionMeta.of(part).history_base
        return kept


def _part_id(path: Path) -> str | None:
    name = _FILE_NAME.fullmatch(path.name)
    return (name["part"] or name["session"]) if name else None


class CodexReader(ConnectedReader):
    def __init__(self, path: Path, position: int, earlier_parts: dict[Path, int]) -> None:
        super().__init__(path, position)
        self._earlier_parts = earlier_parts
        self._meta = SessionMeta()
        self._turn_id = self._folder = ""
        self._calls: dict[str, ResponseItem] = {}
        self._running: dict[str, str] = {}  # the lines of commands that outlast their call, by Codex's number for them
        self._has_command_items = False  # an older file has none, even once it is migrated

    def read(self, fields: Mapping[str, object]) -> Iterator[Turn]:
        record, payload = RolloutRecord.model_validate(fields), fields.get("payload")
        if record.type in _BOOKKEEPING or self._meta.is_subagent:
            return
        self._turn_id = record.payload.turn_id or self._turn_id
        match record.type:
            case "session_meta":
                yield from self._begin(SessionMeta.model_validate(payload))
            case "turn_context":
                self._folder = record.payload.cwd or self._folder
            case "event_msg":
                yield from self._placed(self._event(CodexEvent.model_validate(payload)), record.timestamp)
            case "response_item":
                yield from self._placed(self._response_item(ResponseItem.model_validate(payload)), record.timestamp)
            case _:
                self.skip_unknown(record.type)

    def _begin(self, meta: SessionMeta) -> Iterator[Turn]:
        """Take in the header, and yield what still counts of the session's earlier parts."""
        if self._meta.model_fields_set:  # an older fork copies its parent's file, header and all
            return
        self._meta = meta
        self.cwd = self._folder = meta.cwd
        self.automated = meta.source in ("exec", "mcp")
        if meta.forked_from_id and not meta.has("history_base"):
            self.is_fork, self.forked_from = True, {meta.forked_from_id}
        for part, kept_bytes in self._earlier_parts.items():
            earlier = CodexReader(part, 0, {})
            for turn in earlier:
                if turn.position <= kept_bytes:
                    yield replace(turn, position=self.position)
                else:
                    self.abandoned.add(turn.uuid)
            self.was_told(earlier.recalled)
            self.edited |= earlier.edited

    def _placed(self, speeches: list[Speech], when: Timestamp) -> Iterator[Turn]:
        """Name each turn by its words, as older files have no ids, and forks and `migrate-rollouts` move it."""
        within = self._turn_id or f"{self._meta.id} {when}"
        branch = self._meta.git.branch
        for each in speeches:
            name = hashlib.sha256(ascii([within, str(each.role), each.text, each.about]).encode()).hexdigest()[:32]
            turns = self.turns([each], uuid=name, said_at=parse_time(when), branch=branch, cwd=self._folder)
            if self._turn_id.startswith(_IMPORTED_TURN):
                self.abandoned.update(turn.uuid for turn in turns)  # an earlier version may have stored them
            else:
                yield from turns

    def _event(self, event: CodexEvent) -> list[Speech]:
        match event:
            case CodexEvent(type="item_completed", item=CodexItem() as item):
                return self._item(item)
            case CodexEvent(type="user_message", message=str(text)):
                return self.prompted(prompt_speeches(text))
            case CodexEvent(type="agent_message", message=str(text)):
                return [Speech(Role.ASSISTANT, text)]
            case CodexEvent(type="patch_apply_end"):
                self._patched(event)
            case CodexEvent(type="thread_rolled_back", num_turns=int(count)):
                self.take_back_prompts(count)
            case _ if event.type not in _SILENT_EVENTS:
                self.skip_unknown(event.type)
        return []

    def _item(self, item: CodexItem) -> list[Speech]:
        match item:
            case CodexItem(type="UserMessage", has_known_content=True):
                self.attended |= item.has("client_id")  # which `codex exec` does not send
                return self.prompted(prompt_speeches(text_of(item.content)))
            case CodexItem(type="AgentMessage", has_known_content=True):
                return [Speech(Role.ASSISTANT, text_of(item.content))]
            case CodexItem(type="Plan", text=str(plan)):
                return [Speech(Role.ASSISTANT, plan, TurnKind.PLAN)]
            case CodexItem(type="CommandExecution", command=str(line)) if (
                item.has("exit_code") or item.status != "completed"
            ):
                return self._executed(line, item)
            case CodexItem(type="FileChange"):
                self._patched(item)
            case CodexItem(type="McpToolCall", server="memem"):
                self.was_told([text_of(item.result.content)])
            case CodexItem(type="McpToolCall", status="failed"):
                error = item.error.message or text_of(item.result.content)
                return self.tool_failed(f"mcp__{item.server}__{item.tool}", "", error)
            case _ if item.type not in _SILENT_ITEMS:
                self.skip_unknown(item.type)
        return []

    def _response_item(self, item: ResponseItem) -> list[Speech]:
        text = text_of(item.content)
        match item.type, item.role:
            case "message", "developer" if "memem" in text:
                self.was_told([text])
            case "message", "assistant" if not (self.has_spoken or self._meta.has("history_base")):
                self.skip("with dialogue in an unknown form")
            case "agent_message", _ if report := _REPORT.match(text):
                return [Speech(Role.ASSISTANT, report[2], TurnKind.REPORT, report[1].rpartition("/")[2])]
            case "custom_tool_call_output", _ if failed := _PATCH_ERROR.match(text_of(item.output)):
                return self.tool_failed("apply_patch", "", failed[1])
            case "function_call", _:
                self._calls[item.call_id] = item
            case "function_call_output", _ if item.call_id in self._calls:
                return self._call_ended(self._calls.pop(item.call_id), text_of(item.output))
        return []

    def _call_ended(self, call: ResponseItem, output: str) -> list[Speech]:
        arguments = CallArguments.from_json(call.arguments)
        if call.name == "request_user_input":
            return _answers(arguments, CallOutput.from_json(output))
        if "memem" in call.name + call.namespace:
            self.was_told([output])
        if self._has_command_items:
            return []
        if call.name in SHELL_TOOLS:
            return self._command_ended(arguments.cmd or arguments.command, output)
        if call.name == "write_stdin":
            return self._command_ended(self._running.pop(str(arguments.session_id), ""), output)
        return []

    def _command_ended(self, line: str, result: str) -> list[Speech]:
        """Follow a command of an older rollout, which has only the text that the model was given."""
        wrapped = CallOutput.from_json(result)
        if wrapped.metadata.exit_code is not None:
            return self.ran(line, wrapped.output, failed=wrapped.metadata.exit_code != 0)
        head, _, output = result.partition("\nOutput:\n")
        if exited := EXIT_CODE.search(head):
            return self.ran(line, output, failed=int(exited[1]) != 0)
        if running := _RUNNING.search(head):
            self._running[running[1]] = line
        if "rejected by user" in head:
            self.refuse_command(line)
        return []

    def _executed(self, line: str, item: CodexItem) -> list[Speech]:
        self._has_command_items = True
        for part in item.parsed_cmd:
            if part.type == "read":
                self.touched(str(Path(self._folder, part.path)), edited=False)
        if item.status == "declined":
            self.refuse_command(line)
        elif item.exit_code is not None:
            return self.ran(line, item.aggregated_output, failed=item.exit_code != 0)
        return []

    def _patched(self, patch: CodexPatch) -> None:
        if patch.status == "declined":
            self.refused = f"Edit: {', '.join(Path(path).name for path in patch.changes)}"
        elif patch.status != "failed":
            for path in patch.changes:
                self.touched(path, edited=True)


def prompt_speeches(text: str) -> list[Speech]:
    """Tell the user's words in a prompt from what Codex and its editors put around them."""
    text = text.strip()
    if text.startswith(_OWN_PROMPTS):
        return []
    if plan := _APPROVED_PLAN.match(text):
        return [Speech(Role.ASSISTANT, text[plan.end() :].strip(), TurnKind.PLAN, "approved")]
    if answered := _ANSWERS.fullmatch(text):
        questions = CallArguments.from_json(f'{{"questions": {answered[1]}}}').questions
        return [Speech(Role.USER, each.answer, TurnKind.ANSWER, each.question) for each in questions]
    return authors.speeches_in(text)


def _answers(arguments: CallArguments, output: CallOutput) -> list[Speech]:
    """Return, for each question of a `request_user_input` call, the options chosen and any note."""
    speeches = []
    for asked in arguments.questions:
        given = text_of(output.answers.get(asked.id, ChosenOptions()).answers)
        speeches.append(Speech(Role.USER, re.sub(r"(?m)^user_note: ", "", given), TurnKind.ANSWER, asked.question))
    return speeches

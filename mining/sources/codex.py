"""Codex CLI as a Source: its rollout files, and how one is read.

Dialogue is taken from the events that the user was shown. The `response_item` records are the model's context, where
the role "user" also carries AGENTS.md and the environment, so they count only for what no event tells.

Editing an earlier prompt starts another file for the same session, `rollout-TIME-ID_PART.jsonl`. Its header names
the part that it branches from, and how many bytes of that still count.
"""

import hashlib
import re
import shlex
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from memories.system.files import stamp_at
from mining.models import Role, TurnKind
from mining.sources.failed_commands import CommandLine
from mining.sources.reader import Reader
from mining.sources.records import Json, first_records, header_of
from mining.sources.source import Source, matching
from mining.sources.turns import Turn, split_prompt

_FOLDERS = ("sessions", "archived_sessions")
_FILE_NAME = re.compile(r"rollout-[\dT-]{19}-(?P<session>[\w-]+?)(?:_[\w-]+)?\.jsonl(?:\.zst)?")
_OPENING_LINES = 30

# Copies of another agent's session, dated today. The original is read where it lies, if it may be read at all.
_IMPORTED_TURN = "external-import-turn-"

# The types of records, events and items that may hold text, and yet no dialogue.
_SILENT = {
    *("world_state", "token_usage_record", "compacted", "retained_context", "inter_agent_communication_metadata"),
    *("turn_context", "token_count", "task_started", "task_complete", "turn_aborted", "context_compacted", "error"),
    *("agent_reasoning", "agent_reasoning_raw_content", "entered_review_mode", "exited_review_mode", "item_started"),
    *("thread_settings_applied", "thread_name_updated", "thread_goal_updated", "undo_completed", "sub_agent_activity"),
    *("exec_command_end", "mcp_tool_call_end", "web_search_end", "image_generation_end", "view_image_tool_call"),
    *("Reasoning", "ContextCompaction", "HookPrompt", "FunctionCallOutput", "DynamicToolCall", "WebSearch", "Sleep"),
    *("CollabAgentToolCall", "SubAgentActivity", "ImageView", "ImageGeneration", "Extension"),
    *("EnteredReviewMode", "ExitedReviewMode", "McpToolCall", "warning"),
}
_ATTACHMENTS = {"image", "local_image", "audio", "local_audio", "skill", "mention"}

_ANSWERS = re.compile(r"(?s)<send_user_message_question_reply>(.*)</send_user_message_question_reply>")
_APPROVED_PLAN = re.compile(r"PLEASE IMPLEMENT THIS PLAN:|A previous agent produced the plan below[^\n]*")
_OWN_PROMPTS = ("# AGENTS.md instructions", "Generate a file named AGENTS.md that serves as")
_REPORT = re.compile(r"(?s)Message Type: FINAL_ANSWER\n.*?Sender: ([^\n]*)\nPayload:\n(.*)")

SHELL_TOOLS = ("exec_command", "shell", "shell_command")
_EXIT_CODE = re.compile(r"(?m)^(?:Process exited with code|Exit code:) (-?\d{1,9})$")
_PATCH_ERROR = re.compile(r"(?m)\A(?:Script failed\n(?:.*\n){0,4})?apply_patch verification failed: (.*)")
_RUNNING = re.compile(r"(?m)^Process running with session ID (\d+)$")


class Codex(Source):
    agent = "codex"
    name = "Codex"
    speaker = "Codex"
    patterns = (
        "sessions/**/rollout-*.jsonl",
        "archived_sessions/**/rollout-*.jsonl",
        "sessions/**/rollout-*.jsonl.zst",
        "archived_sessions/**/rollout-*.jsonl.zst",
    )

    def wrote(self, path: Path) -> bool:
        return header_of(path).text("type") == "session_meta"

    def session_id(self, path: Path) -> str:
        header = header_of(path)["payload"]
        return "" if _is_subagent(header) else header.text("id")[:200] or path.name.partition(".")[0][-36:]

    def rank(self, path: Path) -> tuple[str, bool]:
        """Names begin with the time. While Codex packs or unpacks a file, both forms exist."""
        return path.name.removesuffix(".zst"), path.suffix == ".jsonl"

    def files_with(self, path: Path) -> list[Path]:
        name = _FILE_NAME.fullmatch(path.name)
        if not name:
            return [path]
        named_alike = f"rollout-*-{name['session']}*"
        found = [path, *matching(home_of(path), [named_alike, f"*sessions/**/{named_alike}"])]
        rollouts = sorted((each for each in found if _FILE_NAME.fullmatch(each.name)), key=self.rank)
        return list({each.name.removesuffix(".zst"): each for each in rollouts}.values())

    def reader(self, path: Path, position: int = 0) -> Reader:
        return CodexReader(path, position, {} if position else self._earlier_parts(path))

    def _earlier_parts(self, path: Path) -> dict[Path, int]:
        """Return the session's files before this one, oldest first, each with the number of bytes that still count."""
        base = header_of(path)["payload"]["history_base"]
        parts = self.files_with(path) if "_" in path.name else []
        kept = {part: 0 for part in parts if self.rank(part)[0] < self.rank(path)[0]}
        for part in reversed(kept):
            if f"{base.text('thread_id')}.jsonl" in part.name:
                kept[part], base = base.number("end_byte_offset") or 0, header_of(part)["payload"]["history_base"]
        return kept


def home_of(rollout: Path) -> Path:
    """Return the folder of Codex's that a rollout lies in, or else the rollout's own."""
    return next((folder.parent for folder in rollout.parents if folder.name in _FOLDERS), rollout.parent)


def _is_subagent(header: Json) -> bool:
    """Return whether a subagent had this session, or one of Codex's own helpers, such as its reviewer."""
    source = header["source"]
    return header.text("thread_source") == "subagent" or "subagent" in source or "internal" in source


def provider_of(rollout: Path) -> tuple[str, str] | None:
    """Return the provider and the model that a session began on, or None if its header cannot be read."""
    return _provider_of(rollout, stamp_at(rollout))


@lru_cache(maxsize=4096)
def _provider_of(rollout: Path, stamp: str) -> tuple[str, str] | None:
    first: dict[str, Json] = {}  # the first payload of each type
    for record in first_records(rollout, _OPENING_LINES):
        first.setdefault(record.text("type"), record["payload"])
    if not first.get("session_meta"):
        return None
    return first["session_meta"].text("model_provider"), first.get("turn_context", Json()).text("model")


class CodexReader(Reader):
    def __init__(self, path: Path, position: int, earlier_parts: dict[Path, int]) -> None:
        super().__init__(path, position)
        self.earlier_files, self._kept_bytes = list(earlier_parts), earlier_parts
        self._header = Json()
        self._turn_id = ""
        self._has_spoken = bool(position)
        self._calls: dict[str, Json] = {}
        self._running: dict[str, str] = {}  # the lines of commands that outlast their call, by Codex's number for them
        self._has_command_items = False  # an older file has none, even once it is migrated

    def read(self, record: Json) -> Iterator[Turn]:
        kind, payload = record.text("type"), record["payload"]
        if _is_subagent(self._header):
            return
        self._turn_id = payload.text("turn_id") or self._turn_id
        if kind == "session_meta":
            yield from self._begin(payload)
        elif kind == "turn_context":
            self._folder = payload.text("cwd") or self._folder
        elif kind == "event_msg" and payload:
            is_item = payload.text("type") == "item_completed" and payload["item"].fields
            event = payload["item"] if is_item else payload
            if _is_readable(event):
                yield from self._named(self._event(event), record)
            else:
                self.skip_unreadable(event.text("type"))
        elif kind == "response_item":
            yield from self._named(self._response_item(payload), record)
        elif kind not in _SILENT:
            self.skip_unknown(record, kind)

    def _begin(self, header: Json) -> Iterator[Turn]:
        """Take in the header, and yield what still counts of the session's earlier parts."""
        if self._header:  # an older fork copies its parent's file, header and all
            return
        self._header = header
        self.cwd = self._folder = header.text("cwd")
        self._branch = header["git"].text("branch")
        self.automated = header.text("source") in ("exec", "mcp")
        if "history_base" in header:
            self._has_spoken = True
        elif parent := header.text("forked_from_id"):
            self.is_fork, self.forked_from = True, {parent}
        for part, kept_bytes in self._kept_bytes.items():
            yield from self.turns_of(CodexReader(part, 0, {}), kept_bytes)

    def _named(self, said: list[Turn], record: Json) -> Iterator[Turn]:
        """Name each turn by its words, as older files have no ids, and forks and `migrate-rollouts` move it."""
        within = self._turn_id or f"{self._header.text('id')} {record['timestamp'].value}"
        for turn in said:
            self._has_spoken = True
            name = hashlib.sha256(ascii([within, str(turn.role), turn.text, turn.about]).encode()).hexdigest()[:32]
            if self._turn_id.startswith(_IMPORTED_TURN):
                self.abandoned.add(name)  # an earlier version may have stored it
            else:
                yield from self.placed([turn], name, record["timestamp"].time)

    def _event(self, event: Json) -> list[Turn]:
        """Return what was said in an item, or in the event that an older rollout has in its place."""
        kind, text = event.text("type"), event.text("content", "message", "text")
        match kind:
            case "UserMessage" | "user_message":
                self.attended |= "client_id" in event  # which `codex exec` does not send
                return self.prompted(prompt_turns(text))
            case "AgentMessage" | "agent_message":
                return [Turn(Role.ASSISTANT, text)]
            case "Plan":
                return [Turn(Role.ASSISTANT, text, TurnKind.PLAN)]
            case "CommandExecution" if "exit_code" in event or event.text("status") != "completed":
                return self._executed(event)
            case "FileChange" | "patch_apply_end":
                self._patched(event.text("status"), [path for path, _ in event["changes"].items()])
            case "McpToolCall" if event.text("server") == "memem":
                self.was_told(event["result"].text("content"))
            case "McpToolCall" if event.text("status") == "failed":
                error = event["error"].text("message") or event["result"].text("content")
                return self._commands.tool_failed(f"mcp__{event.text('server')}__{event.text('tool')}", "", error)
            case "thread_rolled_back":
                self.take_back(abs(event.number("num_turns") or 0))
            case _ if kind not in _SILENT:
                self.skip_unknown(event, kind)
        return []

    def _executed(self, item: Json) -> list[Turn]:
        self._has_command_items = True
        for part in item["parsed_cmd"]:
            if part.text("type") == "read":
                self.touched(str(Path(self._folder, part.text("path"))), edited=False)
        if item.text("status") == "declined":
            self._refused = f"Shell: {CommandLine(shell_line(item)).shown}"
        elif item.number("exit_code") is not None:
            return self.ran(shell_line(item), item.text("aggregated_output"), failed=bool(item["exit_code"]))
        return []

    def _patched(self, status: str, paths: list[str]) -> None:
        if status == "declined":
            self._refused = f"Edit: {', '.join(Path(path).name for path in paths)}"
        elif status != "failed":
            for path in paths:
                self.touched(path, edited=True)

    def _response_item(self, item: Json) -> list[Turn]:
        text, id = item.text("content", "output"), item.text("call_id")
        match item.text("type"), item.text("role"):
            case "message", "developer" if "memem" in text:
                self.was_told(text)
            case "message", "assistant" if not self._has_spoken:
                self.skipped["with dialogue in an unknown form"] += 1
            case "agent_message", _ if report := _REPORT.match(text):
                return [Turn(Role.ASSISTANT, report[2], TurnKind.REPORT, report[1].rpartition("/")[2])]
            case "custom_tool_call_output", _ if failed := _PATCH_ERROR.match(text):
                return self._commands.tool_failed("apply_patch", "", failed[1])
            case "function_call", _:
                self._calls[id] = item
            case "function_call_output", _:
                return self._call_ended(self._calls.pop(id, Json()), text)
        return []

    def _call_ended(self, call: Json, result: str) -> list[Turn]:
        tool, arguments = call.text("name"), Json.parse(call.text("arguments"))
        if tool == "request_user_input":
            return list(_answers(arguments["questions"], Json.parse(result)["answers"]))
        if "memem" in tool + call.text("namespace"):
            self.was_told(result)
        if self._has_command_items or tool not in (*SHELL_TOOLS, "write_stdin"):
            return []
        # An older rollout has a command's end only as the text that the model was given.
        line = self._running.pop(str(arguments["session_id"].value), shell_line(arguments))
        output, status = command_result(result)
        if status is not None:
            return self.ran(line, output, failed=status != 0)
        if running := _RUNNING.search(result):
            self._running[running[1]] = line
        elif "rejected by user" in result:
            self._refused = f"Shell: {CommandLine(line).shown}"
        return []


def _is_readable(event: Json) -> bool:
    """Return whether an event that should hold words or a command has them where they are looked for."""
    match event.text("type"):
        case "UserMessage" | "AgentMessage":
            blocks = event["content"]
            return "content" in event and all(each.texts() or each.text("type") in _ATTACHMENTS for each in blocks)
        case "user_message" | "agent_message":
            return isinstance(event["message"].value, str)
        case "CommandExecution":
            return "command" in event
    return True


def shell_line(call: Json) -> str:
    """Return a call's command. One that is given as a list of words is joined, without the `bash -lc` around it."""
    match call["command"].value:
        case [str(shell), "-lc" | "-c", _] if shell.endswith("sh"):
            return "".join(call["command"].texts()[2:])
        case list():
            return shlex.join(call["command"].texts())
    return call.text("cmd", "command")


def command_result(result: str) -> tuple[str, int | None]:
    """Return a command's output and exit status from what the model was told. It has no status unless it ended."""
    if wrapped := Json.parse(result):
        return wrapped.text("output"), wrapped["metadata"].number("exit_code")
    head, _, output = result.partition("\nOutput:\n")
    exited = _EXIT_CODE.search(head)
    return output, int(exited[1]) if exited else None


def prompt_turns(text: str) -> list[Turn]:
    """Tell the user's words in a prompt from what Codex and its editors put around them."""
    text = text.strip()
    if plan := _APPROVED_PLAN.match(text):
        return [Turn(Role.ASSISTANT, text[plan.end() :].strip(), TurnKind.PLAN, "approved")]
    if answered := _ANSWERS.fullmatch(text):
        answers = Json.parse(answered[1])
        return [Turn(Role.USER, each.text("answer"), TurnKind.ANSWER, each.text("question")) for each in answers]
    typed, reports = split_prompt("" if text.startswith(_OWN_PROMPTS) else text)
    return [Turn(Role.USER, typed), *reports] if typed else reports


def _answers(questions: Json, answers: Json) -> Iterator[Turn]:
    """Yield, for each question of a `request_user_input` call, the options chosen and any note."""
    for asked in questions:
        given = re.sub(r"(?m)^user_note: ", "", answers[asked.text("id")].text("answers"))
        yield Turn(Role.USER, given, TurnKind.ANSWER, asked.text("question"))

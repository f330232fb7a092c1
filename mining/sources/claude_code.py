"""Claude Code as a Source: where it keeps its sessions, and how one is read.

A transcript is read by an allow-list. Anything unexpected is counted and skipped.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import takewhile
from pathlib import Path

from django.conf import settings

from memories.system import git
from memories.system.files import encodable
from mining import control, profiles
from mining.models import CLAUDE_CODE, Role, TurnKind
from mining.sources.background import ended_commands
from mining.sources.claude_records import Attachment, ClaudeBlock, ClaudeRecord, prompt_speeches, texts_of
from mining.sources.failed_commands import CommandLine
from mining.sources.reader import Reader
from mining.sources.records import digest, parse_line, parse_time
from mining.sources.source import Transcript, is_within
from mining.sources.turns import Speech, Turn

_BOOKKEEPING = {  # types that may hold text, and yet no dialogue
    *("system", "summary", "progress", "last-prompt", "call-started", "declined-call"),
    *("api-request", "api-request-blob", "api-request-shape", "api-request-route"),
}
_TAIL_BYTES = 50_000
_OBSERVED = "<observed_from_primary_session>"  # how claude-mem hands a session to its observer
_SHELLS = ("Bash", "PowerShell")
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_SUBAGENTS = ("Agent", "Task")
_PLAN_TOOL = "ExitPlanMode"
_NEVER_RAN = re.compile(
    r"The user |The tool use |Permission (?:to|for) |Claude requested |This command requires "
    r"|<tool_use_error>(?:Sibling tool call|Cancelled)"
    r"|(?:Exit code \d+\s+)?\[Request interrupted|PreToolUse:|Hook "
)
_GUARD = "<memem>"  # opens the note with which memem stops a call
_EXIT_CODE = re.compile(r"\AExit code \d+\s*")
TOOL_ERROR_TAG = re.compile(r"</?tool_use_error>")
_OUTPUT_LOST = "(it failed in the background, and its output is gone)"
_QUEUED_COMMAND = re.compile(r"!|/[\w:-]+(?:\s|$)")  # it waits for the turn to end, and then gets a record of its own


class ClaudeCode:
    agent = CLAUDE_CODE
    name = "Claude Code"
    speaker = "Claude"

    def transcripts(self) -> Iterator[Transcript]:
        for profile in profiles.known():
            yield from self._walk(str(profile / "projects"), str(profile), depth=1)
        # Each of these may be a project's folder, a `projects` folder, or the one above that.
        for folder in settings.MEMEM.extra_session_dirs:
            yield from self._walk(str(folder / "projects" if (folder / "projects").is_dir() else folder), "", depth=2)

    def recognise(self, path: Path) -> Transcript | None:
        if path.suffix.lower() != ".jsonl":
            return None
        profile = next((str(each) for each in profiles.known() if is_within(path, each / "projects")), "")
        return Transcript(path.name.removesuffix(".jsonl"), str(path.absolute()), path.stat(), self.agent, profile)

    def watches(self, path: Path) -> bool:
        return any(is_within(path, folder) for folder in folders())

    def watched_since(self) -> float:
        return control.installed_at()

    def reader(self, path: Path, position: int = 0) -> Reader:
        return ClaudeReader(path, position)

    def _walk(self, folder: str, profile: str, depth: int) -> Iterator[Transcript]:
        with suppress(OSError), os.scandir(folder) as items:
            for item in items:
                with suppress(OSError):  # deleted while we were looking
                    if item.name.endswith(".jsonl") and not item.name.startswith((".", "agent-")):
                        id = encodable(item.name).removesuffix(".jsonl")
                        yield Transcript(id, encodable(item.path), item.stat(), self.agent, profile)
                    elif depth and item.is_dir() and item.name != "subagents":
                        yield from self._walk(item.path, profile, depth - 1)


def folders() -> list[Path]:
    """Return the folders in which transcripts are looked for."""
    return [*(profile / "projects" for profile in profiles.known()), *settings.MEMEM.extra_session_dirs]


def is_scheduled(prompt: str, transcript: Path) -> bool:
    """Return whether a schedule has just sent this prompt. Only the transcript tells, and not the hook's payload."""
    try:
        with transcript.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = file.read(_TAIL_BYTES)
    except (OSError, ValueError):
        return False
    lines = takewhile(lambda line: b'"assistant"' not in line, reversed(tail.splitlines()))
    fired = [parse_line(line, 0).first for line in lines if b'"scheduled_task_fire"' in line]
    return any(ClaudeRecord.model_validate(fields).scheduled_prompt.strip() == prompt.strip() for fields in fired)


class ClaudeReader(Reader):
    def __init__(self, path: Path, position: int = 0) -> None:
        super().__init__(path, position)
        self._tools, self._queue, self._rewinds = ToolCalls(self), PromptQueue(self), Rewinds(self)
        self._opened_at: datetime | None = None
        self._is_named = False
        self._branch = self._folder = ""

    def read(self, fields: Mapping[str, object]) -> Iterator[Turn]:
        record = ClaudeRecord.model_validate(fields)
        self.cwd = self.cwd or record.cwd
        self._opened_at = self._opened_at or parse_time(record.timestamp)
        if record.is_sidechain:
            return
        if record.type == "user":
            self._queue.recorded(texts_of(record.message.content))
        elif record.type == "system" and record.scheduled_prompt:
            self._queue.recorded([record.scheduled_prompt])
        speeches = [speech for speech in self._speeches(record) if speech.text.strip()]
        is_prompt = record.type == "user" and record.origin.is_human and not record.message.blocks("tool_result")
        exchange = self._rewinds.place(record, is_prompt=is_prompt and bool(speeches))
        if record.type == "assistant" and not record.is_injected:
            yield from self._queued(self._queue.take_sent(), exchange)
        if speeches:
            said_at = parse_time(record.timestamp)
            self._notice_fork(record, said_at)
            self._folder = record.cwd
            self._branch = "" if record.git_branch in git.NO_BRANCH else record.git_branch
            yield from self._placed(speeches, record.uuid, said_at, exchange)

    def held_back(self) -> Iterator[Turn]:
        return self._queued(self._queue.take_all(), self._rewinds.latest)

    def _speeches(self, record: ClaudeRecord) -> list[Speech]:
        """Return what was said in a record, and keep what else it tells of the session."""
        if record.is_injected or record.type in _BOOKKEEPING:
            return []
        match record.type:
            case "user" | "assistant" if not record.message.has("content"):
                self.skip("broken")
            case "user":
                return self._from_user(record)
            case "assistant":
                return self._from_claude(record)
            case "attachment":
                return self._attached(record.attachment)
            case "queue-operation":
                self._queue.follow(record)
            case "custom-title":
                self.title, self._is_named = record.custom_title, True
            case "ai-title":
                self.title = self.title if self._is_named else record.ai_title
            case "pr-link":
                self.pull_request = record.pr_url
            case _:
                self.skip_unknown(record.type)
        return []

    def _from_claude(self, record: ClaudeRecord) -> list[Speech]:
        if record.message.model == "<synthetic>":
            return []
        speeches = [Speech(Role.ASSISTANT, "\n".join(texts_of(record.message.content)))]
        for call in record.message.blocks("tool_use"):
            speeches += self._tools.called(call)
        return speeches

    def _from_user(self, record: ClaudeRecord) -> list[Speech]:
        speeches = []
        if texts := texts_of(record.message.content):
            speeches += self._tools.notified(texts)
            speeches += prompt_speeches(texts, marked_as_program=record.is_marked_as_program)
            if (record.entrypoint or record.prompt_source).startswith("sdk"):
                self.automated = True
                self.is_observer |= _OBSERVED in "\n".join(texts)
            else:
                self.attended |= not record.is_marked_as_program
        for result in record.message.blocks("tool_result"):
            speeches += self._tools.answered(result, record)
        return speeches

    def _attached(self, attachment: Attachment) -> list[Speech]:
        if attachment.type == "hook_additional_context":
            self.was_told(text for text in attachment.content if "memem" in text)
        if attachment.type != "queued_command":
            return []
        self._queue.recorded(attachment.prompt)
        by_human = attachment.command_mode == "prompt" and attachment.origin.is_human and not attachment.is_meta
        return self._tools.notified(attachment.prompt) + prompt_speeches(
            attachment.prompt, marked_as_program=not by_human
        )

    def _notice_fork(self, record: ClaudeRecord, said_at: datetime | None) -> None:
        """Recognise a fork by a copied turn, which names the session that it was said in or is older than the file."""
        named = {record.session_id, record.copied_session_id, record.forked_from.session_id}
        self.forked_from |= named - {"", self.path.stem}
        is_older = said_at and self._opened_at and said_at < self._opened_at - timedelta(seconds=1)
        if is_older or self.forked_from:
            self.is_fork = True

    def _queued(self, prompts: list["QueuedPrompt"], exchange: "PromptThread") -> Iterator[Turn]:
        for prompt in prompts:
            if not _QUEUED_COMMAND.match(prompt.text):
                speeches = prompt_speeches([prompt.text], only_queued=True)
                yield from self._placed(speeches, prompt.uuid, prompt.said_at, exchange)

    def _placed(
        self, said: list[Speech], uuid: str, said_at: datetime | None, exchange: "PromptThread"
    ) -> Iterator[Turn]:
        for turn in self.turns(said, uuid=uuid, said_at=said_at, branch=self._branch, cwd=self._folder):
            exchange.uuids.append(turn.uuid)
            exchange.was_answered |= turn.role != Role.USER
            yield turn


class ToolCalls:
    """Pairs each result with its call, by id, since parallel calls end in any order.

    Kept are the user's words in a call's dialog, a plan, a subagent's report, and a failure and its cure.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._waiting: dict[str, ClaudeBlock] = {}
        self._in_background: dict[str, str] = {}  # shell lines, by their task's id

    def called(self, call: ClaudeBlock) -> list[Speech]:
        self._waiting[call.id] = call
        if call.name == _PLAN_TOOL:
            return [Speech(Role.ASSISTANT, call.input.plan, TurnKind.PLAN, "proposed")]
        if call.input.path and "memem__" not in call.name:
            self._reader.touched(call.input.path, edited=call.name in _EDITORS)
        return []

    def answered(self, result: ClaudeBlock, record: ClaudeRecord) -> list[Speech]:
        call = self._waiting.pop(result.tool_use_id, ClaudeBlock())
        outcome = record.tool_use_result
        if result.is_error and _GUARD in result.output[:200]:
            self._reader.was_told([result.output])
            return []
        if reason := record.reason_for_refusing(result):
            return [Speech(Role.USER, reason, TurnKind.REFUSAL, _describe(call))]
        if result.is_error and (record.was_denied or not call.name or _NEVER_RAN.match(result.output)):
            return []
        if call.name in _SHELLS and not (result.is_error and TOOL_ERROR_TAG.match(result.output)):
            return self._command_ended(call.input.subject, result, record)
        if result.is_error:
            return self._reader.tool_failed(call.name, _subject(call), TOOL_ERROR_TAG.sub("", result.output))
        if call.name in _SUBAGENTS:
            return [Speech(Role.ASSISTANT, outcome.report(result.output), TurnKind.REPORT, call.input.subject)]
        if call.name == _PLAN_TOOL and outcome.plan != call.input.plan:  # the user changed it
            return [Speech(Role.ASSISTANT, outcome.plan, TurnKind.PLAN, "approved")]
        if "memem__" in call.name:
            self._reader.was_told(result.content)
        return outcome.answers_given() if call.name in ("AskUserQuestion", "") else []

    def notified(self, texts: Iterable[str]) -> list[Speech]:
        """Follow the background commands whose end a prompt tells of."""
        speeches = []
        for ended in ended_commands("\n".join(texts)):
            if command := self._in_background.pop(ended.task_id, ""):
                output = ended.output()
                if output is not None or ended.failed:
                    speeches += self._reader.ran(
                        command, _OUTPUT_LOST if output is None else output, failed=ended.failed
                    )
        return speeches

    def _command_ended(self, command: str, result: ClaudeBlock, record: ClaudeRecord) -> list[Speech]:
        if task_id := record.tool_use_result.background_task_id:
            self._in_background[task_id] = command
        if task_id or record.tool_use_result.interrupted:
            return []
        return self._reader.ran(command, _EXIT_CODE.sub("", result.output), failed=result.is_error)


def _describe(call: ClaudeBlock) -> str:
    """Name a call that the user refused."""
    if call.name == _PLAN_TOOL:
        return "the plan"
    return ": ".join(filter(None, [call.name, _subject(call)])) or "a tool call"


def _subject(call: ClaudeBlock) -> str:
    return CommandLine(call.input.subject).shown if call.name in _SHELLS else call.input.subject


@dataclass(eq=False)
class QueuedPrompt:
    uuid: str
    text: str
    said_at: datetime | None


class PromptQueue:
    """Holds each message typed while Claude works until a proper record of it turns up, or plainly will not.

    In older files, the queue's own records are the only trace of such a message.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._waiting: list[QueuedPrompt] = []
        self._sent: list[QueuedPrompt] = []  # into the running turn

    def follow(self, record: ClaudeRecord) -> None:
        text = "\n".join(record.content).strip()
        if record.operation == "enqueue":
            uuid = f"{self._reader.path.stem}@{str(record.timestamp)[:40]}:{digest(text)}"
            self._waiting.append(QueuedPrompt(uuid, text, parse_time(record.timestamp)))
        elif record.operation == "popAll":  # the user took them back into the input box
            while self._waiting:
                self._drop(self._waiting[0], self._waiting)
        elif record.operation == "remove":  # `dequeue` starts a new turn instead, which has a record
            for prompt in self._waiting:
                if text in ("", prompt.text):
                    self._waiting.remove(prompt)
                    self._sent.append(prompt)
                    break

    def recorded(self, texts: Iterable[str]) -> None:
        """Drop the messages that have got a record of their own, which may join several."""
        recorded = "\n".join(texts).strip()
        for held in (self._sent, self._waiting):
            for prompt in held.copy():
                if f"\n{prompt.text}\n" in f"\n{recorded}\n":
                    self._drop(prompt, held)

    def take_sent(self) -> list[QueuedPrompt]:
        sent, self._sent = self._sent, []
        return sent

    def take_all(self) -> list[QueuedPrompt]:
        waiting, self._waiting = self._waiting, []
        return self.take_sent() + waiting

    def _drop(self, prompt: QueuedPrompt, held: list[QueuedPrompt]) -> None:
        held.remove(prompt)
        self._reader.abandoned.add(prompt.uuid)  # a read that ended meanwhile has stored it


@dataclass(eq=False)
class PromptThread:
    """A prompt, and all that follows from it up to the next."""

    parent: "PromptThread | None" = None
    uuids: list[str] = field(default_factory=list)
    was_answered: bool = False

    def and_earlier(self) -> Iterator["PromptThread"]:
        exchange: PromptThread | None = self
        while exchange:
            yield exchange
            exchange = exchange.parent


class Rewinds:
    """Finds the turns that /rewind abandoned. It leaves no record: the next prompt's parent is an earlier turn.

    Only whole exchanges are compared, because parallel tool calls branch the chain within one.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._start = self.latest = PromptThread()
        self._exchanges: dict[str, PromptThread] = {}

    def place(self, record: ClaudeRecord, *, is_prompt: bool) -> PromptThread:
        """Return the exchange that a record belongs to."""
        parent = record.parent_uuid
        # A compaction starts a chain with no parent, and the conversation goes on from where it was.
        exchange = self._exchanges.get(parent, self.latest)
        if is_prompt:
            if not parent and record.turn_position.prompt_index == 1:
                exchange = self._start
            if exchange is not self.latest or (parent and parent not in self._exchanges):
                self._reader.needs_whole_file = True
                self._go_back_to(exchange)
            exchange = self.latest = PromptThread(exchange)
        if record.uuid:
            self._exchanges[record.uuid] = exchange
        return exchange

    def _go_back_to(self, target: PromptThread) -> None:
        left: list[str] = []
        was_answered = False
        for exchange in self.latest.and_earlier():
            if exchange is target:
                # A prompt that was cancelled before any answer is still something that the user said.
                if was_answered:
                    self._reader.abandoned.update(left)
                return
            left += exchange.uuids
            was_answered |= exchange.was_answered
        # A branch goes on after another began: one session is open in two terminals, and both hold.
        for exchange in target.and_earlier():
            self._reader.abandoned.difference_update(exchange.uuids)

"""Claude Code as a Source: where it keeps its sessions, and how one is read.

It files much under `user` that the user never typed: tool results, notifications, an editor's selection.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path

from django.conf import settings

from memories.system import git
from memories.system.files import encodable
from mining import control, profiles
from mining.models import CLAUDE_CODE, Role, TurnKind
from mining.sources.failed_commands import CommandLine
from mining.sources.reader import PromptExchange, Reader
from mining.sources.records import Json, digest, tail_of
from mining.sources.source import Folder, Source
from mining.sources.turns import JSON_OBJECT, Turn, slash_command, split_prompt

_BOOKKEEPING = {  # types that may hold text, and yet no dialogue
    *("system", "summary", "progress", "last-prompt", "call-started", "declined-call"),
    *("api-request", "api-request-blob", "api-request-shape", "api-request-route"),
}
_WRITTEN_BY_CLAUDE_CODE = ("isMeta", "isCompactSummary", "isApiErrorMessage")
_TAIL_BYTES = 50_000
_OBSERVED = "<observed_from_primary_session>"  # how claude-mem hands a session to its observer
_SHELLS = ("Bash", "PowerShell")
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_PLAN_TOOL = "ExitPlanMode"
_PLAN = "Implement the following plan:"
_AFTER_PLAN = "\n\nIf you need specific details from before"
_PLAN_FEEDBACK = "\n\nUser feedback on this plan:"
_REASON = re.compile(
    r"(?is)(?:The user|The tool use|Permission)[^\n]{0,400}?the user said:"
    r"\s*(.*?)\s*(?:\n\nNote: |<system-reminder>|\Z)"
)
_NEVER_RAN = re.compile(
    r"The user |The tool use |Permission (?:to|for) |Claude requested |This command requires "
    r"|<tool_use_error>(?:Sibling tool call|Cancelled)"
    r"|(?:Exit code \d+\s+)?\[Request interrupted|PreToolUse:|Hook "
)
_GUARD = "<memem>"  # opens the note with which memem stops a call
_EXIT_CODE = re.compile(r"\AExit code \d+\s*")
TOOL_ERROR_TAG = re.compile(r"</?tool_use_error>")
_AFTER_REPORT = re.compile(r"(?m)^(?:agentId: |<usage>)|\AAsync agent launched")
_BACKGROUND_END = re.compile(
    r"<task-id>(?P<id>\w+)</task-id>\s*(?:<tool-use-id>[^<]*</tool-use-id>\s*)?"
    r"<output-file>(?P<file>[^<\0]*[/\\]tasks[/\\](?P=id)\.output)</output-file>\s*"
    r"<status>(?P<status>completed|failed)</status>\s*<summary>Background command "
)
_OUTPUT_LOST = "(it failed in the background, and its output is gone)"
_QUEUED_COMMAND = re.compile(r"!|/[\w:-]+(?:\s|$)")  # it waits for the turn to end, and then gets a record of its own


class ClaudeCode(Source):
    agent = CLAUDE_CODE
    name = "Claude Code"
    speaker = "Claude"

    def folders(self) -> Iterator[Folder]:
        for profile in profiles.known():
            yield Folder(profile / "projects", "*/*.jsonl", str(profile))
        # Each of these may be a project's folder, a `projects` folder, or the one above that.
        for folder, pattern in product(settings.MEMEM.extra_session_dirs, ("*.jsonl", "*/*.jsonl", "*/*/*.jsonl")):
            yield Folder(folder / "projects" if (folder / "projects").is_dir() else folder, pattern)

    def watched_since(self) -> float:
        return control.installed_at()

    def wrote(self, path: Path) -> bool:
        return path.suffix.lower() == ".jsonl"

    def session_id(self, path: Path) -> str:
        return "" if path.name.startswith((".", "agent-")) else encodable(path.stem)

    def rank(self, path: Path) -> tuple[int]:
        return (path.stat().st_size,)  # the same session in two folders is a copy, and the longer one is the later

    def reader(self, path: Path, position: int = 0) -> Reader:
        return ClaudeReader(path, position)


class ClaudeReader(Reader):
    def __init__(self, path: Path, position: int = 0) -> None:
        super().__init__(path, position)
        self._opened_at: datetime | None = None
        self._custom_title = ""
        self._calls: dict[str, Json] = {}  # by id, since parallel calls end in any order
        self._in_background: dict[str, str] = {}  # shell lines, by their task's id
        self._exchanges: dict[str, PromptExchange] = {}  # by the uuid of each record in them
        self._start = self._latest = self._exchange
        self._is_answered = True
        # In older files, the queue's own records are the only trace of a message typed while Claude works.
        self._queued: list[Turn] = []
        self._sent: list[Turn] = []  # those that may have gone into the running turn

    def __iter__(self) -> Iterator[Turn]:
        yield from super().__iter__()
        yield from self._take_from_queue(self._queued.copy())

    def read(self, record: Json) -> Iterator[Turn]:
        kind = record.text("type")
        self.cwd = self.cwd or record.text("cwd")
        self._opened_at = self._opened_at or record["timestamp"].time
        if record["isSidechain"]:
            return
        if kind == "assistant" and self._sent:
            yield from self._take_from_queue(self._sent)
        # A compaction starts a chain with no parent, and the conversation goes on from where it was.
        self._exchange = self._exchanges.get(record.text("parentUuid"), self._latest)
        said = self._said_in(record, kind)
        if uuid := record.text("uuid"):
            self._exchanges[uuid] = self._exchange
        if any(turn.text for turn in said):
            said_at = record["timestamp"].time
            self._notice_fork(record, said_at)
            self._folder, branch = record.text("cwd"), record.text("gitBranch")
            self._branch = "" if branch in git.NO_BRANCH else branch
            yield from self.placed(said, uuid, said_at)

    def _said_in(self, record: Json, kind: str) -> list[Turn]:
        """Return what was said in a record, and keep what else it tells of the session."""
        message, attachment = record["message"], record["attachment"]
        if self._queued and kind in ("user", "system", "attachment"):
            self._unqueue(message.text("content") + record.text("prompt") + attachment.text("prompt"))
        if kind in _BOOKKEEPING or any(record[mark] for mark in _WRITTEN_BY_CLAUDE_CODE):
            return []
        if kind in ("user", "assistant") and not _is_readable(message):
            self.skip_unreadable(kind)
        match kind:
            case "user":
                return self._from_user(record)
            case "assistant":
                return self._from_claude(message)
            case "attachment":
                return self._attached(attachment)
            case "queue-operation":
                self._follow_queue(record)
            case "custom-title" | "ai-title":
                self._custom_title = record.text("customTitle") or self._custom_title
                self.title = self._custom_title or record.text("aiTitle")
            case "pr-link":
                self.pull_request = record.text("prUrl")
            case _:
                self.skip_unknown(record, kind)
        return []

    def _from_claude(self, message: Json) -> list[Turn]:
        if message.text("model") == "<synthetic>":
            return []
        self._is_answered = True
        said = [Turn(Role.ASSISTANT, message.text("content"))]
        for call in message["content"]:
            self._calls[call.text("id")] = call
            tool, path = call.text("name"), call["input"].text("file_path", "notebook_path")
            if tool == _PLAN_TOOL:
                said.append(Turn(Role.ASSISTANT, call["input"].text("plan"), TurnKind.PLAN, "proposed"))
            elif path:
                self.touched(path, edited=tool in _EDITORS)
        return said

    def _from_user(self, record: Json) -> list[Turn]:
        content, by_program = record["message"]["content"], _is_by_program(record)
        texts = content.texts()
        said = self._from_prompt(texts, by_program=by_program) if texts else []
        results = [block for block in content if "tool_use_id" in block]
        is_scripted = record.text("entrypoint", "promptSource").startswith("sdk")
        if is_scripted:
            self.automated = True
            self.is_observer |= _OBSERVED in "\n".join(texts)
        if said and not (results or by_program):
            self.attended |= not is_scripted
            self._begin_exchange(record)
        for result in results:
            said += self._call_ended(result, record)
        return said

    def _attached(self, attachment: Json) -> list[Turn]:
        if attachment.text("type") == "hook_additional_context":
            self.was_told(*(text for text in attachment["content"].texts() if "memem" in text))
        if attachment.text("type") != "queued_command":
            return []
        by_program = attachment.text("commandMode") != "prompt" or _is_by_program(attachment)
        return self._from_prompt(attachment["prompt"].texts(), by_program=by_program)

    def _from_prompt(self, texts: list[str], *, by_program: bool) -> list[Turn]:
        said = []
        for task, output, failed in ended_commands("\n".join(texts)):
            if task in self._in_background and (output or failed):
                said += self.ran(self._in_background.pop(task), output or _OUTPUT_LOST, failed=failed)
        return said + [turn for turn in prompt_turns(texts) if not (by_program and turn.role == Role.USER)]

    def _begin_exchange(self, prompt: Json) -> None:
        """Notice a /rewind, which leaves no record: the next prompt's parent is in an earlier exchange."""
        parent, follows = prompt.text("parentUuid"), self._exchange
        if parent:
            self.needs_whole_file |= parent not in self._exchanges
        elif prompt["turnPosition"].number("promptIndex") == 1:
            follows = self._start
        # A prompt that was cancelled before any answer is still something that the user said.
        was_cancelled = follows is self._latest.earlier and not self._is_answered
        if follows is not self._latest and not was_cancelled:
            self._exchange = self._latest
            self.go_back_to(follows)
        self._exchange = self._latest = PromptExchange(follows)
        self._is_answered = False

    def _call_ended(self, result: Json, record: Json) -> list[Turn]:
        """Return the user's words in a call's dialog, a plan, a subagent's report, or a failure or its cure."""
        call = self._calls.pop(result.text("tool_use_id"), Json())
        tool, output, outcome = call.text("name"), result.text("content"), record["toolUseResult"]
        subject = call["input"].text("command", "file_path", "notebook_path", "url", "pattern", "query", "description")
        if reason := _reason_for_refusing(result, record):
            return [Turn(Role.USER, reason, TurnKind.REFUSAL, _refused_call(tool, subject))]
        if result["is_error"]:
            return self._call_failed(tool, subject, output, was_denied=_was_denied(record))
        if task := outcome.text("backgroundTaskId"):
            self._in_background[task] = subject
        elif tool in _SHELLS and not outcome["interrupted"]:
            return self.ran(subject, output, failed=False)
        elif tool in ("Agent", "Task") and outcome.text("status") in ("", "completed"):  # or it reports later
            report = _AFTER_REPORT.split(outcome.text("content") or output)[0]
            return [Turn(Role.ASSISTANT, report.strip(), TurnKind.REPORT, subject)]
        elif tool == _PLAN_TOOL and outcome.text("plan") != call["input"].text("plan"):  # the user changed it
            return [Turn(Role.ASSISTANT, outcome.text("plan"), TurnKind.PLAN, "approved")]
        elif "memem__" in tool:
            self.was_told(output)
        elif tool in ("AskUserQuestion", ""):
            return list(_answers(outcome))
        return []

    def _call_failed(self, tool: str, subject: str, error: str, *, was_denied: bool) -> list[Turn]:
        if _GUARD in error[:200]:
            self.was_told(error)
            return []
        if not tool or was_denied or _NEVER_RAN.match(error):
            return []
        if tool in _SHELLS and not TOOL_ERROR_TAG.match(error):
            return self.ran(subject, _EXIT_CODE.sub("", error), failed=True)
        return self._commands.tool_failed(tool, subject, TOOL_ERROR_TAG.sub("", error))

    def _notice_fork(self, record: Json, said_at: datetime | None) -> None:
        """Recognise a fork by a copied turn, which names the session that it was said in or is older than the file."""
        named = {record.text("sessionId"), record.text("session_id"), record["forkedFrom"].text("sessionId")}
        self.forked_from |= named - {"", self.path.stem}
        if self.forked_from or (said_at and self._opened_at and said_at < self._opened_at - timedelta(seconds=1)):
            self.is_fork = True

    def _follow_queue(self, record: Json) -> None:
        operation, text = record.text("operation"), record.text("content").strip()
        if operation == "enqueue" and not (_QUEUED_COMMAND.match(text) or JSON_OBJECT.match(text)):
            uuid = f"{self.path.stem}@{record.text('timestamp')[:40]}:{digest(text)}"
            self._queued.append(Turn(Role.USER, text, uuid=uuid, said_at=record["timestamp"].time))
        elif operation == "popAll":  # the user took them back into the input box
            self._unqueue("\n".join(each.text for each in self._queued))
        elif operation == "remove":  # into the running turn. `dequeue` starts a new one, which has a record
            self._sent = self._queued.copy()  # the record does not say which

    def _unqueue(self, recorded: str) -> None:
        """Drop the queued messages that have got a record of their own, which may join several."""
        for message in self._queued.copy():
            if f"\n{message.text}\n" in f"\n{recorded.strip()}\n":
                self._queued.remove(message)
                self.abandoned.add(message.uuid)  # a read that ended meanwhile has stored it

    def _take_from_queue(self, messages: list[Turn]) -> Iterator[Turn]:
        """Yield those of these messages that have got no record of their own."""
        self._sent = []
        for message in messages:
            if message in self._queued:
                self._queued.remove(message)
                yield from self.placed(prompt_turns([message.text]), message.uuid, message.said_at)


def _is_readable(message: Json) -> bool:
    """Return whether a message has content, with a text in each block that is not of another type."""
    blocks = message["content"]
    return "content" in message and all(each.text("type") not in ("", "text") or each.texts() for each in blocks)


def _is_by_program(record: Json) -> bool:
    """Return whether the record itself says that no person wrote its text."""
    if record["isMeta"] or record.text("promptSource") == "system":
        return True
    return (record["origin"].text("kind") or record.text("turnOrigin")) not in ("", "human", "sdk")


def _was_denied(record: Json) -> bool:
    return bool(record["toolDenialKind"]) or record["permissionDecision"].text("decision") == "reject"


def _reason_for_refusing(result: Json, record: Json) -> str:
    """Return what the user typed on refusing a call, if they did."""
    if record.text("toolDenialKind") not in ("", "user-rejected"):
        return ""
    # Older files have the reason only in the result's text. If the tool is known to have run, that text is its own.
    has_run = "permissionDecision" in record and not _was_denied(record)
    if result["is_error"] and not has_run and (found := _REASON.match(result.text("content"))):
        return record.text("userFeedback") or found[1]
    return record.text("userFeedback")


def _refused_call(tool: str, subject: str) -> str:
    if tool == _PLAN_TOOL:
        return "the plan"
    shown = CommandLine(subject).shown if tool in _SHELLS else subject
    return f"{tool}: {shown}".removesuffix(": ") or "a tool call"


def _answers(outcome: Json) -> Iterator[Turn]:
    for question, chosen in outcome["answers"].items():
        remark = outcome["annotations"][question].text("notes")
        yield Turn(Role.USER, f"{', '.join(chosen.texts())}\n{remark}".strip(), TurnKind.ANSWER, question)


def prompt_turns(texts: list[str]) -> list[Turn]:
    """Sort the texts of a prompt into the user's words, slash commands, an approved plan and other agents' reports."""
    typed, others = [], []
    for text in map(str.strip, texts):
        if text.startswith("<task-notification") and "</task-notification>" in text:
            others.append(Turn(Role.ASSISTANT, _inside("result", text), TurnKind.REPORT, _inside("summary", text)))
        elif text.startswith("<command-") and (name := _inside("command-name", text)):
            arguments = _inside("command-args", text)
            if arguments or text.startswith("<command-message>"):  # `/exit` and the like start with their name
                others.append(slash_command(name, arguments))
        else:
            words, reports = split_prompt(text)
            others += reports
            if words:
                typed.append(words)
    plan, words = "", "\n".join(typed)
    if words.startswith(_PLAN):  # it comes back as a new session's first prompt
        plan, _, words = words.removeprefix(_PLAN).partition(_PLAN_FEEDBACK)
    approved = Turn(Role.ASSISTANT, plan.partition(_AFTER_PLAN)[0].strip(), TurnKind.PLAN, "approved")
    return [turn for turn in (approved, Turn(Role.USER, words.strip()), *others) if turn.text]


def _inside(tag: str, text: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()


def ended_commands(prompt: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each background command that a notification tells of: its task's id, its last output, and if it failed."""
    if prompt.lstrip().startswith("<task-notification>"):
        for found in _BACKGROUND_END.finditer(prompt):
            output = tail_of(Path(found["file"]), _TAIL_BYTES).decode(errors="replace")
            yield found["id"], output, found["status"] == "failed"


def is_scheduled(prompt: str, transcript: Path) -> bool:
    """Return whether a schedule has just sent this prompt. Only the transcript tells, and not the hook's payload."""
    since_reply = tail_of(transcript, _TAIL_BYTES).decode(errors="replace").rpartition('"assistant"')[2]
    for record in map(Json.parse, since_reply.split("\n")):
        if record.text("subtype") == "scheduled_task_fire" and record.text("prompt").strip() == prompt.strip():
            return True
    return False

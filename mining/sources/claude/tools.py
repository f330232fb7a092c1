"""What is kept of a tool call: the user's words in its dialog, a plan, a subagent's report, a failure and its cure."""

import re
from dataclasses import dataclass

from mining.models import Role, TurnKind
from mining.sources.command_lines import Line
from mining.sources.reader import Reader
from mining.sources.records import Record, object_at, string_at, texts_in
from mining.sources.turns import Speech

_SHELLS = ("Bash", "PowerShell")
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_SUBAGENTS = ("Agent", "Task")
_SUBJECTS = ("command", "file_path", "notebook_path", "url", "pattern", "query", "description")
_REASON = re.compile(r"(?is)(?:The user|The tool use|Permission)[^\n]{0,400}?the user said:\s*(.*?)(?:\n\nNote: |\Z)")
_NEVER_RAN = re.compile(
    r"The user |The tool use |Permission (?:to|for) |Claude requested |This command requires |<tool_use_error>"
    r"|(?:Exit code \d+\s+)?\[Request interrupted|PreToolUse:|Hook "
)
_GUARD = "<memem>"  # opens the note with which memem stops a call
_EXIT_CODE = re.compile(r"\AExit code \d+\n")


@dataclass(frozen=True)
class _Call:
    tool: str = ""
    subject: str = ""  # the command, file or plan, and never what is written into a file

    def __str__(self) -> str:
        if self.tool == "ExitPlanMode":
            return "the plan"
        subject = Line(self.subject).shown if self.tool in _SHELLS else self.subject
        return ": ".join(filter(None, [self.tool, subject])) or "a tool call"


class ToolCalls:
    """Pairs each result with its call, by id, since parallel calls end in any order."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._waiting: dict[str, _Call] = {}

    def called(self, block: Record) -> list[Speech]:
        tool, arguments = string_at(block, "name"), object_at(block, "input")
        if tool == "ExitPlanMode":
            plan = string_at(arguments, "plan")
            self._waiting[string_at(block, "id")] = _Call(tool, plan)
            return [Speech(Role.ASSISTANT, plan, TurnKind.PLAN, "proposed")]
        subject = next(filter(None, (string_at(arguments, key) for key in _SUBJECTS)), "")
        self._waiting[string_at(block, "id")] = _Call(tool, subject)
        path = string_at(arguments, "file_path") or string_at(arguments, "notebook_path")
        if path and "memem__" not in tool:
            self._reader.touched(path, edited=tool in _EDITORS)
        return []

    def answered(self, block: Record, record: Record) -> list[Speech]:
        call = self._waiting.pop(string_at(block, "tool_use_id"), _Call())
        result = object_at(record, "toolUseResult")
        if block.get("is_error") and _GUARD in _text(block)[:200]:
            self._reader.was_told([_text(block)])
            return []
        if reason := _reason_for_refusing(block, record):
            return [Speech(Role.USER, reason, TurnKind.REFUSAL, str(call))]
        if call.tool in _SHELLS:
            return self._command_ended(call.subject, block, record)
        if block.get("is_error"):
            return []
        if call.tool in _SUBAGENTS:
            return [Speech(Role.ASSISTANT, _report(block, result), TurnKind.REPORT, call.subject)]
        if call.tool == "ExitPlanMode" and string_at(result, "plan") != call.subject:  # the user changed it
            return [Speech(Role.ASSISTANT, string_at(result, "plan"), TurnKind.PLAN, "approved")]
        if "memem__" in call.tool:
            self._reader.was_told(texts_in(block.get("content")))
        return _answers(result) if call.tool in ("AskUserQuestion", "") else []

    def _command_ended(self, command: str, block: Record, record: Record) -> list[Speech]:
        output, failed = _text(block), bool(block.get("is_error"))
        result = object_at(record, "toolUseResult")
        if failed and (_was_denied(record) or _NEVER_RAN.match(output)):
            return []
        if result.get("interrupted") or result.get("backgroundTaskId"):
            return []
        return self._reader.ran(command, _EXIT_CODE.sub("", output), failed=failed)


def _text(block: Record) -> str:
    return "\n".join(texts_in(block.get("content")))


def _was_denied(record: Record) -> bool:
    return bool(record.get("toolDenialKind")) or object_at(record, "permissionDecision").get("decision") == "reject"


def _reason_for_refusing(block: Record, record: Record) -> str:
    if record.get("toolDenialKind") not in (None, "user-rejected"):
        return ""
    if feedback := string_at(record, "userFeedback"):
        return feedback
    # Older files have the reason only in the result's text. Where a tool is known to have run, that text is the tool's.
    has_run = "permissionDecision" in record and not _was_denied(record)
    found = _REASON.match(_text(block)) if block.get("is_error") and not has_run else None
    return found[1].partition("<system-reminder>")[0].strip() if found else ""


def _answers(result: Record) -> list[Speech]:
    speeches = []
    for question, answer in object_at(result, "answers").items():
        remark = string_at(object_at(object_at(result, "annotations"), question), "notes")
        text = f"{', '.join(texts_in(answer))}\n{remark}".strip()
        speeches.append(Speech(Role.USER, text, TurnKind.ANSWER, question))
    return speeches


def _report(block: Record, result: Record) -> str:
    """A subagent in the background reports later, in a notification."""
    text = "\n".join(texts_in(result.get("content"))) or _text(block)
    if result.get("status", "completed") != "completed" or text.startswith("Async agent launched"):
        return ""
    return re.split(r"(?m)^(?:agentId: |<usage>)", text)[0].strip()

"""What the records of a Claude Code transcript mean."""

from collections.abc import Iterator
from pathlib import Path

from mining.models import Role
from mining.sources.reader import Reader
from mining.sources.records import Record, blocks_in, object_at, parse_time, string_at, texts_in
from mining.sources.turns import Speech, Turn

MACHINE_TEXT = (
    *("<command-", "<local-command-", "<bash-"),
    *("<task-notification", "<system-reminder", "[Request interrupted"),
)
_NOT_DIALOGUE = ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage")
_BOOKKEEPING = {
    *("system", "summary", "progress", "queue-operation", "last-prompt", "mode", "permission-mode"),
    *("api-request", "api-request-blob", "api-request-shape", "api-request-route", "cost-state", "tools-used"),
    *("call-started", "atis-latch", "file-history-snapshot", "file-history-delta", "custom-title", "agent-name"),
}


class ClaudeReader(Reader):
    def __init__(self, path: Path, position: int = 0) -> None:
        super().__init__(path, position)
        self._memem_calls: set[str] = set()

    def read(self, record: Record) -> Iterator[Turn]:
        kind = string_at(record, "type")
        self.cwd = self.cwd or string_at(record, "cwd")
        if kind in _BOOKKEEPING or any(record.get(flag) for flag in _NOT_DIALOGUE):
            return
        if kind == "ai-title":
            self.title = string_at(record, "aiTitle")
        elif kind not in ("user", "assistant", "attachment"):
            self.skipped[f"of unknown type {kind[:30]!r}" if len(self.skipped) < 8 else "of other types"] += 1
        elif kind != "attachment" and not isinstance(object_at(record, "message").get("content"), str | list):
            self.skipped["broken"] += 1
        else:
            speech = Speech(Role.ASSISTANT if kind == "assistant" else Role.USER, self._prose(kind, record))
            yield from self.turns(
                [speech],
                uuid=string_at(record, "uuid"),
                said_at=parse_time(record.get("timestamp")),
                branch=string_at(record, "gitBranch"),
                cwd=string_at(record, "cwd"),
            )

    def _prose(self, kind: str, record: Record) -> str:
        if kind == "attachment":
            return self._attached(object_at(record, "attachment"))
        message = object_at(record, "message")
        for block in blocks_in(message["content"]):
            self._notice_tool(block)
        if kind == "user":
            return _typed(message["content"]) if _is_human(record) else ""
        return "" if message.get("model") == "<synthetic>" else "\n".join(texts_in(message["content"]))

    def _attached(self, attachment: Record) -> str:
        kind = attachment.get("type")
        if kind == "hook_additional_context":
            self.was_told([text for text in texts_in(attachment.get("content")) if "memem" in text])
        # What the user types while Claude is working has no record of its own.
        if kind == "queued_command" and attachment.get("commandMode") == "prompt" and _is_human(attachment):
            return _typed(attachment.get("prompt"))
        return ""

    def _notice_tool(self, block: Record) -> None:
        if block.get("type") == "tool_use":
            if "memem__" in string_at(block, "name"):
                self._memem_calls.add(string_at(block, "id"))
            elif path := string_at(object_at(block, "input"), "file_path"):
                self.touched(path, edited=False)
        elif block.get("type") == "tool_result" and string_at(block, "tool_use_id") in self._memem_calls:
            self.was_told(texts_in(block.get("content")))


def _is_human(record: Record) -> bool:
    return object_at(record, "origin").get("kind") in (None, "human")


def _typed(content: object) -> str:
    return "\n".join(text for text in texts_in(content) if not text.lstrip().startswith(MACHINE_TEXT))

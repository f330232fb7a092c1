"""Reading a Claude Code transcript: what the human typed and Claude's prose, by an allow-list.

The format is not a public interface, so anything unexpected is counted and skipped.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mining.models import Role
from mining.sources.jsonl import MAX_LINE_BYTES, read_lines

Record = dict[str, Any]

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
_MAX_FILES = 20
_MAX_RECALLED = 200


@dataclass(frozen=True)
class Turn:
    role: str
    text: str
    uuid: str
    position: int
    said_at: datetime | None = None
    branch: str = ""
    cwd: str = ""
    files: list[str] = field(default_factory=list)


class Reader:
    """Iterate for the turns after `position`. The attributes tell what else was seen on the way."""

    def __init__(self, path: Path, position: int = 0) -> None:
        self.path, self.position = path, position
        self.cwd = self.title = ""
        self.skipped: Counter[str] = Counter()
        self.unfinished = False
        self.recalled: list[str] = []  # what memem told Claude
        self._files: dict[str, None] = {}
        self._memem_calls: set[str] = set()

    def __iter__(self) -> Iterator[Turn]:
        with self.path.open("rb") as file:
            for line in read_lines(file, self.position):
                record = _parse(line.text) if line.text else None
                if record is None and line.text != "" and not line.finished:
                    self.unfinished = True
                    return
                self.position = line.end
                if line.text is None:
                    self.skipped[f"over {MAX_LINE_BYTES // 10**6} MB"] += 1
                elif record is not None:
                    yield from self._turns(record)
                elif line.text:
                    self.skipped["broken"] += 1

    def _turns(self, record: Record) -> Iterator[Turn]:
        kind = _string(record, "type")
        self.cwd = self.cwd or _string(record, "cwd")
        if kind in _BOOKKEEPING or any(record.get(flag) for flag in _NOT_DIALOGUE):
            return
        if kind == "ai-title":
            self.title = _string(record, "aiTitle")
        elif kind not in ("user", "assistant", "attachment"):
            self.skipped[f"of unknown type {kind[:30]!r}" if len(self.skipped) < 8 else "of other types"] += 1
        elif kind != "attachment" and not isinstance(_object(record, "message").get("content"), str | list):
            self.skipped["broken"] += 1
        elif (text := self._prose(kind, record)).strip():
            files, self._files = list(self._files), {}
            yield Turn(
                role=Role.ASSISTANT if kind == "assistant" else Role.USER,
                text=text,
                uuid=_string(record, "uuid") or f"{self.path.stem}@{self.position}",
                position=self.position,
                said_at=parse_time(record.get("timestamp")),
                branch=_string(record, "gitBranch"),
                cwd=_string(record, "cwd"),
                files=files,
            )

    def _prose(self, kind: str, record: Record) -> str:
        if kind == "attachment":
            return self._attached(_object(record, "attachment"))
        message = _object(record, "message")
        for block in _blocks(message["content"]):
            self._notice_tool(block)
        if kind == "user":
            return _typed(message["content"]) if _is_human(record) else ""
        return "" if message.get("model") == "<synthetic>" else "\n".join(_texts(message["content"]))

    def _attached(self, attachment: Record) -> str:
        kind = attachment.get("type")
        if kind == "hook_additional_context":
            self._remember([text for text in _texts(attachment.get("content")) if "memem" in text])
        # What the user types while Claude is working has no record of its own.
        if kind == "queued_command" and attachment.get("commandMode") == "prompt" and _is_human(attachment):
            return _typed(attachment.get("prompt"))
        return ""

    def _notice_tool(self, block: Record) -> None:
        if block.get("type") == "tool_use":
            if "memem__" in _string(block, "name"):
                self._memem_calls.add(_string(block, "id"))
            elif (path := _string(_object(block, "input"), "file_path")) and len(self._files) < _MAX_FILES:
                self._files[path[:500]] = None
        elif block.get("type") == "tool_result" and _string(block, "tool_use_id") in self._memem_calls:
            self._remember(_texts(block.get("content")))

    def _remember(self, texts: list[str]) -> None:
        self.recalled = list(dict.fromkeys(self.recalled + [text[:50_000] for text in texts]))[-_MAX_RECALLED:]


def parse_time(value: object) -> datetime | None:
    """An ISO timestamp, or seconds since 1970."""
    try:
        found = (
            datetime.fromtimestamp(value, UTC) if isinstance(value, float | int) else datetime.fromisoformat(str(value))
        )
    except (ValueError, OverflowError, OSError):
        return None
    return found.replace(tzinfo=found.tzinfo or UTC) if 1970 < found.year < 3000 else None


def _parse(text: str) -> Record | None:
    try:
        record = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _is_human(record: Record) -> bool:
    return _object(record, "origin").get("kind") in (None, "human")


def _typed(content: object) -> str:
    return "\n".join(text for text in _texts(content) if not text.lstrip().startswith(MACHINE_TEXT))


def _texts(content: object) -> list[str]:
    return [_string(block, "text") for block in _blocks(content) if block.get("type") == "text"]


def _blocks(content: object) -> list[Record]:
    items = content if isinstance(content, list) else [content]
    blocks = [{"type": "text", "text": item} if isinstance(item, str) else item for item in items]
    return [block for block in blocks if isinstance(block, dict)]


def _string(record: Record, key: str) -> str:
    return value if isinstance(value := record.get(key), str) else ""


def _object(record: Record, key: str) -> Record:
    return value if isinstance(value := record.get(key), dict) else {}

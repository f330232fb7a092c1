"""Taking values from JSON records whose format is no public interface. A value of the wrong type counts as absent."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any

Record = dict[str, Any]

_DECODER = json.JSONDecoder(strict=False)
_LEAST_MILLISECONDS = 10**11  # in 1973; as seconds it would be in 5138


def records_in(line: str) -> tuple[list[Record], bool]:
    """A line's records, and whether they are all of it. Two writers can leave two on one line."""
    records: list[Record] = []
    start = 0
    while start < len(line):
        try:
            record, start = _DECODER.raw_decode(line, start)
        except (ValueError, RecursionError):
            return records, False
        if not isinstance(record, dict):
            return records, False
        records.append(record)
        while start < len(line) and line[start] in " \t\r\0":
            start += 1
    return records, True


def string_at(record: Record, key: str) -> str:
    value = record.get(key)
    return value if isinstance(value, str) else ""


def object_at(record: Record, key: str) -> Record:
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def blocks_in(content: object) -> list[Record]:
    """A message's content is a string, a block, or a list of either."""
    items = content if isinstance(content, list) else [content]
    blocks = [{"type": "text", "text": item} if isinstance(item, str) else item for item in items]
    return [block for block in blocks if isinstance(block, dict)]


def texts_in(content: object) -> list[str]:
    return [string_at(block, "text") for block in blocks_in(content) if block.get("type") == "text"]


def digest(text: str) -> str:
    """Part of the name of a turn that has no id of its own."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def parse_time(value: object) -> datetime | None:
    """An ISO timestamp, or the seconds or milliseconds since 1970."""
    try:
        if isinstance(value, float | int):
            found = datetime.fromtimestamp(value / 1000 if value >= _LEAST_MILLISECONDS else value, UTC)
        else:
            found = datetime.fromisoformat(str(value))
    except (ValueError, OverflowError, OSError):
        return None
    return found.replace(tzinfo=found.tzinfo or UTC) if 1970 < found.year < 3000 else None

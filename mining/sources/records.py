"""Reading the JSON that agents write: a file's lines, and records whose format is no public interface."""

import codecs
import errno
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

import pyzstd

from memories.system.files import encodable

MAX_LINE_BYTES = 8_000_000
BROKEN = "broken: not JSON in UTF-8"

_DECODER = json.JSONDecoder(strict=False)
_NOT_SPACE = re.compile(r"\S")
_LEAST_MILLISECONDS = 10**11  # in 1973; as seconds it would be in 5138


class Json:
    """A JSON value that may have any shape. Whatever is missing, or of another type, reads as empty."""

    __slots__ = ("fields", "value")

    def __init__(self, value: object = None) -> None:
        self.value = value
        self.fields: dict[str, object] = value if isinstance(value, dict) else {}

    @classmethod
    def parse(cls, text: str) -> "Json":
        """Return the value that a text holds, which is empty if the text is not JSON."""
        try:
            return cls(_DECODER.decode(text))
        except (ValueError, RecursionError):
            return cls()

    def __getitem__(self, key: str) -> "Json":
        return Json(self.fields.get(key))

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def __bool__(self) -> bool:
        return bool(self.value)

    def __iter__(self) -> Iterator["Json"]:
        """Yield a list's items. Agents often write a list of one as the item alone."""
        items = self.value if isinstance(self.value, list) else [self.value]
        return (Json(item) for item in items if item)

    def items(self) -> list[tuple[str, "Json"]]:
        return [(encodable(key), Json(value)) for key, value in self.fields.items()]

    def texts(self) -> list[str]:
        """Return the texts of a message's content, which is a string or blocks, without the model's thoughts."""
        texts = []
        for block in self:
            text = block.fields.get("text", block.value)
            if isinstance(text, str) and not block.fields.get("thought"):
                texts.append(encodable(text))
        return texts

    def text(self, *keys: str) -> str:
        """Return the text under the first of these keys that holds anything."""
        for key in keys:
            if value := self.fields.get(key):
                return encodable(value) if isinstance(value, str) else "\n".join(Json(value).texts())
        return ""

    def number(self, key: str) -> int | None:
        value = self.fields.get(key)
        return value if isinstance(value, int) else None

    @property
    def time(self) -> datetime | None:
        """Read an ISO timestamp, or the seconds or milliseconds since 1970."""
        value = self.value
        try:
            if isinstance(value, float | int):
                found = datetime.fromtimestamp(value / 1000 if value >= _LEAST_MILLISECONDS else value, UTC)
            else:
                found = datetime.fromisoformat(str(value))
        except (ValueError, OverflowError, OSError):
            return None
        return found.replace(tzinfo=found.tzinfo or UTC) if 1970 < found.year < 3000 else None


@dataclass
class JsonLine:
    end: int  # the offset after it
    is_finished: bool = True  # the last line of a file that is being written may not be
    records: list[Json] = field(default_factory=list)  # Claude Code now and then writes two on one line
    problem: str = ""  # why some of it cannot be read


@contextmanager
def open_transcript(path: Path) -> Iterator[BinaryIO]:
    """Open a transcript. Codex compresses old ones, and offsets then count the bytes as they were."""
    try:
        with pyzstd.open(path, "rb") if path.suffix == ".zst" else path.open("rb") as file:
            yield cast("BinaryIO", file)
    except (pyzstd.ZstdError, EOFError) as error:
        raise OSError(errno.EIO, f"its compression is damaged ({error})") from None


def read_lines(path: Path, start: int = 0) -> Iterator[JsonLine]:
    """Yield the lines of a JSONL file from an offset, in bounded memory."""
    with open_transcript(path) as file:
        file.seek(start)
        while data := file.readline(MAX_LINE_BYTES + 1):
            if len(data) > MAX_LINE_BYTES:
                while data and not data.endswith(b"\n"):
                    data = file.readline(MAX_LINE_BYTES)
                yield JsonLine(file.tell(), bool(data), problem=f"over {MAX_LINE_BYTES // 10**6} MB")
            else:
                yield _parse_line(data, file.tell())


def _parse_line(data: bytes, end: int) -> JsonLine:
    """Return the JSON objects that these bytes hold."""
    line = JsonLine(end, data.endswith(b"\n"))
    try:
        text, position = data.removeprefix(codecs.BOM_UTF8).decode(), 0
        while opening := _NOT_SPACE.search(text, position):
            record, position = _DECODER.raw_decode(text, opening.start())
            line.records.append(Json({**record}))  # a TypeError unless it is an object
    except (ValueError, TypeError, RecursionError):
        line.problem = BROKEN
    return line


def first_records(path: Path, count: int) -> Iterator[Json]:
    """Yield the records in a file's first lines. A file that cannot be read has none."""
    with suppress(OSError):
        for line in islice(read_lines(path), count):
            yield from line.records


def header_of(path: Path) -> Json:
    return next(first_records(path, 10), Json())


def tail_of(path: Path, size: int) -> bytes:
    """Return the end of a file, or nothing if it is gone or cannot be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - size))
                return file.read(size)
    return b""


def digest(text: str) -> str:
    """Return a short hash, to name a turn that has no id of its own."""
    return hashlib.sha256(text.encode()).hexdigest()[:8]

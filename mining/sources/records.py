"""Reading the JSON that agents write: a file's lines, and typed records for formats that are no public interface."""

import errno
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, BinaryIO, Self, TypeVar, cast

import pyzstd
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticUseDefault

MAX_LINE_BYTES = 8_000_000
BROKEN = "broken: not JSON in UTF-8"

_DECODER = json.JSONDecoder(strict=False)
_NOT_SPACE = re.compile(r"\S")
_SURROGATE = re.compile(r"\\u[dD]")
# An escaped backslash and a whole pair are matched too, so that neither is taken for a lone surrogate.
_ESCAPE = re.compile(r"(?i)\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<lone>ud[89a-f]\w\w))")
_as_object = TypeAdapter(dict[str, object]).validate_python
_LEAST_MILLISECONDS = 10**11  # in 1973; as seconds it would be in 5138

Timestamp = str | int | float | None
T = TypeVar("T")


@dataclass(frozen=True)
class JsonLine:
    end: int  # the offset after it
    is_finished: bool  # the last line of a file that is being written may not be
    records: Sequence[Mapping[str, object]] = ()  # Claude Code now and then writes two on one line
    problem: str = ""  # why some of it cannot be read

    @property
    def first(self) -> Mapping[str, object]:
        """Return the line's first record, or an empty one."""
        return self.records[0] if self.records else {}


@contextmanager
def open_transcript(path: Path) -> Iterator[BinaryIO]:
    """Open a transcript. Codex compresses old ones, and offsets then count the bytes as they were."""
    try:
        with pyzstd.open(path, "rb") if path.suffix == ".zst" else path.open("rb") as file:
            yield cast("BinaryIO", file)
    except (pyzstd.ZstdError, EOFError) as error:
        raise OSError(errno.EIO, f"its compression is damaged ({error})") from None


def read_lines(file: BinaryIO, start: int = 0) -> Iterator[JsonLine]:
    """Yield the lines of a JSONL file from an offset, in bounded memory."""
    file.seek(start)
    while data := file.readline(MAX_LINE_BYTES + 1):
        if len(data) > MAX_LINE_BYTES:
            while data and not data.endswith(b"\n"):
                data = file.readline(MAX_LINE_BYTES)
            yield JsonLine(file.tell(), bool(data), problem=f"over {MAX_LINE_BYTES // 10**6} MB")
        else:
            yield parse_line(data, file.tell())


def parse_line(data: bytes, end: int) -> JsonLine:
    """Return the JSON objects that these bytes hold."""
    records: list[Mapping[str, object]] = []
    try:
        text = _without_lone_surrogates(data.decode("utf-8-sig"))
        position = 0
        while opening := _NOT_SPACE.search(text, position):
            record, position = _DECODER.raw_decode(text, opening.start())
            records.append(_as_object(record))
    except (ValueError, RecursionError):
        return JsonLine(end, data.endswith(b"\n"), records, BROKEN)
    return JsonLine(end, data.endswith(b"\n"), records)


def load_json(text: str) -> object:
    """Parse JSON, or raise ValueError."""
    try:
        return _DECODER.decode(_without_lone_surrogates(text))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None


def _without_lone_surrogates(json_text: str) -> str:
    """Put "?" for each half of a character. JSON can carry one, but no file or database can."""
    if not _SURROGATE.search(json_text):  # most lines have none, and this is far quicker
        return json_text
    return _ESCAPE.sub(lambda escape: "?" if escape["lone"] else escape[0], json_text)


class JsonRecord(BaseModel):
    """A JSON object that validates whatever it holds: a value of the wrong type counts as absent."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_unless_an_object(cls, value: object) -> object:
        return value if isinstance(value, dict) else {}

    @field_validator("*", mode="wrap")
    @classmethod
    def _default_unless_valid(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(value)
        except ValidationError:
            raise PydanticUseDefault from None

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Return the record that a text holds, which is empty if the text is not JSON."""
        try:
            return cls.model_validate(load_json(text))
        except ValueError:
            return cls()

    def has(self, name: str) -> bool:
        """Return whether the object had this field's key, whatever its value."""
        return name in self.model_fields_set


class CamelCaseRecord(JsonRecord):
    model_config = ConfigDict(alias_generator=to_camel)


class Block(JsonRecord):
    """One part of a message's content."""

    type: str = ""
    text: str = ""
    thought: bool = False


def _as_blocks(content: object) -> list[object]:
    items = content if isinstance(content, list) else [content]
    return [{"type": "text", "text": item} if isinstance(item, str) else item for item in items if item is not None]


Blocks = Annotated[tuple[T, ...], BeforeValidator(_as_blocks)]  # written as a string, a block, or a list of either
blocks_in = TypeAdapter[tuple[Block, ...]](Blocks[Block]).validate_python


def text_of(blocks: Iterable[Block]) -> str:
    """Join the text of blocks of any type, without the model's thoughts."""
    return "\n".join(block.text for block in blocks if block.text and not block.thought)


def digest(text: str) -> str:
    """Return a short hash, to name a turn that has no id of its own."""
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def parse_time(value: Timestamp) -> datetime | None:
    """Read an ISO timestamp, or the seconds or milliseconds since 1970."""
    try:
        if isinstance(value, float | int):
            found = datetime.fromtimestamp(value / 1000 if value >= _LEAST_MILLISECONDS else value, UTC)
        else:
            found = datetime.fromisoformat(str(value))
    except (ValueError, OverflowError, OSError):
        return None
    if not 1970 < found.year < 3000:
        return None
    return found.replace(tzinfo=found.tzinfo or UTC)

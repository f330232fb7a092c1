"""Streaming a file's lines with their byte offsets, in bounded memory."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from memories.system.files import encoding_of

MAX_LINE_BYTES = 8_000_000
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Line:
    end: int  # the offset after it
    text: str | None  # None if it is over the limit
    finished: bool  # the last line of a file that is being written may not be


def read_lines(file: BinaryIO, start: int) -> Iterator[Line]:
    file.seek(0)
    codec = _codec(file.read(4))
    newline = "\n".encode(codec)
    file.seek(start)
    offset, pending, oversized = start, b"", False
    while chunk := file.read(_CHUNK):
        pending, begin = pending + chunk, 0
        while (end := _line_end(pending, newline, begin)) > 0:
            too_long = oversized or end - begin > MAX_LINE_BYTES
            yield Line(offset + end, None if too_long else _decode(pending[begin:end], codec), True)
            begin, oversized = end, False
        if len(pending) - begin > MAX_LINE_BYTES:
            begin, oversized = len(pending), True
        offset, pending = offset + begin, pending[begin:]
    if pending or oversized:
        yield Line(offset + len(pending), None if oversized else _decode(pending, codec), False)


def _codec(head: bytes) -> str:
    if encoding_of(head) == "utf-16":
        return "utf-16-be" if head.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
    # Zeros that a crash left at the start of a file are not UTF-16.
    return encoding_of(head) if head[:2] in (b"{\0", b"\0{") else "utf-8"


def _line_end(data: bytes, newline: bytes, begin: int) -> int:
    found = data.find(newline, begin)
    while found >= 0 and (found - begin) % len(newline):  # two halves of other UTF-16 characters
        found = data.find(newline, found + 1)
    return found + len(newline) if found >= 0 else -1


def _decode(data: bytes, codec: str) -> str:
    return data.decode(codec, errors="replace").strip("\ufeff\0\x1a \t\r\n")

"""The files that a chat export comes in: JSON, a zip, zips inside a zip, or numbered parts."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from memories.importers import documents
from memories.importers.items import Skipped
from memories.system.files import decode
from mining.conversations import chat_exports
from mining.conversations.chat_exports import Chat

_CONVERSATIONS = re.compile(r"conversations(?:-\d+| \(\d+\))?\.json", re.IGNORECASE)
_PART = re.compile(r"conversations.*\.zip", re.IGNORECASE)
_UNREAD = re.compile(r"(?:memories|projects)(?:-\d+)?\.(?:json|zip)$", re.IGNORECASE)
_MAX_DEPTH = 2
_INNER_ZIP_FACTOR = 10  # an inner archive may be this many times the limit, since it holds the pictures too


class TooLargeError(ValueError):
    pass


def is_part(name: str) -> bool:
    """Whether a file in a folder is, by its name, part of an export."""
    return bool(_CONVERSATIONS.fullmatch(name) or _PART.fullmatch(name))


def left_unread(names: Iterable[str]) -> list[Skipped]:
    texts = [name for name in names if name.lower().endswith(documents.SUFFIXES) or _UNREAD.search(name)]
    return [Skipped(name, "it lies beside an export, of which only the export is read") for name in sorted(texts)]


def parse_json(data: bytes) -> object:
    try:
        return json.loads(decode(data), strict=False)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None


def chats_in(source: str, value: object) -> Iterator[Chat | Skipped]:
    records: list[Any] = value if isinstance(value, list) else [value]
    if records and not any(map(chat_exports.is_chat, records)):
        raise ValueError("it is not a ChatGPT, Claude.ai or claude-mem export")
    for number, record in enumerate(records, 1):
        try:
            chat = chat_exports.parse(record)
        except ValueError as error:
            yield Skipped(f"{source}, conversation {number}", str(error))
        else:
            yield chat if chat.turns else Skipped(f"{source}, conversation {number}", chat.why_empty)


class Export:
    """One import's files, which share a limit on their JSON, unpacked. The pictures are never opened."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._used = max_bytes, 0

    def count(self, size: int) -> None:
        self._used += size
        if self._used > self._max_bytes:
            raise TooLargeError(f"its JSON is over the limit of {self._max_bytes // 10**6:,} MB")

    def read_archive(self, path: Path) -> list[Chat | Skipped]:
        with path.open("rb") as file:
            return self._archive(str(path), file, depth=0)

    def _archive(self, source: str, file: IO[bytes], depth: int) -> list[Chat | Skipped]:
        try:
            with zipfile.ZipFile(file) as archive:
                return list(self._members(source, archive, depth))
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise ValueError(f"it is not a sound zip archive ({error})") from None

    def _members(self, source: str, archive: zipfile.ZipFile, depth: int) -> Iterator[Chat | Skipped]:
        names = {member: re.split(r"[/\\]", member.filename)[-1] for member in archive.infolist()}
        lists = [member for member, name in names.items() if _CONVERSATIONS.fullmatch(name)]
        zips = [member for member, name in names.items() if name.lower().endswith(".zip") and name[0] != "."]
        # Beside the conversations themselves, any other zip is something that the user uploaded.
        parts = [member for member in zips if _PART.fullmatch(names[member])] or ([] if lists else zips)
        if not lists and (not parts or depth == _MAX_DEPTH):
            raise ValueError("the archive has no conversations.json")
        self.count(sum(member.file_size for member in lists))
        for member in lists:
            with archive.open(member) as opened:  # no more than it declares, whatever it holds
                yield from chats_in(f"{source}: {member.filename}", parse_json(opened.read(member.file_size)))
        for member in parts if depth < _MAX_DEPTH else []:
            yield from self._inner(f"{source}: {member.filename}", archive, member, depth + 1)
        yield from left_unread(f"{source}: {member.filename}" for member in names if member not in parts)

    def _inner(self, source: str, archive: zipfile.ZipFile, part: zipfile.ZipInfo, depth: int) -> list[Chat | Skipped]:
        limit = _INNER_ZIP_FACTOR * self._max_bytes
        if part.file_size > limit:
            raise TooLargeError(f"{part.filename} in it is over the limit of {limit // 10**6:,} MB")
        try:
            with archive.open(part) as opened:
                return self._archive(source, opened, depth)
        except TooLargeError:
            raise
        except ValueError as error:  # one bad part does not spoil the others
            return [Skipped(source, str(error))]

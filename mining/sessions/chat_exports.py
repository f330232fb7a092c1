"""Importing ChatGPT and Claude.ai exports, which come as JSON, a zip, zips inside a zip, or numbered parts.

Their conversations become sessions that wait, like history, until the user asks.
"""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from django.utils import timezone

from memories.exchange import documents
from memories.exchange.imports import Skipped
from memories.safety.redaction import clean
from memories.system.files import decode
from mining.models import CHAT, Session, State
from mining.sessions import lifecycle, messages, origins, positions, privacy
from mining.sources import chats
from mining.sources.chats import Chat
from mining.sources.records import load_json

_BATCH_TURNS = 300
_CONVERSATIONS = re.compile(r"conversations(?:-\d+| \(\d+\))?\.json", re.IGNORECASE)
_PART = re.compile(r"conversations.*\.zip", re.IGNORECASE)
_ZIP = re.compile(r"[^.].*\.zip", re.IGNORECASE)
_UNREAD = re.compile(r"(?:memories|projects)(?:-\d+)?\.(?:json|zip)$", re.IGNORECASE)
_MAX_DEPTH = 2
_INNER_ZIP_FACTOR = 10  # an inner archive may be this many times the limit, since it holds the pictures too


class TooLargeError(ValueError):
    pass


def is_part(name: str) -> bool:
    """Return whether a file in a folder is, by its name, part of an export."""
    return bool(_CONVERSATIONS.fullmatch(name) or _PART.fullmatch(name))


def left_unread(names: Iterable[str]) -> list[Skipped]:
    """Name the files beside an export that the user might expect to be imported too."""
    texts = [name for name in names if name.lower().endswith(documents.SUFFIXES) or _UNREAD.search(name)]
    return [Skipped(name, "it lies beside an export, of which only the export is read") for name in sorted(texts)]


def parse_json(data: bytes) -> object:
    return load_json(decode(data))


def chats_in(source: str, value: object) -> Iterator[Chat | Skipped]:
    """Yield each conversation of an export's JSON, or the reason why it is left out."""
    records = value if isinstance(value, list) else [value]
    if records and not any(map(chats.is_chat, records)):
        raise ValueError("it is not a ChatGPT, Claude.ai or claude-mem export")
    for number, record in enumerate(records, 1):
        try:
            yield chats.parse(record)
        except ValueError as error:
            yield Skipped(f"{source}, conversation {number}", str(error))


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
        lists, parts, other_zips = [], [], []
        for member in archive.infolist():
            name = re.split(r"[/\\]", member.filename)[-1]
            if _CONVERSATIONS.fullmatch(name):
                lists.append(member)
            elif _PART.fullmatch(name):
                parts.append(member)
            elif _ZIP.fullmatch(name):
                other_zips.append(member)
        # Beside the conversations themselves, any other zip is something that the user uploaded.
        if not (lists or parts):
            parts = other_zips
        if depth == _MAX_DEPTH:
            parts = []
        if not (lists or parts):
            raise ValueError("the archive has no conversations.json")
        self.count(sum(member.file_size for member in lists))
        for member in lists:
            with archive.open(member) as opened:  # no more than it declares, whatever it holds
                yield from chats_in(f"{source}: {member.filename}", parse_json(opened.read(member.file_size)))
        for member in parts:
            yield from self._inner(f"{source}: {member.filename}", archive, member, depth + 1)
        yield from left_unread(f"{source}: {each.filename}" for each in archive.infolist() if each not in parts)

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


def is_new(chat: Chat) -> bool:
    """Return whether a chat has turns that are not stored, and is not from an older export than those that are."""
    uuids = {turn.uuid for turn in chat.turns if clean(turn.text).strip()}
    session = Session.objects.filter(id=chat.id).first()
    if not session or not uuids:
        return bool(uuids)
    ended = chat.turns[-1].said_at
    if session.state == State.FORGOTTEN or (ended and ended < session.modified):
        return False
    return not uuids <= set(session.messages.values_list("uuid", flat=True))


def store(chat: Chat, project: str, position: positions.Position | None) -> None:
    """Store a chat as a session. `position` is how far it was mined before the database was lost, if it was."""
    if position and position.status == State.FORGOTTEN:
        return
    first = {"agent": CHAT, "project_id": project, "mined_to": (position and position.offset) or 0}
    session, _ = Session.objects.get_or_create(id=chat.id, defaults=first | {"state": State.HISTORY})
    _drop_edited_turns(session, chat)
    echoes = privacy.echoes_among(chat.turns)
    turns = [privacy.hidden_in(turn, echoes) for turn in chat.turns]
    for start in range(0, len(turns), _BATCH_TURNS):
        messages.store(session, turns[start : start + _BATCH_TURNS], Path("/"))
    ended = chat.turns[-1].said_at or timezone.now()
    lifecycle.imported(session, title=clean(echoes.hide(chat.title))[:200], modified=ended, read_to=len(chat.turns))


def _drop_edited_turns(session: Session, chat: Chat) -> None:
    """Drop the stored turns that are gone, since editing a message replaces the thread from there on."""
    uuids = {turn.uuid for turn in chat.turns}
    stored = session.messages.values_list("position", "uuid")
    edited = [position for position, uuid in stored if uuid.partition("#")[0] not in uuids]
    if edited:
        abandoned = session.messages.filter(position__in=edited)
        origins.question_notes_from(session, abandoned)
        messages.drop(session, abandoned)
        lifecycle.update(session, mined_to=min(session.mined_to, min(edited) - 1))

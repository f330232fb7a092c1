"""Importing ChatGPT and Claude.ai exports, which come as JSON, a zip, zips inside a zip, or numbered parts.

Their conversations become sessions that wait, like history, until the user asks.
"""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from django.utils import timezone

from memories.exchange import documents
from memories.exchange.imports import Skipped
from memories.safety.echoes import Echoes
from memories.safety.redaction import clean, each_text
from memories.system.files import decode, encodable
from mining.models import CHAT, Role, Session, State
from mining.sessions import ingest, lifecycle, messages, positions
from mining.sources.records import Json, digest
from mining.sources.turns import Turn

_CONVERSATIONS = re.compile(r"(?i)(?:^|[/\\])conversations(?:-\d+| \(\d+\))?\.json$")
_ZIP = re.compile(r"(?i)(?:^|[/\\])[^./\\][^/\\]*\.zip$")
_UNREAD = re.compile(r"(?i)(?:memories|projects)(?:-\d+)?\.(?:json|zip)$")
_MAX_DEPTH = 2
_ROLES = {"user": Role.USER, "human": Role.USER, "assistant": Role.ASSISTANT}
_TOOL = "tool"
_NOT_DIALOGUE = (_TOOL, "system", "developer", "function")
_THREADS = {"mapping", "chat_messages", "messages"}


class TooLargeError(ValueError):
    pass


@dataclass(frozen=True)
class Chat:
    id: str
    title: str
    turns: list[Turn]
    text: str  # as much of it as mining would send


@dataclass(frozen=True)
class _ChatMessage:
    parent: str
    author: str
    text: str
    sent: Json  # when, as the export writes it


def is_part(name: str) -> bool:
    """Return whether a file in a folder is, by its name, part of an export."""
    return bool(_CONVERSATIONS.search(name) or re.fullmatch(r"(?i)conversations.*\.zip", name))


def left_unread(names: Iterable[str]) -> list[Skipped]:
    """Name the files beside an export that the user might expect to be imported too."""
    texts = [name for name in names if name.lower().endswith(documents.SUFFIXES) or _UNREAD.search(name)]
    return [Skipped(name, "it lies beside an export, of which only the export is read") for name in sorted(texts)]


def parse_json(data: bytes) -> object:
    try:
        return each_text(json.loads(decode(data), strict=False), encodable)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None


class Export:
    """One import's files, which share a limit on their JSON, unpacked. The pictures are never opened."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._used = max_bytes, 0

    def count(self, size: int) -> None:
        self._used += size
        if self._used > self._max_bytes:
            raise TooLargeError(f"its JSON is over the limit of {self._max_bytes // 10**6:,} MB")

    def read_archive(self, path: Path) -> list[Chat | Skipped]:
        return self._archive(str(path), path, depth=0)

    def _archive(self, source: str, file: Path | IO[bytes], depth: int) -> list[Chat | Skipped]:
        try:
            with zipfile.ZipFile(file) as archive:
                return list(self._members(source, archive, depth))
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise ValueError(f"it is not a sound zip archive ({error})") from None

    def _members(self, source: str, archive: zipfile.ZipFile, depth: int) -> Iterator[Chat | Skipped]:
        names = archive.namelist()
        lists = list(filter(_CONVERSATIONS.search, names))
        parts = [name for name in names if _ZIP.search(name) and depth < _MAX_DEPTH]
        if lists:  # beside the conversations themselves, any other zip is something that the user uploaded
            parts = [name for name in parts if is_part(Path(name).name)]
        if not (lists or parts):
            raise ValueError("the archive has no conversations.json")
        sizes = {name: archive.getinfo(name).file_size for name in lists}
        self.count(sum(sizes.values()))
        for name, size in sizes.items():
            with archive.open(name) as opened:  # no more than it declares, whatever it holds
                yield from chats_in(f"{source}: {name}", parse_json(opened.read(size)))
        for name in parts:
            try:
                with archive.open(name) as opened:
                    yield from self._archive(f"{source}: {name}", opened, depth + 1)
            except TooLargeError:
                raise
            except ValueError as error:  # one bad part does not spoil the others
                yield Skipped(f"{source}: {name}", str(error))
        yield from left_unread(f"{source}: {name}" for name in set(names) - set(parts))


def chats_in(source: str, value: object) -> Iterator[Chat | Skipped]:
    """Yield each conversation of an export's JSON, or the reason why it is left out."""
    records = [Json(each) for each in value] if isinstance(value, list) else [Json(value)]
    if records and all(_THREADS.isdisjoint(record.fields) for record in records):
        raise ValueError("it is not a ChatGPT, Claude.ai or claude-mem export")
    for number, record in enumerate(records, 1):
        place = f"{source}, conversation {number}"
        nodes = _chatgpt_messages(record) | _claude_messages(record)
        thread = _visible(nodes, record.text("current_node", "current_leaf_message_uuid"))
        written = [each for each in thread if each.text.strip()]
        unknown = [each.author for each in written if each.author not in (*_ROLES, *_NOT_DIALOGUE)]
        if spoken := [each for each in written if each.author in _ROLES]:
            yield _chat(record, thread, spoken)
        elif not unknown:
            yield Skipped(place, _why_empty(record, thread))
        if unknown:
            roles = ", ".join(sorted({repr(author[:30]) for author in unknown})[:5])
            yield Skipped(place, f"left out {len(unknown)} of its messages, of an unknown role ({roles})")


def _why_empty(record: Json, thread: list[_ChatMessage]) -> str:
    authors = {each.author for each in thread}
    if _THREADS.isdisjoint(record.fields):
        return "it is not shaped like a conversation"
    if authors & {"user", "human"}:
        return "it has no dialogue, only pictures, files or recordings without text"
    return "it has no dialogue, only tool messages" if _TOOL in authors else "it has no dialogue"


def _chat(record: Json, thread: list[_ChatMessage], spoken: list[_ChatMessage]) -> Chat:
    title = record.text("title", "name")
    opening = next((each.author, each.text, each.sent.value) for each in thread if each.author)
    name = record.text("uuid", "conversation_id", "id") or (title, [opening])
    id = hashlib.sha256(repr(name).encode()).hexdigest()[:32]
    started = record["create_time"].time or record["created_at"].time
    turns = []
    for number, each in enumerate(spoken, 1):
        uuid = f"{id}@{number}:{digest(each.text)}"
        turns.append(
            Turn(_ROLES[each.author], each.text, uuid=uuid, position=number, said_at=each.sent.time or started)
        )
    sent = [messages.cut_paste(turn.text) if turn.role == Role.USER else turn.text for turn in turns]
    return Chat(id, title, turns, "".join(sent))


def _chatgpt_messages(record: Json) -> dict[str, _ChatMessage]:
    nodes = {}
    for key, node in record["mapping"].items():
        message = node["message"]
        author = message["author"].text("role") if message.text("recipient") in ("", "all") else _TOOL
        text = _words_in(message["content"]["parts"])
        if message["metadata"]["is_visually_hidden_from_conversation"]:
            author = text = ""
        nodes[key] = _ChatMessage(node.text("parent"), author, text, message["create_time"])
    return nodes


def _claude_messages(record: Json) -> dict[str, _ChatMessage]:
    """Where the export names each message's parent, it lists the abandoned branches too. Older ones are in order."""
    nodes: dict[str, _ChatMessage] = {}
    key = ""
    for number, message in enumerate([*record["chat_messages"], *record["messages"]]):
        parent, key = message.text("parent_message_uuid") or key, message.text("uuid")
        if not key or key in nodes:
            key = str(number)
        author, text = message.text("sender", "role"), _words_in(message["content"])
        if not text and any(block.text("type").startswith(_TOOL) for block in message["content"]):
            author = _TOOL  # its `text` is a notice for older apps
        nodes[key] = _ChatMessage(parent, author, text or message.text("text"), message["created_at"])
    return nodes


def _words_in(content: Json) -> str:
    return "\n".join(text for text in content.texts() if text)


def _visible(nodes: dict[str, _ChatMessage], current: str) -> list[_ChatMessage]:
    """Return the branch that ends in the current message, or else the newest leaf. The others are abandoned edits."""
    if current not in nodes:
        parents = {node.parent for node in nodes.values()}
        leaves = [key for key in reversed(nodes) if key not in parents]
        current = max(leaves, key=lambda key: nodes[key].sent.time or datetime.min.replace(tzinfo=UTC), default="")
    branch = []
    while node := nodes.pop(current, None):
        branch.append(node)
        current = node.parent
    return branch[::-1]


def is_new(chat: Chat) -> bool:
    """Return whether a chat has turns that are not stored, and is not from an older export than those that are."""
    uuids = {turn.uuid for turn in chat.turns if clean(turn.text).strip()}
    if session := Session.objects.filter(id=chat.id).first():
        if session.state == State.FORGOTTEN or (chat.turns[-1].said_at or session.modified) < session.modified:
            return False
        uuids -= set(session.messages.values_list("uuid", flat=True))
    return bool(uuids)


def store(chat: Chat, project: str, position: positions.Position | None) -> None:
    """Store a chat as a session. `position` is how far it was mined before the database was lost, if it was."""
    position = position or positions.Position(State.HISTORY, 0)
    if position.status == State.FORGOTTEN:
        return
    first = {"agent": CHAT, "project_id": project, "mined_to": position.offset or 0, "state": State.HISTORY}
    session, _ = Session.objects.get_or_create(id=chat.id, defaults=first)
    # Editing a message replaces the thread from there on.
    edited = session.messages.exclude(pk__in=messages.of_turns(turn.uuid for turn in chat.turns))
    if first_edited := edited.order_by("position").first():
        lifecycle.update(session, mined_to=min(session.mined_to, first_edited.position - 1))
        ingest.take_back(session, edited)
    echoes = Echoes(turn.text for turn in chat.turns if turn.role == Role.USER)
    messages.store(session, chat.turns, Path("/"), echoes)
    ended = chat.turns[-1].said_at or timezone.now()
    lifecycle.imported(session, title=clean(echoes.hide(chat.title))[:200], modified=ended, read_to=len(chat.turns))

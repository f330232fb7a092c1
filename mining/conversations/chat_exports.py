"""ChatGPT and Claude.ai exports. Their conversations become sessions that wait, like history, until the user asks."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.utils import timezone

from memories.safety.redaction import clean
from memories.system.files import encodable
from mining.conversations import messages, positions
from mining.models import Message, Role, Session, State
from mining.sources.records import Record, parse_time
from mining.sources.turns import Turn

_ROLES = {"user": Role.USER, "human": Role.USER, "assistant": Role.ASSISTANT}


@dataclass(frozen=True)
class Chat:
    id: str
    title: str
    turns: list[Turn]


def is_chat(value: object) -> bool:
    return isinstance(value, dict) and ("mapping" in value or "chat_messages" in value or "messages" in value)


def parse(record: Record) -> Chat:
    """Raises ValueError if it is not shaped like a conversation."""
    try:
        said = list(_chatgpt(record) if "mapping" in record else _claude(record))
    except (AttributeError, KeyError, TypeError):
        raise ValueError("it is not shaped like a conversation") from None
    title = str(record.get("title") or record.get("name") or "")
    name = record.get("uuid") or record.get("conversation_id") or record.get("id") or (title, said[:1])
    id = hashlib.sha256(repr(name).encode()).hexdigest()[:32]
    started = parse_time(record.get("create_time") or record.get("created_at"))
    spoken = [(role, text, time) for role, text, time in said if role in _ROLES and text.strip()]
    turns = [
        Turn(_ROLES[role], text, f"{id}@{number}:{_digest(text)}", number, parse_time(time) or started)
        for number, (role, text, time) in enumerate(spoken, 1)
    ]
    return Chat(id, title, turns)


def is_new(chat: Chat) -> bool:
    forgotten = Session.objects.filter(id=chat.id, state=State.FORGOTTEN)
    last = [turn.uuid for turn in chat.turns if clean(turn.text).strip()][-1:]
    return bool(last) and not forgotten.exists() and not Message.objects.filter(uuid=last[0]).exists()


def store(chat: Chat, project: str, position: positions.Position | None) -> None:
    """`position` is how far it was mined before the database was lost, if it was."""
    if position and position.status == State.FORGOTTEN:
        return
    fields = {
        "title": clean(chat.title)[:200],
        "modified": chat.turns[-1].said_at or timezone.now(),
        "read_to": len(chat.turns),
        "state": State.HISTORY,
    }
    first = fields | {"project": project, "mined_to": (position and position.offset) or 0}
    session, _ = Session.objects.update_or_create(id=chat.id, defaults=fields, create_defaults=first)
    for start in range(0, len(chat.turns), 300):
        messages.store(session, chat.turns[start : start + 300], Path("/"))


def _chatgpt(record: Record) -> Iterator[tuple[str, str, Any]]:
    """The visible thread runs from the current node up; other branches are abandoned edits."""
    nodes = record["mapping"]
    thread: dict[str, Record] = {}
    key: Any = record.get("current_node") or next(reversed(nodes), None)
    while key in nodes and key not in thread:
        thread[key] = nodes[key].get("message") or {}
        key = nodes[key].get("parent")
    for message in filter(None, reversed(thread.values())):
        hidden = (message.get("metadata") or {}).get("is_visually_hidden_from_conversation")
        if not hidden and message.get("recipient", "all") == "all":
            parts = (message.get("content") or {}).get("parts") or []
            text = "\n".join(part for part in parts if isinstance(part, str))
            yield str(message["author"]["role"]), text, message.get("create_time")


def _claude(record: Record) -> Iterator[tuple[str, str, Any]]:
    for message in record.get("chat_messages") or record.get("messages") or []:
        content = message.get("content") or []
        blocks = (
            [content]
            if isinstance(content, str)
            else [b.get("text") for b in content if b.get("type", "text") == "text"]
        )
        text = "\n".join(filter(None, blocks)) or str(message.get("text") or "")
        yield str(message.get("sender") or message.get("role")), text, message.get("created_at")


def _digest(text: str) -> str:
    return hashlib.sha256(encodable(text).encode()).hexdigest()[:8]

"""ChatGPT and Claude.ai exports. Their conversations become sessions that wait, like history, until the user asks."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from django.utils import timezone

from memories.safety.redaction import clean
from mining.conversations import lifecycle, messages, origins, positions
from mining.models import CHAT, Role, Session, State
from mining.sources import chats
from mining.sources.error_lines import cut_paste
from mining.sources.records import Record, digest, parse_time
from mining.sources.turns import Turn

_BATCH_TURNS = 300


@dataclass(frozen=True)
class Chat:
    id: str
    title: str
    turns: list[Turn]
    why_empty: str = ""

    @property
    def text(self) -> str:
        """As much of it as mining would send."""
        return "".join(cut_paste(turn.text) if turn.role == Role.USER else turn.text for turn in self.turns)


def is_chat(value: object) -> bool:
    return isinstance(value, dict) and ("mapping" in value or "chat_messages" in value or "messages" in value)


def parse(record: Record) -> Chat:
    """Raises ValueError if it is not shaped like a conversation."""
    thread = chats.thread_of(record)
    title = str(record.get("title") or record.get("name") or "")
    opening = [(each.author, each.text, each.time) for each in thread[:1]]
    name = record.get("uuid") or record.get("conversation_id") or record.get("id") or (title, opening)
    id = hashlib.sha256(repr(name).encode()).hexdigest()[:32]
    started = parse_time(record.get("create_time") or record.get("created_at"))
    spoken = [each for each in thread if each.role and each.text.strip()]
    turns = [
        Turn(each.role, each.text, f"{id}@{number}:{digest(each.text)}", number, parse_time(each.time) or started)
        for number, each in enumerate(spoken, 1)
    ]
    return Chat(id, title, turns, "" if turns else chats.why_empty(thread))


def is_new(chat: Chat) -> bool:
    """It has turns that are not stored, and is not from an older export than those that are."""
    uuids = {turn.uuid for turn in chat.turns if clean(turn.text).strip()}
    session = Session.objects.filter(id=chat.id).first()
    if not session or not uuids:
        return bool(uuids)
    ended = chat.turns[-1].said_at
    if session.state == State.FORGOTTEN or (ended and ended < session.modified):
        return False
    return not uuids <= set(session.messages.values_list("uuid", flat=True))


def store(chat: Chat, project: str, position: positions.Position | None) -> None:
    """`position` is how far it was mined before the database was lost, if it was."""
    if position and position.status == State.FORGOTTEN:
        return
    first = {"agent": CHAT, "project": project, "mined_to": (position and position.offset) or 0}
    session, _ = Session.objects.get_or_create(id=chat.id, defaults=first | {"state": State.HISTORY})
    _drop_edited_turns(session, chat)
    for start in range(0, len(chat.turns), _BATCH_TURNS):
        messages.store(session, chat.turns[start : start + _BATCH_TURNS], Path("/"))
    ended = chat.turns[-1].said_at or timezone.now()
    lifecycle.imported(session, title=clean(chat.title)[:200], modified=ended, read_to=len(chat.turns))


def _drop_edited_turns(session: Session, chat: Chat) -> None:
    """Editing a message since the last export has replaced the thread from there on."""
    uuids = {turn.uuid for turn in chat.turns}
    stored = session.messages.values_list("position", "uuid")
    edited = [position for position, uuid in stored if uuid.partition("#")[0] not in uuids]
    if edited:
        abandoned = session.messages.filter(position__in=edited)
        origins.question_notes_from(session, abandoned)
        messages.drop(session, abandoned)
        lifecycle.update(session, mined_to=min(session.mined_to, min(edited) - 1))

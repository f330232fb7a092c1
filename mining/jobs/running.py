"""Sessions that are still going on. They are mined in full pieces only, which costs no more than mining them whole."""

from pathlib import Path

from django.db.models import QuerySet

from mining.conversations import lifecycle
from mining.lessons import chunks
from mining.models import Session, State


def worth_reading(sessions: QuerySet[Session]) -> list[str]:
    """Those whose file has grown by enough to fill a piece. Reading the others would start a worker at every turn."""
    grown = sessions.filter(unread=True, state__in=[*lifecycle.OPEN, State.COMPLETE])
    return [each.id for each in grown if _unread_bytes(each) > _room_left(each)]


def with_a_full_piece(sessions: QuerySet[Session]) -> list[str]:
    """Dialogue follows such a piece, so it ends where a turn did."""
    return [each.id for each in sessions if _room_left(each) < 0]


def _room_left(session: Session) -> int:
    """Negative once more than a piece waits to be mined."""
    room = chunks.piece_chars()
    for message in session.messages.filter(mined=False).only("session", "text", "about").iterator(50):
        room -= chunks.size_of(message)
        if room < 0:
            break
    return room


def _unread_bytes(session: Session) -> int:
    try:
        return Path(session.path).stat().st_size - session.read_to
    except OSError:
        return 0

"""Which session a note was mined from. A note names it by eight characters, which two sessions can share."""

from collections.abc import Iterable

from memories.models import Memory
from memories.notes.note import Note
from mining.models import Message, Session


def notes_from(session: Session) -> list[Memory]:
    """Return the notes that were mined from a session."""
    named = Memory.objects.filter(source_session__in=[session.short_id, session.id])
    return [memory for memory in named if session_of(memory) == session]


def session_of(memory: Memory | Note) -> Session | None:
    """Return the session that a note was mined from. Among several with its short id, the quote decides."""
    if not memory.source_session:
        return None
    named = Session.objects.filter(id=memory.source_session)
    candidates = named or Session.objects.filter(id__startswith=memory.source_session)
    if len(candidates) == 1:
        return candidates[0]
    return next((each for each in candidates if _is_quoted(memory, each.messages.iterator())), None)


def notes_resting_on(session: Session, messages: Iterable[Message], others: Iterable[Message]) -> list[Memory]:
    """Return the session's notes that quote one of these messages, and none of the others."""
    return [memory for memory in notes_from(session) if _is_quoted(memory, messages) and not _is_quoted(memory, others)]


def _is_quoted(memory: Memory | Note, messages: Iterable[Message]) -> bool:
    quote = _letters(memory.evidence)
    return bool(quote) and any(quote in _letters(message.in_full) for message in messages)


def _letters(text: str) -> str:
    """Reduce a text to its letters and digits, since a model's quote may differ in case, spacing and punctuation."""
    return "".join(filter(str.isalnum, text.casefold()))

"""Which session a note was mined from. A note names it by eight characters, which two sessions can share."""

from collections.abc import Iterable

from django.db.models import QuerySet

from memories.curation import review
from memories.models import Memory, ProposalKind
from memories.notes.note import Note
from mining.models import Message, Role, Session


def notes_from(session: Session) -> list[Memory]:
    """Return the notes that were mined from a session."""
    named = Memory.objects.filter(source_session__in=[session.short_id, session.id])
    if session.reference == session.short_id:
        return list(named)
    return [memory for memory in named if session_of(memory) == session]


def session_of(memory: Memory | Note) -> Session | None:
    """Return the session that a note was mined from. Among several with its short id, the quote decides."""
    if not memory.source_session:
        return None
    if named := Session.objects.filter(id=memory.source_session).first():
        return named
    candidates = list(Session.objects.filter(id__startswith=memory.source_session))
    if len(candidates) == 1:
        return candidates[0]
    return next((each for each in candidates if is_quoted(memory, each.messages.iterator())), None)


def question_notes_from(session: Session, abandoned: QuerySet[Message]) -> None:
    """Send to Review the notes that rest only on turns which the user has taken back."""
    taken_back = list(abandoned.filter(session=session, forks=None))
    if not taken_back:
        return
    # The agent may repeat a thing that the user has taken back, which does not make it hold.
    kept = session.messages.exclude(pk__in=[message.pk for message in taken_back])
    for memory in notes_from(session):
        if is_quoted(memory, taken_back) and not is_quoted(memory, kept.exclude(role=Role.ASSISTANT)):
            reason = "It was mined from a turn that you later took back by rewinding the conversation."
            review.propose(ProposalKind.REWOUND, [memory], reason)


def is_quoted(memory: Memory | Note, messages: Iterable[Message]) -> bool:
    quote = _letters(memory.evidence)
    return bool(quote) and any(quote in _letters(message.in_full) for message in messages)


def _letters(text: str) -> str:
    """Reduce a text to its letters and digits, since a model's quote may differ in case, spacing and punctuation."""
    return "".join(filter(str.isalnum, text.casefold()))

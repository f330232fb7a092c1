"""How a note names the session that it came from, and the way back."""

from memories.models import Memory
from memories.note import Note
from mining.lessons import evidence
from mining.models import Session


def label_of(session: Session) -> str:
    """A note's `source_session`: eight characters, or the whole id if another session starts with the same."""
    namesakes = Session.objects.filter(id__startswith=session.short_id).exclude(id=session.id)
    return session.id if namesakes.exists() else session.short_id


def session_of(note: Note | Memory) -> Session | None:
    """A namesake may have come after the note was written. Then its evidence tells the two apart."""
    if not note.source_session:
        return None
    if exact := Session.objects.filter(id=note.source_session).first():
        return exact
    fitting = list(Session.objects.filter(id__startswith=note.source_session).order_by("modified"))
    if len(fitting) == 1:
        return fitting[0]
    return next((each for each in fitting if evidence.locate(note.evidence, each.messages.iterator())), None)


def session_id_of(note: Note | Memory) -> str:
    """The whole id if this machine knows the session, and else what the note says."""
    session = session_of(note)
    return session.id if session else note.source_session

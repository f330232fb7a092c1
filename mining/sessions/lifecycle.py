"""Every change of a session's state. Other modules say what happened, and this one says what follows.

Each change is a conditional update of its own fields, since a scan, the miner and the user may act at once.
"""

import logging
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Exists, Min, Q, QuerySet
from django.utils import timezone

from memories.safety.redaction import clean
from mining import control
from mining.models import Message, Session, State
from mining.sessions import positions
from mining.sessions.positions import Position

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
MAX_STARTS = 10
BACK_OFF = timedelta(minutes=5)  # four times as long after the second failure
OPEN = (State.WAITING, State.FAILED)  # the miner takes these by itself
DORMANT = (State.HISTORY, State.PARKED, State.SKIPPED)  # and these only when it is asked
CLOSED = (State.FORGOTTEN, State.EXCLUDED)  # these are not even read
# The session in which memem is installed may have had its last turn some hours before.
_GRACE = timedelta(hours=6)


def update(session: Session, **fields: object) -> None:
    """Store only these fields, and never over the user's forgetting."""
    vars(session).update(fields)
    _row(session).update(**fields)


def is_open(session: Session) -> bool:
    """Return whether a session is still to be mined. The user may skip or forget it while the model reads it."""
    return Session.objects.filter(id=session.id, state__in=OPEN).exists()


def is_forgotten(session: Session) -> bool:
    return not _row(session).exists()


# What scans and reads find


def first_state(position: Position | None, *, is_recent: bool) -> str:
    """Return the state of a session that is new to the database. `position` is what .mined_sessions says of it."""
    if position and position.status in (State.COMPLETE, State.SKIPPED, State.FORGOTTEN):
        return position.status
    return State.WAITING if is_recent else State.HISTORY


def file_changed(id: str, *, is_recent: bool, **fields: object) -> None:
    """Store what a scan saw. An earlier session that is in use again waits to be mined, unless `was_read` objects."""
    row = Session.objects.filter(id=id).exclude(state=State.FORGOTTEN)
    row.update(**fields)
    if is_recent:
        row.filter(state=State.HISTORY, read_to=0).update(state=State.WAITING)


def start_over(session: Session) -> None:
    """Reset the offsets of a session whose file was rewritten. The turns' ids tell what is new."""
    with transaction.atomic():
        session.messages.update(position=1)  # before every turn of the new file
        handoff = session.handoff and session.handoff | {"position": 1}
        update(session, read_to=0, read_mark="", mined_to=0, ruled_to=0, urgent_to=0, handoff=handoff)
    if session.id in positions.load():
        positions.record(session)


def was_read(session: Session, *, since: float, is_first: bool, new_prompt: Message | None) -> None:
    """Decide whether a session is history by the dates inside it: a copied file is new, and its dialogue is not."""
    watched = datetime.fromtimestamp(since, UTC) - _GRACE
    if is_first and not session.mined_to:
        if session.last_turn_at and session.last_turn_at < watched:
            _row(session).filter(state=State.WAITING, requested=False).update(state=State.HISTORY)
    elif new_prompt and new_prompt.said_at >= watched and session.modified.timestamp() >= since:
        _row(session).filter(state=State.HISTORY).update(state=State.WAITING)
    take_up_unmined(session)


def take_up_unmined(session: Session) -> None:
    """Reopen a complete session that has gained turns. Those in a part that is paid for wait to be asked for."""
    complete = _row(session).filter(state=State.COMPLETE)
    complete.filter(Exists(session.messages.filter(mined=False))).update(state=State.WAITING)
    complete.filter(Exists(session.messages.filter(on_request=True))).update(state=State.HISTORY)


def imported(session: Session, **fields: object) -> None:
    """Make history of a session from a chat export, so that it is mined only when the user asks."""
    update(session, state=State.HISTORY, **fields)


def mine_now(session: Session) -> None:
    """Have a session that has ended mined without waiting for it to settle."""
    _row(session).filter(state__in=OPEN).update(requested=True)


def mine_up_to(session: Session, position: int) -> None:
    """Have a session that goes on mined now, as far as this turn. What follows waits for it to settle."""
    _row(session).filter(state__in=OPEN).update(urgent_to=position)
    control.wake()


# What the user asks for


def request(sessions: Iterable[Session]) -> list[Session]:
    """Have sessions mined now, with a fresh start for a dormant one. Returns those that have anything to mine."""
    queued = []
    for session in sessions:
        if session.state in DORMANT:
            with transaction.atomic():
                session.messages.filter(on_request=True).update(on_request=False, mined=False)
                update(session, state=State.WAITING, attempts=0, starts=0)
        if session.state in OPEN or (session.unread and session.state not in CLOSED):
            update(session, requested=True, retry_at=None)
            queued.append(session)
    control.wake()
    return queued


def withdraw(ids: Sequence[str]) -> None:
    """Return sessions to history when the user has broken off mining them, so that the server does not go on."""
    Session.objects.filter(id__in=ids, state=State.WAITING).update(state=State.HISTORY, requested=False)


def skip(sessions: Iterable[Session]) -> list[Session]:
    """Leave sessions unmined. Returns those that were still to be mined."""
    skipped = [session for session in sessions if session.state not in (State.COMPLETE, State.SKIPPED, *CLOSED)]
    for session in skipped:
        update(session, state=State.SKIPPED, requested=False, error="")
        positions.record(session)
    return skipped


def forget(session: Session) -> None:
    """Blank all that the row holds of the conversation. `messages.forget` erases the rest."""
    blank: dict[str, object] = {"recalled": [], "edited": []}
    blank |= dict.fromkeys(["title", "problem", "error", "branch", "pull_request"], "")
    blank |= dict.fromkeys(["extracted", "handoff", "last_turn_at"])
    vars(session).update(blank, state=State.FORGOTTEN)
    positions.record(session)
    Session.objects.filter(id=session.id).update(state=State.FORGOTTEN, unread=False, requested=False, **blank)


def exclude(session: Session, **fields: object) -> None:
    update(session, state=State.EXCLUDED, requested=False, **fields)


def stop_watching(agent: str) -> None:
    """Stop reading and mining the sessions of an agent that was disconnected, unless the user asks."""
    sessions = Session.objects.filter(agent=agent)
    sessions.filter(state__in=OPEN).update(state=State.HISTORY, requested=False)
    sessions.filter(unread=True).update(unread=False, stamp="")  # a scan finds them again once it is connected


def readmit(session: Session) -> None:
    """Make history of a session that is no longer excluded, so that it is mined only when the user asks."""
    _row(session).filter(state=State.EXCLUDED).update(state=State.HISTORY, unread=True)


# What the miner reports


def up_to(last: Message) -> Q:
    """Match the turns that a piece covers if it ends with this one. Each piece keeps to one project."""
    return Q(pk__lte=last.pk, project=last.project_id)


def advance(session: Session, mined: Sequence[Message]) -> None:
    """Mark these messages as mined. Call it only once their memories are on disk."""
    covered = up_to(mined[-1]) if mined else Q(pk=0)
    with transaction.atomic():  # a read may be adding messages
        if not is_open(session):
            return
        unmined = session.messages.filter(~covered, mined=False).aggregate(first=Min("position"))["first"]
        if unmined is None:
            state, done = State.COMPLETE, [session.read_to]
        else:
            state, done = State.WAITING, [each.position for each in mined if each.position < unmined]
        update(session, state=state, mined_to=max([session.mined_to, *done]), extracted=None)
        update(session, attempts=0, starts=0, retry_at=None, error="")
        positions.record(session)
        session.messages.filter(covered, mined=False).update(mined=True)
        _row(session).filter(state=State.COMPLETE, unread=False).update(requested=False)
        take_up_unmined(session)
    logger.info("Session %s is mined to byte %d (%s)", session.short_id, session.mined_to, session.state)


def fail(session: Session, error: str, *, park: bool = False) -> None:
    """Record a failure. The session is tried again after a back-off, and parked once it has failed too often."""
    if not is_open(session):
        return
    attempts = session.attempts + 1
    update(
        session,
        state=State.PARKED if park or attempts >= MAX_ATTEMPTS else State.FAILED,
        attempts=attempts,
        starts=0,
        error=" ".join(clean(error).split())[:300],
        retry_at=timezone.now() + BACK_OFF * 4 ** min(attempts - 1, 1),
    )
    positions.record(session)


def retry_after_outage(session: Session) -> None:
    """Unpark a session that an outage met, and move it to the back of the queue."""
    _row(session).filter(state=State.PARKED).update(state=State.FAILED, attempts=MAX_ATTEMPTS - 1)
    _row(session).filter(state=State.WAITING).update(retry_at=timezone.now())


def _row(session: Session) -> QuerySet[Session]:
    return Session.objects.filter(id=session.id).exclude(state=State.FORGOTTEN)

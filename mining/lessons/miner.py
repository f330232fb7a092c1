"""Mining one session, a piece at a time, and what the user can do to one."""

import logging
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Min
from django.utils import timezone

from memories import projects
from memories.errors import VaultUnavailableError
from memories.safety.redaction import clean
from memories.storage import rescan, vault
from mining import control
from mining.conversations import positions
from mining.lessons import chunks, extraction, reconcile, rules
from mining.lessons.chunks import Piece
from mining.lessons.extraction import Lessons
from mining.llm import gateway
from mining.llm.failures import ModelError, ModelUnavailableError
from mining.models import Session, State

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
MAX_STARTS = 10
BACK_OFF = timedelta(minutes=5)  # four times as long after the second failure
OPEN = (State.WAITING, State.FAILED)


def mine_piece(session: Session) -> None:
    """One step: at most one extraction. The position moves only after its memories are on disk."""
    if projects.is_excluded(session.cwd):
        _save(session, state=State.EXCLUDED, requested=False)
        return
    if session.starts >= MAX_STARTS:
        _fail(session, f"The miner died {MAX_STARTS} times in a row on this session", park=True)
        return
    _save(session, starts=session.starts + 1)
    try:
        vault.require()
        _advance(session, _mine(session))
    except (ModelUnavailableError, VaultUnavailableError) as error:
        logger.info("Session %s waits: %s", session.short_id, error)
        _save(session, starts=0)
        if isinstance(error, VaultUnavailableError):
            control.start_wait("vault", 60, message=str(error))
    except Exception as error:  # the edge of a task: one bad session must not stop the rest
        logger.warning(
            "Session %s failed: %s",
            session.short_id,
            error,
            exc_info=not isinstance(error, ModelError),
        )
        _fail(session, str(error) or type(error).__name__)


def mine_by_rules(session: Session) -> None:
    """With no model. The session stays waiting, so the model reads it once there is one."""
    if not projects.is_excluded(session.cwd):
        unseen = session.messages.filter(mined=False, position__gt=session.ruled_to).order_by("pk")
        for message, lesson in list(rules.lessons_in(unseen.iterator())):
            reconcile.store_candidates(
                extraction.notes_from([lesson], session, Piece([message], [])),
                project=extraction.project_of(session),
                ask_model=False,
            )
    _save(session, ruled_to=session.read_to)


def mine_soon(sessions: Iterable[Session]) -> None:
    """Also gives a parked, skipped or earlier session a fresh start."""
    for session in sessions:
        if session.state in (State.PARKED, State.SKIPPED, State.HISTORY):
            _save(session, state=State.WAITING, attempts=0, starts=0)
        if session.state in OPEN or session.unread:
            _save(session, requested=True, retry_at=None)
    control.wake()


def skip(sessions: Iterable[Session]) -> None:
    for session in sessions:
        if session.state != State.FORGOTTEN:
            _save(session, state=State.SKIPPED, requested=False, error="")
            positions.record(session)


def _mine(session: Session) -> Piece:
    piece = chunks.next_piece(session)
    if session.extracted:
        rescan.sync()  # the try that died may have written a file but not its row
        piece = Piece([each for each in piece.messages if each.pk <= session.extracted["up_to"]], piece.earlier)
    elif piece.is_real_dialogue:
        lessons = [lesson.model_dump(mode="json") for lesson in extraction.extract(session, piece)]
        kept = [gateway.cleaned(lesson) for lesson in lessons if clean(lesson["content"]).strip()]
        _save(session, extracted={"up_to": piece.messages[-1].pk, "memories": kept})
    if session.extracted and piece.messages and _is_open(session):
        notes = extraction.notes_from(Lessons.model_validate(session.extracted).memories, session, piece)
        reconcile.store_candidates(notes, project=extraction.project_of(session), ask_model=True)
    return piece


def _advance(session: Session, piece: Piece) -> None:
    last = piece.messages[-1].pk if piece.messages else 0
    unmined = session.messages.filter(mined=False, pk__gt=last).aggregate(first=Min("position"))["first"]
    if not _is_open(session):
        return
    if unmined is None:
        session.state, session.mined_to = State.COMPLETE, max(session.read_to, session.mined_to)
    else:
        done = [each.position for each in piece.messages if each.position < unmined]
        session.state, session.mined_to = State.WAITING, max([session.mined_to, *done])
    session.error = ""
    positions.record(session)
    with transaction.atomic():
        session.messages.filter(pk__lte=last, mined=False).update(mined=True)
        fresh: dict[str, Any] = {"attempts": 0, "starts": 0, "retry_at": None, "error": "", "extracted": None}
        _save(session, state=session.state, mined_to=session.mined_to, **fresh)
        Session.objects.filter(id=session.id, state=State.COMPLETE, unread=False).update(requested=False)
    control.end_wait("vault")
    logger.info("Session %s is mined to byte %d (%s)", session.short_id, session.mined_to, session.state)


def _fail(session: Session, error: str, *, park: bool = False) -> None:
    attempts = session.attempts + 1
    _save(
        session,
        state=State.PARKED if park or attempts >= MAX_ATTEMPTS else State.FAILED,
        attempts=attempts,
        starts=0,
        error=" ".join(clean(error).split())[:300],
        retry_at=timezone.now() + BACK_OFF * 4 ** min(attempts - 1, 1),
    )
    if _is_open(session) or session.state == State.PARKED:
        positions.record(session)


def _is_open(session: Session) -> bool:
    """The user may skip or forget a session while the model is reading it."""
    return Session.objects.filter(id=session.id, state__in=OPEN).exists()


def _save(session: Session, **fields: Any) -> None:
    """Only these fields, since a scan may be changing others; and never over the user's forgetting."""
    vars(session).update(fields)
    Session.objects.filter(id=session.id).exclude(state=State.FORGOTTEN).update(**fields)

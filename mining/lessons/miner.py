"""Mining sessions, a piece at a time. All that one session writes to the vault is one change set."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain

from django.db import OperationalError, transaction

from memories.errors import VaultUnavailableError
from memories.notes.note import Note
from memories.safety.redaction import clean
from memories.vault import audit, rescan, vault_files
from mining import control
from mining.lessons import chunks, extraction, reconcile, statements
from mining.lessons.chunks import Piece
from mining.lessons.extraction import Lessons
from mining.llm import gateway, routing
from mining.llm.backend import ModelError, ModelUnavailableError, TooLongError
from mining.models import Role, Session
from mining.sessions import lifecycle, privacy

logger = logging.getLogger(__name__)


def mine_pieces(sessions: Sequence[Session]) -> None:
    """Mine each session's next piece, in one call. A position moves only after the piece's memories are on disk."""
    sessions = list(filter(_start, sessions))
    try:
        vault_files.require()
        pieces = _extract(sessions)
        for batch in _unrelated_batches(pieces):
            _store(batch, pieces[next(iter(batch))])
        for session, piece in pieces.items():
            lifecycle.advance(session, piece.messages)
        control.end_wait(control.Hold.VAULT)
    except Exception as error:  # the edge of a task: one bad session must not stop the rest
        is_expected = isinstance(error, ModelError | VaultUnavailableError)
        names = ", ".join(session.short_id for session in sessions)
        logger.warning("Session %s is not mined: %s", names, error, exc_info=not is_expected)
        _record_failure(sessions, error)


def mine_by_rules(session: Session) -> None:
    """Mine the session with no model. It stays waiting, so that the model reads it once there is one."""
    if not privacy.is_excluded(session):
        unseen = session.messages.filter(mined=False, role=Role.USER, position__gt=session.ruled_to)
        with _one_change_set(session):
            for message in unseen.order_by("pk"):
                notes = extraction.notes_from(statements.lessons_in(message), Piece([message], []))
                reconcile.store_candidates(reconcile.without_known(notes), {})
    lifecycle.update(session, ruled_to=session.read_to)


def _start(session: Session) -> bool:
    """Count a try at the session, or return False if it may not be tried."""
    if privacy.is_excluded(session):
        lifecycle.exclude(session)
        return False
    if session.starts >= lifecycle.MAX_STARTS:
        lifecycle.fail(session, f"The miner died {lifecycle.MAX_STARTS} times in a row on this session", park=True)
        return False
    lifecycle.update(session, starts=session.starts + 1)
    return True


def _record_failure(sessions: Sequence[Session], error: Exception) -> None:
    if isinstance(error, OperationalError) and "disk is full" in str(error):  # which is no fault of the session's
        error = VaultUnavailableError(f"The database cannot be written: {error}")
    must_wait = isinstance(error, ModelUnavailableError | VaultUnavailableError)
    if len(sessions) > 1 and (not must_wait or isinstance(error, TooLongError)):
        return  # any of them may be the cause: they keep their count of starts, which has each tried alone
    for session in sessions:
        if must_wait:
            lifecycle.update(session, starts=0)
        else:
            lifecycle.fail(session, str(error) or type(error).__name__)
    if isinstance(error, VaultUnavailableError):
        control.start_wait(control.Hold.VAULT, 60, message=str(error))


def _extract(sessions: Sequence[Session]) -> dict[Session, Piece]:
    """Return each session's piece. The reply is kept with the sessions, so that a crash does not pay for it again."""
    pieces, unpaid = {}, []
    for session in sessions:
        pieces[session] = piece = chunks.next_piece(session)
        if session.extracted:
            rescan.sync()  # the try that died may have written a file but not its row
            unmined = list(session.messages.filter(mined=False, pk__lte=session.extracted["up_to"]).order_by("pk"))
            paid_for = [each for each in unmined if each.project_id == unmined[-1].project_id]
            pieces[session] = replace(piece, messages=paid_for)
        elif piece.is_real_dialogue:
            unpaid.append(piece)
    replies = extraction.extract_together(unpaid) if len(unpaid) > 1 else list(map(extraction.extract, unpaid))
    routing.pin(piece.session for piece in unpaid)
    with transaction.atomic():
        for piece, lessons in zip(unpaid, replies, strict=True):
            kept = [gateway.cleaned(each.model_dump(mode="json")) for each in lessons if clean(each.content).strip()]
            lifecycle.update(piece.session, extracted={"up_to": piece.messages[-1].pk, "memories": kept})
    return pieces


def _unrelated_batches(pieces: dict[Session, Piece]) -> Iterator[dict[Session, list[Note]]]:
    """Yield the sessions' notes in batches. A note that is like another session's must find that one stored."""
    batch: dict[Session, list[Note]] = {}
    for session, piece in pieces.items():
        if session.extracted and piece.messages and lifecycle.is_open(session):
            notes = extraction.notes_from(Lessons.model_validate(session.extracted).memories, piece)
            if reconcile.are_alike(notes, chain(*batch.values())):
                yield batch
                batch = {}
            batch[session] = notes
    if batch:
        yield batch


def _store(batch: dict[Session, list[Note]], first: Piece) -> None:
    """Have the sessions' notes judged together, and write each session's in its own change set."""
    fresh = {}
    for session, notes in batch.items():
        with _one_change_set(session):
            fresh[session] = reconcile.without_known(notes)
    judgements = reconcile.judge_candidates(list(chain(*fresh.values())), first.project, first.origin)
    for session, notes in fresh.items():
        with _one_change_set(session):
            reconcile.store_candidates(notes, judgements)


def _one_change_set(session: Session) -> AbstractContextManager[object]:
    return audit.action(f"the mining of session {session.short_id}", name=f"session {session.id}")

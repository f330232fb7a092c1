"""Mining one session, a piece at a time. All that it writes to the vault is one change set."""

import logging
from contextlib import AbstractContextManager
from dataclasses import replace

from memories.errors import VaultUnavailableError
from memories.safety.redaction import clean
from memories.vault import audit, rescan, vault_files
from mining import control
from mining.lessons import chunks, extraction, reconcile, statements
from mining.lessons.chunks import Piece
from mining.lessons.extraction import Lessons, project_of
from mining.llm import gateway
from mining.llm.backend import ModelError, ModelUnavailableError
from mining.llm.gateway import CallOrigin
from mining.models import Session
from mining.sessions import exclusions, lifecycle

logger = logging.getLogger(__name__)


def mine_piece(session: Session) -> None:
    """Mine the session's next piece. Its position moves only after the piece's memories are on disk."""
    if exclusions.is_excluded(session):
        lifecycle.exclude(session)
        return
    if session.starts >= lifecycle.MAX_STARTS:
        lifecycle.fail(session, f"The miner died {lifecycle.MAX_STARTS} times in a row on this session", park=True)
        return
    lifecycle.update(session, starts=session.starts + 1)
    try:
        vault_files.require()
        lifecycle.advance(session, _mine(session).messages)
        control.end_wait(control.Hold.VAULT)
    except (ModelUnavailableError, VaultUnavailableError) as error:
        logger.info("Session %s waits: %s", session.short_id, error)
        lifecycle.update(session, starts=0)
        if isinstance(error, VaultUnavailableError):
            control.start_wait(control.Hold.VAULT, 60, message=str(error))
    except Exception as error:  # the edge of a task: one bad session must not stop the rest
        logger.warning("Session %s failed: %s", session.short_id, error, exc_info=not isinstance(error, ModelError))
        lifecycle.fail(session, str(error) or type(error).__name__)


def mine_by_rules(session: Session) -> None:
    """Mine the session with no model. It stays waiting, so that the model reads it once there is one."""
    if not exclusions.is_excluded(session):
        unseen = session.messages.filter(mined=False, position__gt=session.ruled_to).order_by("pk")
        with _one_change_set(session):
            for message, lesson in list(statements.lessons_in(unseen.iterator())):
                notes = extraction.notes_from([lesson], session, Piece([message], []))
                reconcile.store_candidates(notes, project=project_of(session), ask_model=False)
    lifecycle.update(session, ruled_to=session.read_to)


def _mine(session: Session) -> Piece:
    if session.extracted:
        rescan.sync()  # the try that died may have written a file but not its row
        paid_for = session.messages.filter(mined=False, pk__lte=session.extracted["up_to"]).order_by("pk")
        piece = Piece(list(paid_for), chunks.next_piece(session).earlier)
    else:
        piece = chunks.next_piece(session)
        if piece.is_real_dialogue:
            _extract(session, piece)
    if session.extracted and piece.messages and lifecycle.is_open(session):
        notes = extraction.notes_from(Lessons.model_validate(session.extracted).memories, session, piece)
        # The extractor has had its turn at their cues and triggers.
        notes = [replace(note, triggers_checked=True) for note in notes]
        with _one_change_set(session):
            reconcile.store_candidates(
                notes, project=project_of(session), ask_model=True, origin=CallOrigin.of(session)
            )
    return piece


def _extract(session: Session, piece: Piece) -> None:
    """Ask for the piece's lessons and keep the reply with the session, so that a crash does not pay for it again."""
    lessons = [lesson for lesson in extraction.extract(session, piece) if clean(lesson.content).strip()]
    kept = [gateway.cleaned(lesson.model_dump(mode="json")) for lesson in lessons]
    lifecycle.update(session, extracted={"up_to": piece.messages[-1].pk, "memories": kept})


def _one_change_set(session: Session) -> AbstractContextManager[object]:
    return audit.action(f"the mining of session {session.short_id}", name=f"session {session.id}")

"""The django-q2 tasks. Each takes ids, reloads its rows, and is safe to run twice."""

import logging

from memories.generated import pages
from mining.conversations import ingest
from mining.lessons import enrichment, miner
from mining.models import Session

logger = logging.getLogger(__name__)


def read(*ids: str) -> None:
    for session in Session.objects.filter(id__in=ids, unread=True).order_by("modified"):
        try:
            ingest.read_session(session)
        except Exception as error:  # the edge of a task: one bad file must not stop the rest
            logger.exception("Session %s cannot be read", session.short_id)
            problem = f"it cannot be read ({type(error).__name__}; see miner.log)"
            Session.objects.filter(id=session.id).update(unread=False, problem=problem)


def mine(id: str) -> None:
    if session := Session.objects.filter(id=id, state__in=miner.OPEN).first():
        miner.mine_piece(session)
        pages.refresh()


def mine_by_rules(id: str) -> None:
    if session := Session.objects.filter(id=id, state__in=miner.OPEN).first():
        miner.mine_by_rules(session)
        pages.refresh()


def chore(purpose: str) -> None:
    enrichment.do(purpose)
    pages.refresh()

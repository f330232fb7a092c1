"""`mining.sessions` as 0.1 released it."""

from collections.abc import Iterable

from mining.conversations import lifecycle
from mining.conversations.lifecycle import BACK_OFF, MAX_ATTEMPTS, MAX_STARTS, OPEN
from mining.lessons.miner import mine_by_rules, mine_piece
from mining.models import Session

__all__ = ["BACK_OFF", "MAX_ATTEMPTS", "MAX_STARTS", "OPEN", "mine_by_rules", "mine_piece", "mine_soon", "skip"]


def mine_soon(sessions: Iterable[Session]) -> None:
    lifecycle.request(sessions)


def skip(sessions: Iterable[Session]) -> None:
    lifecycle.skip(sessions)

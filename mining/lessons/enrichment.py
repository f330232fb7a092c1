"""Model work that can wait: reconciling stored notes, writing cues and triggers, and refining playbooks."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from memories.errors import MememError
from memories.models import Memory
from memories.storage import audit
from mining import control
from mining.lessons import batches, cues, overviews, reconcile
from mining.llm import gateway
from mining.llm.failures import ModelUnavailableError
from mining.models import Purpose

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chore:
    label: str  # of its change set
    work: Callable[[], object]  # what it would work on; empty if it is not due
    run: Callable[[], None]


def _next_pending() -> list[Memory]:
    pending = batches.sendable(Memory.objects.filter(pending=True)).order_by("key")
    first = pending.first()
    return list(pending.filter(project=first.project_id)[: batches.BATCH]) if first else []


def _reconcile() -> None:
    reconcile.reconcile_pending(_next_pending())


_CHORES = {
    Purpose.RECONCILE: Chore("the comparing of new notes with known ones", _next_pending, _reconcile),
    Purpose.CUES: Chore("the writing of cues", cues.next_batch, cues.write),
    Purpose.PLAYBOOK: Chore("the writing of a playbook", overviews.next_outgrown, overviews.write),
}


def next_due() -> Purpose | None:
    for purpose, chore in _CHORES.items():
        if not control.is_waiting(purpose) and not gateway.obstacle(purpose) and chore.work():
            return purpose
    return None


def do(purpose: str) -> None:
    chore = _CHORES[Purpose(purpose)]
    # The wait starts first, so that a chore that fails in any way is not tried again at once.
    control.start_wait(purpose, reconcile.RETRY_SECONDS, doubling=True)
    try:
        with audit.action(chore.label):
            chore.run()
    except ModelUnavailableError as error:
        logger.info("The %s chore waits: %s", purpose, error)
    except MememError as error:
        logger.warning("The %s chore failed: %s", purpose, error)
        wait = control.wait(purpose)
        control.start_wait(purpose, wait.seconds if wait else 0, message=str(error))
        return
    control.end_wait(purpose)

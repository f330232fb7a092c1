"""What the miner should do next."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from memories.storage import vault
from mining import control
from mining.lessons import enrichment, miner
from mining.llm import gateway
from mining.models import Message, Purpose, Session, State

_READ_AT_ONCE = 25


@dataclass(frozen=True)
class Job:
    task: str  # a function in mining.tasks
    arguments: tuple[str, ...]


def next_job(*, only: Sequence[str] | None = None, with_chores: bool = True) -> Job | None:
    """`only` names sessions that the user asked for, which a pause does not hold back."""
    scope = Session.objects.all() if only is None else Session.objects.filter(id__in=only)
    if job := next_reading(scope.filter(_is_ripe() | Q(state=State.HISTORY))):
        return job
    if (only is None and control.is_paused()) or control.is_waiting("vault") or not vault.is_available():
        return None
    task, due = due_sessions(scope)
    if id := due.values_list("id", flat=True).first():
        return Job(task, (id,))
    purpose = enrichment.next_due() if with_chores and only is None else None
    return Job("chore", (purpose.value,)) if purpose else None


def next_reading(scope: QuerySet[Session]) -> Job | None:
    """Oldest first, so that a session is read before its forks."""
    ids = scope.filter(unread=True).order_by("modified").values_list("id", flat=True)[:_READ_AT_ONCE]
    return Job("read", tuple(ids)) if ids else None


def due_sessions(scope: QuerySet[Session]) -> tuple[str, QuerySet[Session]]:
    """The task that can be run now, and its sessions. Newest first, so that history never delays today."""
    now = timezone.now()
    # A time further off than any back-off means that the clock was set back.
    rested = Q(retry_at=None) | Q(retry_at__lte=now) | Q(retry_at__gt=now + 5 * miner.BACK_OFF)
    due = scope.filter(_is_ripe(), rested, state__in=miner.OPEN, unread=False).order_by("-modified")
    has_text = Exists(Message.objects.filter(session=OuterRef("pk"), mined=False))
    obstacle = gateway.obstacle(Purpose.EXTRACT)
    if obstacle == gateway.NO_CLI and (unruled := due.filter(has_text, ruled_to__lt=F("read_to"))).exists():
        return "mine_by_rules", unruled
    # These need no call.
    return "mine", due.filter(~has_text | Q(extracted__isnull=False)) if obstacle else due


def _is_ripe() -> Q:
    now = timezone.now()
    quiet_since = now - timedelta(seconds=settings.MEMEM.miner_settle_seconds)
    return Q(requested=True) | Q(modified__lte=quiet_since) | Q(modified__gt=now + timedelta(minutes=1))

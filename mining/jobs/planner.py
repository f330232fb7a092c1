"""What the miner should do next."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from django.conf import settings
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from memories.storage import vault
from mining import control, profiles
from mining.control import Hold
from mining.conversations import lifecycle
from mining.jobs import running
from mining.lessons import enrichment
from mining.llm import choice, gateway, ledger
from mining.models import Message, Purpose, Session, State

_READ_AT_ONCE = 25
_MINED_IN_A_ROUND = 10  # then the planner looks again, so a new session waits for no more than these
_A_PROGRAMS = Q(automated=True, wanted=False)


class Task(StrEnum):
    """The functions in mining.tasks that do a job."""

    READ = "read"
    MINE = "mine"
    MINE_BY_RULES = "mine_by_rules"
    CHORE = "chore"


@dataclass(frozen=True)
class Job:
    task: Task
    arguments: tuple[str, ...]


def watched() -> QuerySet[Session]:
    """The sessions that are worked on unasked: all but those of a profile that has uninstalled the plugin."""
    gone = profiles.uninstalled()
    if profiles.own() in gone:  # it would also pay for the sessions that have no profile
        return Session.objects.filter(profile__in=[str(each) for each in profiles.known() if each not in gone])
    return Session.objects.exclude(profile__in=[str(each) for each in gone])


def due_jobs(*, with_chores: bool) -> list[Job]:
    """The next round of work in the background."""
    with_chores = with_chores and profiles.own() not in profiles.uninstalled()
    return _round(watched(), is_paused=control.is_paused(), with_chores=with_chores)


def is_due(job: Job) -> bool:
    """While a job waited in the queue, another process may have done it, or the user may have paused."""
    if job.task == Task.READ:
        return True
    if job.task == Task.CHORE:
        return job in due_jobs(with_chores=True)
    return job in _round(watched().filter(id__in=job.arguments), is_paused=control.is_paused(), with_chores=False)


def next_job(*, only: Sequence[str] | None = None, with_chores: bool = True) -> Job | None:
    """For a command that the user runs. `only` names sessions that they asked for, which a pause does not hold back."""
    if only is None:
        others = [str(each) for each in profiles.uninstalled() if each != profiles.own()]
        jobs = _round(
            Session.objects.exclude(profile__in=others), is_paused=control.is_paused(), with_chores=with_chores
        )
    else:
        jobs = _round(Session.objects.filter(id__in=only), is_paused=False, with_chores=False)
    return jobs[0] if jobs else None


def next_reading(scope: QuerySet[Session]) -> Job | None:
    """Oldest first, so that a session is read before its forks."""
    ids = scope.filter(unread=True).order_by("modified").values_list("id", flat=True)[:_READ_AT_ONCE]
    return Job(Task.READ, tuple(ids)) if ids else None


def due_sessions(scope: QuerySet[Session]) -> tuple[Task, QuerySet[Session]]:
    """The task that can be run now, and its sessions.

    The newest go first, so that history never delays today. Those that a program ran wait until no other is due.
    """
    candidates = scope.filter(_has_rested(), state__in=lifecycle.OPEN)
    settled = _is_ripe() & Q(unread=False)
    has_text = Exists(Message.objects.filter(session=OuterRef("pk"), mined=False))
    order = F("retry_at").asc(nulls_first=True), "-modified"
    unruled = candidates.filter(settled, has_text, ruled_to__lt=F("read_to"))
    if unruled.exists() and not choice.backend_for():
        return Task.MINE_BY_RULES, unruled.order_by(*order)
    long_running = Q(id__in=running.with_a_full_piece(candidates.exclude(_is_ripe())))
    due = candidates.filter(settled | long_running)
    needs_no_call = ~has_text | Q(extracted__isnull=False)
    due = due.filter(needs_no_call | _can_be_paid_for(due)).order_by(*order)
    users = due.exclude(_A_PROGRAMS)
    return Task.MINE, users if users.exists() else due


def _round(scope: QuerySet[Session], *, is_paused: bool, with_chores: bool) -> list[Job]:
    long_running = Q(id__in=running.worth_reading(scope.exclude(_is_ripe())))
    if reading := next_reading(scope.filter(_is_ripe() | Q(state=State.HISTORY) | long_running)):
        return [reading]
    if is_paused or control.is_waiting(Hold.VAULT) or not vault.is_available():
        return []
    task, due = due_sessions(scope)
    if ids := list(due.values_list("id", flat=True)[:_MINED_IN_A_ROUND]):
        return [Job(task, (id,)) for id in ids]
    if with_chores and (purpose := enrichment.next_due()):
        return [Job(Task.CHORE, (purpose.value,))]
    return []


def _can_be_paid_for(sessions: QuerySet[Session]) -> Q:
    """One profile's outage holds back no other's sessions."""
    in_use = sessions.values_list("profile", flat=True).distinct()
    working = Q(profile__in=[profile for profile in in_use if not gateway.obstacle(Purpose.EXTRACT, profile)])
    if ledger.has_room(Purpose.EXTRACT, automated=True):
        return working
    return working & ~_A_PROGRAMS


def _is_ripe() -> Q:
    now = timezone.now()
    quiet_since = now - timedelta(seconds=settings.MEMEM.miner_settle_seconds)
    return Q(requested=True) | Q(modified__lte=quiet_since) | Q(modified__gt=now + timedelta(minutes=1))


def _has_rested() -> Q:
    """A time further off than any back-off means that the clock was set back."""
    now = timezone.now()
    return Q(retry_at=None) | Q(retry_at__lte=now) | Q(retry_at__gt=now + 5 * lifecycle.BACK_OFF)

"""What the miner should do next."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

from django.conf import settings
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from memories import projects
from memories.system.agents import connections
from memories.vault import vault_files
from mining import control, health, profiles
from mining.control import Hold
from mining.lessons import chunks, enrichment
from mining.llm import gateway, ledger, routing
from mining.llm.route import Route
from mining.models import CHAT, CLAUDE_CODE, Message, Purpose, Session, State
from mining.sessions import lifecycle

_READ_AT_ONCE = 25
_RUN_BY_A_PROGRAM = Q(automated=True, wanted=False)
_IS_URGENT = Q(urgent_to__gt=F("mined_to")) & Q(urgent_to__gt=F("ruled_to"))


class JobKind(StrEnum):
    READ = "read"
    MINE = "mine"
    MINE_BY_RULES = "mine_by_rules"
    CHORE = "chore"


@dataclass(frozen=True)
class Job:
    kind: JobKind
    arguments: tuple[str, ...]  # session ids, or a chore's purpose


def next_job(*, asked: bool = False, only: list[str] | None = None, with_chores: bool = True) -> Job | None:
    """Return what to do now: reading first, then mining, then chores.

    `asked` says that the user runs a command, so their profile needs no plugin. `only` names sessions that they asked
    for, which a pause does not hold back.
    """
    if health.unreadable_files():
        return None
    scope = watched(asked=asked) if only is None else Session.objects.filter(id__in=only)
    # Reading a live session before its file has grown enough to fill a piece would start a worker at each turn.
    live = scope.exclude(_is_ripe()).filter(unread=True, state__in=[*lifecycle.OPEN, State.COMPLETE])
    grown = [each.id for each in live if _unread_bytes(each) > _room_left(each)]
    to_read = _is_ripe() | Q(state=State.HISTORY) | Q(id__in=grown)
    if projects.has_exclusions():  # only its first lines tell whether a new session belongs in the queue at all
        to_read |= Q(state=State.WAITING, read_to=0)
    if ids := next_to_read(scope.filter(to_read)):
        return Job(JobKind.READ, ids)
    if only is None and control.is_paused():
        return None
    if control.is_waiting(Hold.VAULT) or not vault_files.is_available():
        return None
    if job := _next_mining(scope):
        return job
    is_paid_for = asked or connections() or profiles.own() not in profiles.uninstalled()
    if with_chores and only is None and is_paid_for and (purpose := enrichment.next_due()):
        return Job(JobKind.CHORE, (purpose.value,))
    return None


def watched(*, asked: bool = False) -> QuerySet[Session]:
    """Return all sessions but those of a profile that has uninstalled the plugin."""
    gone = set(profiles.uninstalled())
    if asked:
        gone.discard(profiles.own())
    left_out = Q(profile__in=list(map(str, gone)))
    if profiles.own() in gone:  # it would also pay for the sessions that have no profile
        left_out |= Q(profile="", agent__in=[CLAUDE_CODE, CHAT])
    return Session.objects.exclude(left_out)


def next_to_read(scope: QuerySet[Session]) -> tuple[str, ...]:
    """Return the ids of a batch of unread sessions. The oldest go first, so that one is read before its forks."""
    return tuple(scope.filter(unread=True).order_by("modified").values_list("id", flat=True)[:_READ_AT_ONCE])


def of_mined_agents(sessions: QuerySet[Session]) -> QuerySet[Session]:
    """Leave out the sessions of an agent that no model may read."""
    return sessions.filter(agent__in=list(filter(routing.is_mined, set(sessions.values_list("agent", flat=True)))))


def is_early(ids: Sequence[str]) -> bool:
    """Return whether these sessions are due only because a rule was said in them."""
    return not Session.objects.filter(_has_settled() | ~_IS_URGENT, id__in=ids).exists()


def _next_mining(scope: QuerySet[Session]) -> Job | None:
    """The newest session goes first, so that history never delays today. Those that a program ran go last."""
    order = F("retry_at").asc(nulls_first=True), "-modified"
    now = timezone.now()
    # A time further off than any back-off means that the clock was set back.
    has_rested = Q(retry_at=None) | Q(retry_at__lte=now) | Q(retry_at__gt=now + 5 * lifecycle.BACK_OFF)
    candidates = of_mined_agents(scope.filter(has_rested, state__in=lifecycle.OPEN)).order_by(*order)
    agents = set(candidates.values_list("agent", flat=True))
    settled = _is_ripe() & Q(unread=False)
    has_text = Exists(Message.objects.filter(session=OuterRef("pk"), mined=False))

    without_model = candidates.exclude(agent__in=list(filter(_has_model, agents)))
    if unruled := without_model.filter(settled, has_text, ruled_to__lt=F("read_to")).first():
        return Job(JobKind.MINE_BY_RULES, (unruled.id,))

    # A session that is still going on is mined in full pieces only, which costs no more than mining it whole.
    with_a_full_piece = [each.id for each in candidates.exclude(_is_ripe()) if _room_left(each) < 0]
    due = candidates.filter(settled | Q(id__in=with_a_full_piece))
    needs_no_call = ~has_text | Q(extracted__isnull=False)
    session = _first_that_can_go(due, needs_no_call)
    return Job(JobKind.MINE, _sharing_a_call(session, due.filter(settled))) if session else None


def _sharing_a_call(session: Session, due: QuerySet[Session]) -> tuple[str, ...]:
    """Return the session's id with those of the next ones that fit into its call, oldest first.

    One whose last try went wrong is mined alone, so that it cannot hold back others.
    """
    untried = due.filter(project=session.project_id, attempts=0, starts=0, extracted__isnull=True)
    if not untried.filter(id=session.id).exists() or gateway.obstacle(Purpose.EXTRACT, routing.of_session(session)):
        return (session.id,)
    key = chunks.sharing_key(session)
    others = (each for each in untried.exclude(id=session.id).iterator(50) if chunks.sharing_key(each) == key)
    queue = [session, *islice(others, chunks.SHARING_WINDOW - 1)]
    places = chunks.sharing_a_call(chunks.next_piece(each).shared_size for each in queue)
    chosen = sorted((queue[place] for place in places), key=lambda each: each.last_turn_at or each.modified)
    return tuple(each.id for each in chosen)


def _first_that_can_go(due: QuerySet[Session], needs_no_call: Q) -> Session | None:
    """Return the first session that needs no call, or whose route is open. One route holds back no other."""
    if not ledger.has_room(Purpose.EXTRACT):
        due = due.filter(needs_no_call)
    elif not ledger.has_room(Purpose.EXTRACT, automated=True):
        due = due.filter(needs_no_call | ~_RUN_BY_A_PROGRAM)
    obstacle_on = cache(partial(gateway.obstacle, Purpose.EXTRACT))
    free = set(due.filter(needs_no_call).values_list("id", flat=True))
    for session in chain(due.exclude(_RUN_BY_A_PROGRAM).iterator(50), due.filter(_RUN_BY_A_PROGRAM).iterator(50)):
        if session.id in free or not obstacle_on(routing.of_session(session)):
            return session
    return None


def _has_model(agent: str) -> bool:
    return bool(gateway.backend_for(Route(routing.program_for(agent), profiles.own())))


def _is_ripe() -> Q:
    """Match the sessions that have settled, and those in which a rule was said while early mining has credit."""
    has_credit = control.switches().early_credit >= control.EARLY_PRICE
    return _has_settled() | _IS_URGENT if has_credit else _has_settled()


def _has_settled() -> Q:
    """Match the sessions that have been quiet for long enough, or need not be."""
    now = timezone.now()
    quiet_since = now - timedelta(seconds=settings.MEMEM.miner_settle_seconds)
    return Q(requested=True) | Q(modified__lte=quiet_since) | Q(modified__gt=now + timedelta(minutes=1))


def _room_left(session: Session) -> int:
    """Return how many more characters the session's next piece can take; negative once more than a piece waits."""
    room = chunks.piece_chars()
    for message in session.messages.filter(mined=False).iterator(50):
        room -= chunks.size_of(message)
        if room < 0:  # this is asked before each job, and a live session may hold megabytes
            break
    return room


def _unread_bytes(session: Session) -> int:
    try:
        return Path(session.path).stat().st_size - session.read_to
    except OSError:
        return 0

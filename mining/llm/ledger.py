"""The record of model calls, the daily cap, and the outages that the calls show."""

from datetime import date, timedelta
from itertools import takewhile

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field

from memories.projects import excluded_folders
from memories.system import agents, clock, state
from memories.system.state import StateFile
from mining import control, profiles
from mining.llm import routing
from mining.llm.backend import Backend, ModelError
from mining.models import ModelCall, Outcome, Purpose

KEEP_DAYS = 400
# Refused before any model ran.
FREE_OUTCOMES = (Outcome.LIMIT, Outcome.LOGGED_OUT, Outcome.DENIED, Outcome.OFFLINE, Outcome.TOO_LONG)
_UNANSWERED = (Outcome.DOWN, Outcome.TIMEOUT)
_STRIKES = 3
# The first and the longest wait of each outage, in seconds. Each further failure doubles it.
_PATIENCE: dict[str, tuple[int, int]] = {
    Outcome.LIMIT: (1800, 1800),
    Outcome.LOGGED_OUT: (300, 300),
    Outcome.DENIED: (30, 900),
    Outcome.OFFLINE: (15, 600),
}


class DailyCalls(BaseModel):
    """How many calls a day has had. It is kept in a file, so that losing the database does not reset the cap."""

    day: date = Field(default_factory=timezone.localdate)
    total: int = 0


FILE = StateFile("calls.json", DailyCalls)


def today() -> QuerySet[ModelCall]:
    """Return today's calls that count towards the cap, as far as the database knows them."""
    midnight = timezone.localtime().replace(hour=0, minute=0, second=0, microsecond=0)
    calls = ModelCall.objects.filter(started__gte=midnight, started__lt=midnight + timedelta(days=1))
    return calls.exclude(outcome__in=FREE_OUTCOMES)


def calls_today() -> DailyCalls:
    """Return today's count. The file or the database may have been lost, so the one that knows of more calls wins."""
    in_rows = DailyCalls(total=today().count())
    in_file = FILE.read_or(in_rows)
    return in_file if in_file.day == in_rows.day and in_file.total > in_rows.total else in_rows


def has_room(purpose: str, *, automated: bool = False) -> bool:
    """Return whether the cap allows one more call.

    Mining leaves a fifth of the cap to briefings. Programs' sessions get a fifth, and chores only the first half.
    """
    cap: int = settings.MEMEM.daily_calls
    if automated and today().filter(automated=True).count() >= cap // 5:
        return False
    if purpose in (Purpose.CUES, Purpose.PLAYBOOK, Purpose.UNLESS):
        cap //= 2
    elif purpose != Purpose.BRIEFING and settings.MEMEM.assembly == "model":
        cap -= max(0, cap // 5 - today().filter(purpose=Purpose.BRIEFING).count())
    return calls_today().total < cap


def is_consent_known() -> bool:
    """Return whether the settings, and the files that say what may be sent and spent, can all be read."""
    files = (FILE, control.FILE, profiles.FILE, agents.FILE, routing.FILE)
    is_mistaken = settings.MEMEM.current_error() or excluded_folders.current().mistakes
    return not is_mistaken and not any(file.damage() for file in files)


def reserve(purpose: str, project: str, *, automated: bool = False) -> ModelCall | None:
    """Count a call that is about to be made, or return None if it may not be.

    Counting and writing share one lock, so two processes cannot both take the last call.
    """
    with state.lock(FILE.name):
        if not is_consent_known() or not has_room(purpose, automated=automated):
            return None
        FILE.write(DailyCalls(total=calls_today().total + 1))
        return ModelCall.objects.create(purpose=purpose, project_id=project, automated=automated)


def record_failure(call: ModelCall, backend: Backend, error: ModelError) -> bool:
    """Start the outage that a failed call shows, if any, and return whether the calls before it had shown it already.

    One wait then holds back all calls on the account. Trying each session would use up their attempts and the cap.
    """
    call.outcome, call.error = error.outcome, str(error)
    if call.outcome in FREE_OUTCOMES:
        with FILE.editing() as used:
            if used.day == timezone.localdate(call.started):
                used.total -= 1
    if call.outcome in _PATIENCE:
        first, longest = (error.retry_after, error.retry_after) if error.retry_after else _PATIENCE[call.outcome]
        control.start_wait(backend.outage, first, kind=call.outcome, message=call.error, doubling=True, longest=longest)
    call.save()
    # A briefing's short deadline says nothing of the model.
    telling = ModelCall.objects.exclude(purpose=Purpose.BRIEFING, outcome=Outcome.TIMEOUT).filter(pk__lte=call.pk)
    unanswered = list(takewhile(lambda each: each.outcome in _UNANSWERED, telling.order_by("-pk")[: _STRIKES + 1]))
    if call not in unanswered or len(unanswered) < _STRIKES:
        return False
    control.start_wait(backend.outage, 300, kind=Outcome.FAILED, message=call.error, doubling=True, longest=3600)
    return len(unanswered) > _STRIKES


def trim() -> None:
    ModelCall.objects.filter(started__lt=clock.confirmed_now() - timedelta(days=KEEP_DAYS)).delete()

"""The record of model calls, and the daily cap."""

from datetime import date, timedelta

from django.conf import settings
from django.db.models import Count, Q, QuerySet
from django.utils import timezone
from pydantic import BaseModel, ConfigDict, Field

from memories.projects import excluded_folders
from memories.system import agents, clock, state
from memories.system.state import StateFile
from mining import control, profiles
from mining.llm import routing
from mining.llm.backend import TokenUsage
from mining.models import ModelCall, Outcome, Purpose

KEEP_DAYS = 400
# Refused before any model ran.
FREE_OUTCOMES = (Outcome.LIMIT, Outcome.LOGGED_OUT, Outcome.DENIED, Outcome.OFFLINE, Outcome.TOO_LONG)


class DailyCalls(BaseModel):
    """How many calls a day has had. It is kept in a file, so that losing the database does not reset the cap."""

    model_config = ConfigDict(extra="forbid")

    day: date = Field(default_factory=timezone.localdate)
    total: int = 0
    briefings: int = 0
    automated: int = 0

    def count(self, call: ModelCall, change: int) -> None:
        self.total += change
        if call.purpose == Purpose.BRIEFING:
            self.briefings += change
        if call.automated:
            self.automated += change


FILE = StateFile("calls.json", DailyCalls)


def today() -> QuerySet[ModelCall]:
    """Return today's calls that count towards the cap, as far as the database knows them."""
    midnight = timezone.localtime().replace(hour=0, minute=0, second=0, microsecond=0)
    calls = ModelCall.objects.filter(started__gte=midnight, started__lt=midnight + timedelta(days=1))
    return calls.exclude(outcome__in=FREE_OUTCOMES)


def calls_today() -> DailyCalls:
    """Return today's counts. The file or the database may have been lost, so the one that knows of more calls wins."""
    counts = today().aggregate(
        total=Count("pk"),
        briefings=Count("pk", filter=Q(purpose=Purpose.BRIEFING)),
        of_programs=Count("pk", filter=Q(automated=True)),
    )
    in_rows = DailyCalls(total=counts["total"], briefings=counts["briefings"], automated=counts["of_programs"])
    in_file = FILE.read_or(in_rows)
    return in_file if in_file.day == in_rows.day and in_file.total > in_rows.total else in_rows


def has_room(purpose: str, *, automated: bool = False) -> bool:
    """Return whether the cap allows one more call.

    Mining leaves a fifth of the cap to briefings. Programs' sessions get a fifth, and chores only the first half.
    """
    cap: int = settings.MEMEM.daily_calls
    used = calls_today()
    if automated and used.automated >= cap // 5:
        return False
    if purpose == Purpose.BRIEFING:
        return used.total < cap
    if purpose in (Purpose.CUES, Purpose.PLAYBOOK, Purpose.UNLESS):
        return used.total < cap // 2
    for_briefings = cap // 5 if settings.MEMEM.assembly == "model" else 0
    return used.total + max(0, for_briefings - used.briefings) < cap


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
        call = ModelCall(purpose=purpose, project_id=project, automated=automated)
        used = calls_today()
        used.count(call, +1)
        FILE.write(used)
        call.save()
    return call


def complete(call: ModelCall, usage: TokenUsage, seconds: float) -> None:
    """Record how a call ended. One that was refused before any model ran is given back to the cap."""
    call.input_tokens, call.output_tokens, call.cost_usd = usage.input_tokens, usage.output_tokens, usage.cost_usd
    call.seconds = seconds
    call.save()
    if call.outcome in FREE_OUTCOMES:
        with FILE.editing() as used:
            if used.day == timezone.localdate(call.started):
                used.count(call, -1)


def trim() -> None:
    ModelCall.objects.filter(started__lt=clock.confirmed_now() - timedelta(days=KEEP_DAYS)).delete()

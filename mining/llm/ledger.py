"""The record of model calls, and the daily cap."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from mining.llm.backend import Usage
from mining.models import ModelCall, Outcome, Purpose

KEEP_DAYS = 400
# Refused before any model ran.
FREE_OUTCOMES = (Outcome.LIMIT, Outcome.LOGGED_OUT, Outcome.DENIED, Outcome.OFFLINE, Outcome.TOO_LONG)


def today() -> QuerySet[ModelCall]:
    midnight = _midnight()
    calls = ModelCall.objects.filter(started__gte=midnight, started__lt=midnight + timedelta(days=1))
    return calls.exclude(outcome__in=FREE_OUTCOMES)


def has_room(purpose: str, *, automated: bool = False) -> bool:
    """Mining leaves a fifth of the cap to briefings. Programs' sessions get a fifth, and chores only the first half."""
    cap: int = settings.MEMEM.daily_calls
    if automated and today().filter(automated=True).count() >= cap // 5:
        return False
    used = today().count()
    if purpose == Purpose.BRIEFING:
        return used < cap
    if purpose in (Purpose.CUES, Purpose.PLAYBOOK):
        return used < cap // 2
    share = cap // 5 if settings.MEMEM.assembly == "model" else 0
    return used + max(0, share - today().filter(purpose=Purpose.BRIEFING).count()) < cap


@transaction.atomic
def reserve(purpose: str, project: str, *, automated: bool = False) -> ModelCall | None:
    """Counting and writing share one write transaction, so two processes cannot both take the last call."""
    if not has_room(purpose, automated=automated):
        return None
    return ModelCall.objects.create(purpose=purpose, project=project, automated=automated)


def complete(call: ModelCall, usage: Usage, seconds: float) -> None:
    call.input_tokens, call.output_tokens, call.cost_usd = usage.input_tokens, usage.output_tokens, usage.cost_usd
    call.seconds = seconds
    call.save()


def trim() -> None:
    ModelCall.objects.filter(started__lt=timezone.now() - timedelta(days=KEEP_DAYS)).delete()


def _midnight() -> datetime:
    return timezone.localtime().replace(hour=0, minute=0, second=0, microsecond=0)

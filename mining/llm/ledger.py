"""The record of model calls, and the daily cap."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from mining.models import ModelCall, Outcome, Purpose

KEEP_DAYS = 400
FREE_OUTCOMES = (Outcome.LIMIT, Outcome.LOGGED_OUT)  # refused before any model ran


def today() -> QuerySet[ModelCall]:
    midnight = _midnight()
    calls = ModelCall.objects.filter(started__gte=midnight, started__lt=midnight + timedelta(days=1))
    return calls.exclude(outcome__in=FREE_OUTCOMES)


def has_room(purpose: str) -> bool:
    """Mining leaves a fifth of the cap to briefings, and chores use only its first half."""
    cap: int = settings.MEMEM.daily_calls
    used = today().count()
    if purpose == Purpose.BRIEFING:
        return used < cap
    if purpose in (Purpose.CUES, Purpose.PLAYBOOK):
        return used < cap // 2
    share = cap // 5 if settings.MEMEM.assembly == "model" else 0
    return used + max(0, share - today().filter(purpose=Purpose.BRIEFING).count()) < cap


@transaction.atomic
def reserve(purpose: str, project: str) -> ModelCall | None:
    """Counting and writing share one write transaction, so two processes cannot both take the last call."""
    return ModelCall.objects.create(purpose=purpose, project=project) if has_room(purpose) else None


def trim() -> None:
    ModelCall.objects.filter(started__lt=timezone.now() - timedelta(days=KEEP_DAYS)).delete()


def _midnight() -> datetime:
    return timezone.localtime().replace(hour=0, minute=0, second=0, microsecond=0)

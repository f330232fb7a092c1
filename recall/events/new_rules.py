"""Gives a context the rules that the user has stated while its session runs, there or in another session."""

from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from django.db.models import Max, Q

from memories.models import Memory
from memories.notes.note import RULE_KINDS
from recall import deliveries
from recall.events.hook_context import HookContext
from recall.models import Trigger

_MOST = 5
_STILL_BEING_MINED = timedelta(minutes=10)  # what was said this long before a session began may have missed its start


def give(hook: HookContext, revision: int) -> None:
    """Give the new rules whole. It looks for them only if the vault's `revision` has moved since it last did."""
    window = hook.window
    opened = deliveries.window(window.session).opened
    if not opened or revision <= window.rules_revision:
        return
    last_said = _last_said_at(settings.MEMEM.dir, revision)
    if not last_said or last_said < opened - _STILL_BEING_MINED:
        return
    said = Memory.objects.active().filter(project__in=hook.projects, said_by="user")
    said_here = Q(source_session__in=[window.session, window.session[:8]])
    # A fact that the user put right in this session is news only to a context that did not hear it.
    unheard = said_here & Q(said_at__lt=window.emptied or opened)
    latest = said.filter(Q(kind__in=RULE_KINDS) | unheard, said_at__gte=opened - _STILL_BEING_MINED)
    new = []
    for memory in latest.order_by("-said_at")[:_MOST]:
        is_old_news = memory.id in window.given_at and memory.said_at and memory.said_at < opened
        if not is_old_news and hook.is_needed(memory) and hook.is_for_here(memory):
            new.append(memory)
    hook.deliver_notes(Trigger.NEW_RULE, "", new)
    window.rules_revision = revision


@lru_cache(maxsize=1)
def _last_said_at(state_dir: Path, revision: int) -> datetime | None:
    """Return when the user last said what became a note, so that most sessions need no search of the vault."""
    latest: datetime | None = Memory.objects.filter(said_by="user").aggregate(latest=Max("said_at"))["latest"]
    return latest

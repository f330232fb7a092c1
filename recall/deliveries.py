"""What each context has been given. It is answered from memory, and logged without delaying the reply."""

import threading
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from memories.safety.redaction import clean
from memories.system import deferred
from recall import history
from recall.framing import Context
from recall.models import Delivery, Trigger

MAX_DELIVERIES = 5000
_CAUSE_CHARS = 300
_TRIM_EVERY = 200

_finding = threading.Lock()


@dataclass
class Window:
    """One context window: a session's own, or that of one of its subagents."""

    session: str
    agent: str
    seen: set[str] = field(default_factory=set)  # the notes that it has whole
    greeted: bool = False  # the session has had its banner
    started: bool = False  # this context has had its standing notes
    briefed: bool = False  # the session has had a real prompt
    folder: str = ""  # where it last was
    lock: threading.Lock = field(default_factory=threading.Lock)  # parallel tool calls fire hooks at once
    given_at: dict[str, datetime] = field(default_factory=dict)  # every note that it has, whole or by title
    guarded: set[str] = field(default_factory=set)  # the guards that have stopped a call
    checked_revision: int = -1  # of the vault, when it was last searched for changes to `given_at`
    follows: str = ""  # the session that was cleared to make way for this one
    introduced: bool = False  # it has been told what these notes are
    logged: bool = True

    def empty(self) -> None:
        """`given_at` stays, as a summary may carry a note along."""
        self.seen, self.guarded, self.introduced = set(), set(), False

    def give(self, trigger: str, project: str, cause: str, context: Context, at: datetime | None = None) -> None:
        """`at` is a time before the notes were read, so that any later change to them is noticed."""
        delivery = Delivery(
            timestamp=at or timezone.now(),
            session=self.session,
            agent=self.agent,
            project_id=project,
            trigger=trigger,
            ids=context.ids,
            listed=context.listed,
            withdrawn=context.withdrawn,
            text=context.text,
        )
        self._take(delivery)
        if self.logged:
            start = cause[:20_000]
            deferred.submit(lambda: _log(delivery, start))

    def _take(self, delivery: Delivery) -> None:
        trigger = delivery.trigger
        if trigger == Trigger.RESET:
            self.empty()
        self.introduced |= bool(delivery.ids or delivery.listed)
        for id in delivery.withdrawn:
            self.seen.discard(id)
            self.given_at.pop(id, None)
        self.seen.update(delivery.ids)
        self.given_at = dict.fromkeys([*delivery.ids, *delivery.listed], delivery.timestamp) | self.given_at
        if trigger == Trigger.GUARD:
            self.guarded.update(delivery.ids, delivery.listed)
        self.greeted |= trigger in (Trigger.START, Trigger.BRIEFING)
        self.started |= trigger in (Trigger.START, Trigger.LATE_START, Trigger.RESET)
        self.briefed |= trigger == Trigger.BRIEFING


def window(session: str, agent: str = "") -> Window:
    with _finding:
        return _window(settings.MEMEM.dir, session, agent) if session else Window("", "")


def trim() -> None:
    history.trim()
    if newest := Delivery.objects.order_by("-pk").values_list("pk", flat=True).first():
        Delivery.objects.filter(pk__lte=newest - MAX_DELIVERIES).delete()


@lru_cache(maxsize=500)
def _window(state_dir: Path, session: str, agent: str) -> Window:
    found = Window(session, agent)
    for delivery in Delivery.objects.filter(session=session, agent=agent).defer("text", "cause").order_by("pk"):
        found._take(delivery)
    return found


def _log(delivery: Delivery, cause: str) -> None:
    delivery.cause = " ".join(clean(cause).split())[:_CAUSE_CHARS]
    delivery.save()
    if delivery.pk % _TRIM_EVERY == 0:
        trim()

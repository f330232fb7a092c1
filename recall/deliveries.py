"""What each context has been given. It is answered from memory, and logged without delaying the reply."""

import threading
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from django.conf import settings

from memories.safety.redaction import clean
from memories.system import deferred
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
    seen: set[str] = field(default_factory=set)
    greeted: bool = False  # the session has had its banner
    started: bool = False  # this context has had its standing notes
    briefed: bool = False  # the session has had a real prompt
    folder: str = ""  # where it began
    lock: threading.Lock = field(default_factory=threading.Lock)  # parallel tool calls fire hooks at once

    def give(self, trigger: str, project: str, cause: str, context: Context) -> None:
        self._take(trigger, context.ids)
        delivery = Delivery(
            session=self.session,
            agent=self.agent,
            project=project,
            trigger=trigger,
            ids=context.ids,
            text=context.text,
        )
        start = cause[:20_000]
        deferred.submit(lambda: _log(delivery, start))

    def _take(self, trigger: str, ids: list[str]) -> None:
        if trigger == Trigger.RESET:
            self.seen = set()
        self.seen.update(ids)
        self.greeted |= trigger in (Trigger.START, Trigger.BRIEFING)
        self.started |= trigger in (Trigger.START, Trigger.RESET)
        self.briefed |= trigger == Trigger.BRIEFING


def window(session: str, agent: str = "") -> Window:
    with _finding:
        return _window(settings.MEMEM.dir, session, agent) if session else Window("", "")


def trim() -> None:
    if newest := Delivery.objects.order_by("-pk").values_list("pk", flat=True).first():
        Delivery.objects.filter(pk__lte=newest - MAX_DELIVERIES).delete()


@lru_cache(maxsize=500)
def _window(state_dir: Path, session: str, agent: str) -> Window:
    found = Window(session, agent)
    logged = Delivery.objects.filter(session=session, agent=agent).order_by("pk")
    for trigger, ids in logged.values_list("trigger", "ids"):
        found._take(trigger, ids)
    return found


def _log(delivery: Delivery, cause: str) -> None:
    delivery.cause = " ".join(clean(cause).split())[:_CAUSE_CHARS]
    delivery.save()
    if delivery.pk % _TRIM_EVERY == 0:
        trim()

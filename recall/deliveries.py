"""What each context has been given, and why. Hooks read it from memory, and log it without delaying the reply."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import lru_cache, partial
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from memories.checks.rules import RuleCheck, Work
from memories.curation import usage
from memories.errors import MememError, NotFoundError
from memories.models import Memory, Revision
from memories.safety.redaction import clean, clean_output
from memories.system import deferred
from mining.sessions import privacy
from recall.framing import FramedText
from recall.models import Delivery, Trigger, Visit

MAX_DELIVERIES = 5000
_CAUSE_CHARS = 300
_ID_CHARS = 200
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
    transcript: tuple[str, str] = ("", "")  # its agent and its path
    folder: str = ""  # where it last was
    lock: threading.Lock = field(default_factory=threading.Lock)  # parallel tool calls fire hooks at once
    given_at: dict[str, datetime] = field(default_factory=dict)  # every note that it has, whole or by title
    # By a call's digest and a guard's id, the id of the call that was stopped.
    stopped: dict[tuple[str, str], str] = field(default_factory=dict)
    overruled: set[tuple[str, str]] = field(default_factory=set)  # those of them that have run since
    reminded: set[str] = field(default_factory=set)  # the rules whose break it has been told of
    to_remind: list[RuleCheck] = field(default_factory=list)  # the rules that its last call broke
    work: Work = field(default_factory=Work)  # in the session's own window only
    checked_revision: int = -1  # of the vault, when it was last searched for changes to `given_at`
    rules_revision: int = -1  # and when it was last searched for new rules
    opened: datetime | None = None  # when memem first met it
    emptied: datetime | None = None  # when it last began afresh, which is when the agent loads its instruction files
    read: set[str] = field(default_factory=set)  # the files that the agent has read since
    fitted: set[str] = field(default_factory=set)  # the notes that a prompt or a command has come close to
    recorded: dict[tuple[date, str], dict[str, float]] = field(default_factory=dict)  # those, by day and project
    in_use: set[str] = field(default_factory=set)  # the notes that it has marked as still needed
    follows: str = ""  # the session that was cleared to make way for this one
    introduced: bool = False  # it has been told what these notes are
    last_prompt: str = ""
    answered: bool = False  # a one-shot run has had its prompt, so any other is a hook's reason to go on
    logged: bool = True

    def clear(self) -> None:
        """Forget what it was given. `given_at` stays, as a summary may carry a note along."""
        self.emptied = None
        self.seen = set()
        self.stopped = {}
        self.overruled = set()
        self.reminded = set()
        self.read = set()
        self.rules_revision = -1
        self.introduced = False

    def record(self, trigger: str, project: str, cause: str, given: FramedText, at: datetime, call: str = "") -> None:
        """Record a delivery. `at` is before the notes were read, so that any later change to them is noticed."""
        delivery = Delivery(
            timestamp=at,
            session=self.session,
            agent=self.agent,
            project_id=project,
            trigger=trigger,
            ids=given.ids,
            listed=given.listed,
            withdrawn=given.withdrawn,
            text=given.text,
            quoted=given.quoted,
            call=call,
        )
        self._apply(delivery)
        if self.logged:
            start = cause[:20_000]
            deferred.submit(lambda: _log(delivery, start, *self.transcript))

    def record_matches(self, project: str, confidences: Mapping[str, float]) -> None:
        """Record that the session works in the project, and how surely each of these notes fitted something in it."""
        self.fitted.update(confidences)
        occasion = timezone.localdate(), project
        known = self.recorded.get(occasion, {})
        surer = {id: fit for id, fit in confidences.items() if fit > known.get(id, 0)}
        if self.logged and self.session and (surer or occasion not in self.recorded):
            self.recorded[occasion] = known | surer
            deferred.submit(partial(_log_visit, self.session, project, surer))

    def _apply(self, delivery: Delivery) -> None:
        trigger = delivery.trigger
        if trigger == Trigger.RESET:
            self.clear()
        self.introduced |= bool(delivery.ids or delivery.listed)
        for id in delivery.withdrawn:
            self.seen.discard(id)
            self.given_at.pop(id, None)
        self.seen.update(delivery.ids)
        self.given_at = dict.fromkeys([*delivery.ids, *delivery.listed], delivery.timestamp) | self.given_at
        if trigger == Trigger.GUARD:
            self.stopped |= {(delivery.call, id): "" for id in (*delivery.ids, *delivery.listed)}
        self.greeted |= trigger in (Trigger.START, Trigger.BRIEFING)
        self.opened = self.opened or delivery.timestamp
        if trigger in (Trigger.START, Trigger.LATE_START, Trigger.RESET):
            self.started, self.emptied = True, delivery.timestamp
        self.briefed |= trigger == Trigger.BRIEFING


def window(session: str, agent: str = "") -> Window:
    """Return a context's window, rebuilt from the log if this process has not met it."""
    if not session:
        return Window("", "")
    with _finding:
        return _window(settings.MEMEM.dir, session[:_ID_CHARS], agent[:_ID_CHARS])


def trim() -> None:
    """Delete all but the latest deliveries and visits."""
    for model in (Delivery, Visit):
        if newest := model.objects.order_by("-pk").values_list("pk", flat=True).first():
            model.objects.filter(pk__lte=newest - MAX_DELIVERIES).delete()


@lru_cache(maxsize=500)
def _window(state_dir: Path, session: str, agent: str) -> Window:
    found = Window(session, agent)
    for delivery in Delivery.objects.filter(session=session, agent=agent).defer("text", "cause").order_by("pk"):
        found._apply(delivery)
    if not found.given_at:  # so no earlier change concerns it
        found.checked_revision = Revision.current()
    return found


def _log(delivery: Delivery, cause: str, agent: str, transcript: str) -> None:
    if cause:
        cause = privacy.echoes_in(agent, transcript).hide(cause)
    cause = clean_output(cause) if delivery.trigger == Trigger.ERROR else clean(cause)
    delivery.cause = " ".join(cause.split())[:_CAUSE_CHARS]
    delivery.save()
    if delivery.pk % _TRIM_EVERY == 0:
        trim()


def _log_visit(session: str, project: str, confidences: dict[str, float]) -> None:
    usage.record_work_day(project)
    visit, _ = Visit.objects.get_or_create(session=session, project_id=project)
    surer = {id: round(fit, 2) for id, fit in confidences.items() if fit > visit.matches.get(id, 0)}
    Visit.objects.filter(pk=visit.pk).update(matches=visit.matches | surer)


# The log, as `memem why` and a session's page show it


@dataclass(frozen=True)
class GivenNote:
    id: str
    title: str  # as it is now; empty if the note is gone
    how: str  # "whole", "title" or "withdrawn"
    key: int | None  # its row, for a link


@dataclass(frozen=True)
class Given:
    time: datetime
    trigger: str
    occasion: str  # the trigger, in words
    cause: str
    subagent: str
    project: str
    notes: list[GivenNote]
    text: str


def given_to(session: str) -> list[Given]:
    """Return what a session and its subagents were given, in order."""
    deliveries = list(Delivery.objects.filter(session=session).exclude(text="", ids=[], listed=[]).order_by("pk"))
    ids = {id for each in deliveries for id in (*each.ids, *each.listed, *each.withdrawn)}
    memories = Memory.objects.in_bulk(list(ids), field_name="id")
    return [_given(each, memories) for each in deliveries]


def find_session(start: str = "") -> str:
    """Return the id of the session that starts so, or of the one that a hook last came from."""
    sessions = Delivery.objects.exclude(session="").values_list("session", flat=True)
    if not start:
        return sessions.order_by("-pk").first() or ""
    found = set(sessions.filter(session__startswith=start))
    if start in found:
        return start
    if len(found) > 1:
        raise MememError(f"More than one session starts with {start}; give more of its id")
    if not found:
        raise NotFoundError(f"No session that starts with {start[:40]!r} is in the log of what was given")
    return found.pop()


def _given(delivery: Delivery, memories: dict[str, Memory]) -> Given:
    notes = []
    for how, ids in (("withdrawn", delivery.withdrawn), ("whole", delivery.ids), ("title", delivery.listed)):
        for id in ids:
            memory = memories.get(id)
            notes.append(GivenNote(id, memory.title, how, memory.key) if memory else GivenNote(id, "", how, None))
    return Given(
        time=delivery.timestamp,
        trigger=delivery.trigger,
        occasion=delivery.get_trigger_display(),
        cause=delivery.cause,
        subagent=delivery.agent,
        project=delivery.project_id,
        notes=notes,
        text=delivery.text,
    )

"""The report: what keeps being asked, what keeps failing, how rules fare, and what memem cost. It needs no model."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, TypeVar

from django.db.models import Count, Max, Min, Model, Q, QuerySet, Sum
from django.db.models.functions import Length

from memories import projects
from memories.errors import NotFoundError
from memories.models import Event, Memory
from memories.vault import audit
from mining.habits import counting, groups
from mining.habits.groups import Group
from mining.llm import ledger
from mining.models import ModelCall, Occurrence, Session, TurnKind
from mining.sessions import messages
from recall import framing, rule_log
from recall.models import Delivery, RuleEvent
from recall.transcripts import start_of

MOST = 100  # in each list
GIVEN = "given"  # the key of the sessions that memem gave something to
_TEXT_CHARS = 300
_IS_FAILURE = Q(message__kind=TurnKind.FAILURE)
_ENOUGH_TO_TELL = 2  # sessions in which it would have come since its note, at the old rate

Row = TypeVar("Row", bound=Model)
IsShown = Callable[[str, str], bool]  # takes a project and a session


@dataclass(frozen=True)
class Trend:
    """In how many sessions something came before its note was written, and since, out of how many."""

    before: int
    of_before: int
    after: int
    of_after: int

    def __str__(self) -> str:
        expected = self.of_after * self.before / max(self.of_before, 1)
        if expected < _ENOUGH_TO_TELL and self.after < _ENOUGH_TO_TELL:
            verdict = "too early to tell"
        else:
            verdict = "rarer" if self.after < expected else "no rarer"
        return f"{verdict}: {self.before} of {self.of_before} sessions before, {self.after} of {self.of_after} since"


@dataclass(frozen=True)
class Recurring:
    key: str  # which `sessions_behind` takes
    project: str
    text: str
    sessions: int
    examples: list[str]
    note: str  # the id of the note that stands for it, if any
    trend: Trend | None


@dataclass(frozen=True)
class Rule:
    id: str
    title: str
    kept: int
    broken: int
    stopped: int


@dataclass(frozen=True)
class Cost:
    calls: int
    input_tokens: int
    output_tokens: int
    characters: int  # given to agents, as far back as the log of that goes
    sessions: int  # that were given them


@dataclass(frozen=True)
class Report:
    project: str | None
    since: date | None
    sessions: int
    requests: list[Recurring]
    failures: list[Recurring]
    rules: list[Rule]
    cost: Cost


@dataclass(frozen=True)
class Occasion:
    session: str
    time: datetime
    what: str
    title: str = ""  # the session's
    turn: int = 0
    is_stored: bool = True  # a hook may know of a session whose transcript has not been read


def report(
    project: str | None,
    since: date | None = None,
    *,
    most: int = MOST,
    count: bool = True,
    is_shown: IsShown | None = None,
) -> Report:
    """Report on a project, or on all. Without `count`, what the miner has yet to count is left out."""
    project = projects.canonical(project) if project else None
    start = start_of(since) if since else None
    names = [project] if project else counting.projects_of(counting.countable())
    found = []
    for name in names:
        while count and not projects.is_project_excluded(name) and counting.count_some(name):
            pass
        found += groups.counted(name, 2, having=_of_largest_groups(name, start, most))
    found = [each for each in (_part_of(group, start, is_shown) for group in found) if len(each.sessions) > 1]
    found.sort(key=lambda group: len(group.sessions), reverse=True)
    began = {name: _beginnings(name) for name in names}
    requests = [each for each in found if not each.is_failure][:most]
    failures = [each for each in found if each.is_failure][:most]
    said = counting.countable(project or "").filter(**({"said_at__gte": start} if start else {}))
    return Report(
        project=project,
        since=since,
        sessions=len({id for name in names for id in began[name]} & set(said.values_list("session", flat=True))),
        requests=[_recurring(each, began[each.project]) for each in requests],
        failures=[_recurring(each, began[each.project]) for each in failures],
        rules=_rules(project, start, is_shown)[:most],
        cost=_cost(project, start),
    )


def sessions_behind(
    key: str, project: str | None, since: date | None = None, *, is_shown: IsShown | None = None
) -> list[Occasion]:
    """Return the sessions behind a count, the latest first. `key` is a row's, a rule's id, or GIVEN."""
    start = start_of(since) if since else None
    if key == GIVEN:
        given = _deliveries(project, start).values_list("session").annotate(Max("timestamp"), size=Sum(Length("text")))
        return _titled([(session, time, f"{size:,} characters") for session, time, size in given], is_shown)
    if group := _group(key):
        first = {each.message.session_id: each for each in reversed(_part_of(group, start, is_shown).occurrences)}
        return [
            Occasion(session, each.message.said_at, _short(each.text), each.message.session.title, each.message.pk)
            for session, each in first.items()
        ]
    events = _within(RuleEvent.objects.filter(memory_id__startswith=key), "timestamp", project, start)
    if len(key) < 8 or not events.exists():
        raise NotFoundError(f"Nothing in the report has the key {key[:40]!r}.")
    rows = events.values_list("session", "outcome").annotate(Max("timestamp"), Count("pk"))
    return _titled([(session, time, f"{outcome}: {times}") for session, outcome, time, times in rows], is_shown)


def _of_largest_groups(project: str, start: datetime | None, most: int) -> QuerySet[Occurrence]:
    """Return the occurrences of the largest groups of each kind, so that the rest need not be loaded."""
    occurrences = Occurrence.objects.filter(message__in=counting.countable(project)).exclude(leader=None)
    if start:
        occurrences = occurrences.filter(message__said_at__gte=start)
    leaders: list[int] = []
    for of_a_kind in (occurrences.filter(_IS_FAILURE), occurrences.exclude(_IS_FAILURE)):
        sizes = of_a_kind.values("leader").annotate(size=Count("message__session", distinct=True))
        leaders += [each["leader"] for each in sizes.order_by("-size", "leader")[:most]]
    return Occurrence.objects.filter(leader__in=leaders)


def _group(key: str) -> Group | None:
    number = key.removeprefix("r")
    if number == key or not (number.isascii() and number.isdecimal() and len(number) < 18):
        return None
    members = Occurrence.objects.filter(leader=int(number))
    for name in counting.projects_of(counting.countable().filter(pk__in=members.values("message"))):
        for group in groups.counted(name, 1, having=members):
            return group
    return None


def _part_of(group: Group, start: datetime | None, is_shown: IsShown | None) -> Group:
    kept = [each for each in group.occurrences if not start or each.message.said_at >= start]
    if is_shown:
        kept = [each for each in kept if is_shown(group.project, each.message.session_id)]
    return Group(group.id, group.project, kept)


def _beginnings(project: str) -> dict[str, datetime]:
    """Return when each of the project's sessions began."""
    if projects.is_project_excluded(project):
        return {}
    return dict(counting.countable(project).order_by().values_list("session").annotate(Min("said_at")))


def _recurring(group: Group, began: dict[str, datetime]) -> Recurring:
    note = group.note
    return Recurring(
        key=f"r{group.id}",
        project=group.project,
        text=_short(group.text),
        sessions=len(group.sessions),
        examples=[_short(each.text) for each in group.examples()],
        note=note.id if note else "",
        trend=_trend(group, note, began) if note else None,
    )


def _trend(group: Group, note: Memory, began: dict[str, datetime]) -> Trend:
    """Compare all its sessions, whatever the report's period, by whether they began with the note there."""
    # A note's own date is that of the conversation, which may be long before it was written.
    saved = Event.objects.filter(op=audit.SAVE, memory_id=group.memory_id).order_by("pk").first()
    written = saved.timestamp if saved else start_of(note.created)
    came_in = set(Occurrence.objects.filter(leader=group.id).values_list("message__session", flat=True))
    after = {session for session, time in began.items() if time > written}
    before = began.keys() - after
    return Trend(len(came_in & before), len(before), len(came_in & after), len(after))


def _rules(project: str | None, start: datetime | None, is_shown: IsShown | None) -> list[Rule]:
    counts = rule_log.counts(project=project, since=start)
    notes = Memory.objects.active().in_bulk([each.id for each in counts], field_name="id")
    if is_shown:
        notes = {id: note for id, note in notes.items() if is_shown(note.project_id, note.source_session)}
    return [
        Rule(each.id, notes[each.id].title, each.kept, each.broken, each.stopped) for each in counts if each.id in notes
    ]


def _cost(project: str | None, start: datetime | None) -> Cost:
    calls = _within(ModelCall.objects.exclude(outcome__in=ledger.FREE_OUTCOMES), "started", project, start)
    spent = calls.aggregate(sent=Sum("input_tokens", default=0), received=Sum("output_tokens", default=0))
    given = _deliveries(project, start).aggregate(
        characters=Sum(Length("text"), default=0), sessions=Count("session", distinct=True)
    )
    return Cost(calls.count(), spent["sent"], spent["received"], given["characters"], given["sessions"])


def _deliveries(project: str | None, start: datetime | None) -> QuerySet[Delivery]:
    return _within(Delivery.objects.exclude(text=""), "timestamp", project, start)


def _within(rows: QuerySet[Row], time_field: str, project: str | None, start: datetime | None) -> QuerySet[Row]:
    wanted: dict[str, Any] = {"project__in": messages.names_of(project)} if project else {}
    if start:
        wanted[f"{time_field}__gte"] = start
    return rows.filter(**wanted)


def _titled(rows: list[tuple[str, datetime, str]], is_shown: IsShown | None) -> list[Occasion]:
    stored = Session.objects.filter(id__in={session for session, _, _ in rows}).values_list("id", "project", "title")
    titles = {id: title if not is_shown or is_shown(project, id) else "" for id, project, title in stored}
    found = [Occasion(id, time, what, titles.get(id, ""), is_stored=id in titles) for id, time, what in rows]
    return sorted(found, key=lambda each: each.time, reverse=True)


def _short(text: str) -> str:
    return framing.shortened(text, _TEXT_CHARS)

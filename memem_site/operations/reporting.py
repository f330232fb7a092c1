"""The report: what keeps being asked, what keeps failing, how rules fare, and what memem cost. It needs no model."""

import re
from dataclasses import dataclass
from datetime import date, datetime
from operator import itemgetter
from typing import TypeVar

from django.db.models import Count, IntegerField, Max, Min, Model, Q, QuerySet, Sum
from django.db.models.functions import Greatest, Length
from django.template.defaultfilters import pluralize
from django.utils import timezone

from memories import projects
from memories.errors import NotFoundError
from memories.models import Event, Memory
from memories.vault import audit
from mining.habits import counting
from mining.habits.counting import Group
from mining.llm import ledger
from mining.llm.asker import THE_USER, Asker
from mining.models import ModelCall, Occurrence, Session, TurnKind
from mining.sessions import messages
from recall import framing, rule_log
from recall.models import Delivery, RuleEvent
from recall.transcripts import start_of

_CHARS_GIVEN = Greatest(Length("text"), "quoted", output_field=IntegerField())
MOST = 100  # in each list
GIVEN = "given"  # the key of the sessions that memem gave something to
_TEXT_CHARS = 300
_FOLDERS = re.compile(r"(?<!\S)(?:[\w.~-]*/){3,}")  # in a terminal they would leave no room for the error
_IS_FAILURE = Q(message__kind=TurnKind.FAILURE)
_ENOUGH_TO_TELL = 2  # sessions in which it would have come since its note, at the old rate

Row = TypeVar("Row", bound=Model)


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

    @property
    def lists(self) -> dict[str, list[Recurring]]:
        return {"You keep asking for": self.requests, "What keeps failing": self.failures}

    def __str__(self) -> str:
        period = f" since {self.since}" if self.since else ""
        lines = [f"{self.project or 'All projects'}: {self.sessions:,} session{pluralize(self.sessions)}{period}"]
        for heading, rows in self.lists.items():
            lines += ["", f"{heading} (sessions, key)"]
            width = max((len(row.key) for row in rows), default=0)
            for row in rows:
                project = "" if self.project else f"{row.project}: "
                lines.append(f"{row.sessions:5}  {row.key:{width}}  {project}{_FOLDERS.sub('…/', row.text)}")
                if row.note:
                    lines.append(f"       note {row.note:.8}, {row.trend}")
            if not rows:
                lines.append("  Nothing has come in two sessions.")
        rules = [f"{each.kept:5} {each.broken:4} {each.stopped:4}  {each.id:.8}  {each.title}" for each in self.rules]
        cost = self.cost
        lines += [
            "\nRules (kept, broken, stopped, key)",
            "\n".join(rules) or "  No rule has been due.",
            "\nCost",
            f"  {cost.calls:,} model call{pluralize(cost.calls)}, "
            f"{cost.input_tokens:,} tokens in and {cost.output_tokens:,} out",
            f"  {cost.characters:,} characters given to {cost.sessions:,} session{pluralize(cost.sessions)}"
            f" (key: {GIVEN})",
            "\n`memem report --open KEY` lists the sessions behind a count.",
            "`memem report --learn` makes notes of a project's top five, in one call.",
        ]
        return "\n".join(lines)


@dataclass(frozen=True)
class Occasion:
    session: str
    time: datetime
    what: str
    title: str = ""  # the session's
    turn: int = 0
    is_stored: bool = True  # a hook may know of a session whose transcript has not been read

    def __str__(self) -> str:
        turn = f"  turn {self.turn}" if self.turn else ""
        return f"{timezone.localdate(self.time)}  {self.session:.8}{turn}  {self.title}\n    {self.what}"


def report(
    project: str | None, since: date | None = None, *, most: int = MOST, count: bool = True, asker: Asker = THE_USER
) -> Report:
    """Report on a project, or on all. Without `count`, what the miner has yet to count is left out."""
    project, start = _scope(project, since)
    names = [project] if project else counting.projects_of(counting.countable())
    found: list[Group] = []
    sessions = 0
    for name in names:
        if projects.is_project_excluded(name):
            continue
        while count and counting.count_some(name):
            pass
        sessions += counting.countable(name).filter(said_at__gte=start).values("session").distinct().count()
        for whole in counting.counted(name, 2, having=_of_largest_groups(name, start, most)):
            group = _part_of(whole, start, asker)
            if len(group.sessions) > 1:
                found.append(group)
    found.sort(key=lambda group: len(group.sessions), reverse=True)
    requests = [each for each in found if not each.is_failure]
    failures = [each for each in found if each.is_failure]
    return Report(
        project=project,
        since=since,
        sessions=sessions,
        requests=list(map(_recurring, requests[:most])),
        failures=list(map(_recurring, failures[:most])),
        rules=_rules(project, start, asker)[:most],
        cost=_cost(project, start),
    )


def sessions_behind(
    key: str, project: str | None, since: date | None = None, *, asker: Asker = THE_USER
) -> list[Occasion]:
    """Return the sessions behind a count, the latest first. `key` is a row's, a rule's id, or GIVEN."""
    project, start = _scope(project, since)
    if key == GIVEN:
        given = _deliveries(project, start).values_list("session").annotate(Max("timestamp"), size=Sum(_CHARS_GIVEN))
        return _titled([(session, time, f"{size:,} characters") for session, time, size in given], asker)
    if re.fullmatch("r[0-9]{1,17}", key):
        members = Occurrence.objects.filter(leader=int(key[1:]))
        for name in counting.projects_of(counting.countable().filter(pk__in=members.values("message"))):
            for group in counting.counted(name, 1, having=members):
                first = {each.message.session_id: each for each in reversed(_part_of(group, start, asker).occurrences)}
                return [
                    Occasion(id, each.message.said_at, _in_context(each), each.message.session.title, each.message.pk)
                    for id, each in first.items()
                ]
    events = _of(project, RuleEvent.objects.filter(memory_id__startswith=key, timestamp__gte=start))
    if len(key) < 8 or not events.exists():
        raise NotFoundError(f"Nothing in the report has the key {key[:40]!r}.")
    rows = events.values_list("session", "outcome").annotate(Max("timestamp"), Count("pk"))
    return _titled([(session, time, f"{outcome}: {times}") for session, outcome, time, times in rows], asker)


def _in_context(occurrence: Occurrence) -> str:
    """Return a request, or an error's line with the call that it came from."""
    message = occurrence.message
    return _short(f"{occurrence.text} ← {message.about}" if message.kind == TurnKind.FAILURE else occurrence.text)


def _scope(project: str | None, since: date | None) -> tuple[str | None, datetime]:
    """Return the project's present name, or None for all, and the start of the period."""
    return projects.canonical(project) if project else None, start_of(since or date(1970, 1, 1))


def _of_largest_groups(project: str, start: datetime, most: int) -> QuerySet[Occurrence]:
    """Return the occurrences of the largest groups of each kind, so that the rest need not be loaded."""
    said = counting.countable(project).filter(said_at__gte=start)
    occurrences = Occurrence.objects.filter(message__in=said).exclude(leader=None)
    leaders: list[int | None] = []
    for of_a_kind in (occurrences.filter(_IS_FAILURE), occurrences.exclude(_IS_FAILURE)):
        sizes = of_a_kind.values("leader").annotate(size=Count("message__session", distinct=True))
        leaders += sizes.order_by("-size", "leader").values_list("leader", flat=True)[:most]
    return Occurrence.objects.filter(leader__in=leaders)


def _part_of(group: Group, start: datetime, asker: Asker) -> Group:
    """Return the group as far as it lies in the period, and may be shown."""
    kept = []
    for each in group.occurrences:
        if each.message.said_at >= start and asker.may_read(group.project, each.message.session_id):
            kept.append(each)
    return Group(group.id, group.project, kept)


def _recurring(group: Group) -> Recurring:
    note = group.note
    return Recurring(
        key=f"r{group.id}",
        project=group.project,
        text=_short(group.text),
        sessions=len(group.sessions),
        examples=[_short(each.text) for each in group.examples()],
        note=note.id if note else "",
        trend=_trend(group, note) if note else None,
    )


def _trend(group: Group, note: Memory) -> Trend:
    """Compare all its sessions, whatever the report's period, by whether they began with the note there."""
    # A note's own date is that of the conversation, which may be long before it was written.
    saved = Event.objects.filter(op=audit.SAVE, memory_id=group.memory_id).order_by("pk").first()
    written = saved.timestamp if saved else start_of(note.created)
    came_in = set(Occurrence.objects.filter(leader=group.id).values_list("message__session", flat=True))
    sessions = counting.countable(group.project).order_by().values("session").annotate(began=Min("said_at"))
    before = set(sessions.filter(began__lte=written).values_list("session", flat=True))
    after = set(sessions.filter(began__gt=written).values_list("session", flat=True))
    return Trend(len(came_in & before), len(before), len(came_in & after), len(after))


def _rules(project: str | None, start: datetime, asker: Asker) -> list[Rule]:
    rules = []
    for each in rule_log.rule_counts(project=project, since=start):
        note = Memory.objects.active().filter(id=each.id).first()
        if note and asker.may_see(note):
            rules.append(Rule(each.id, note.title, each.kept, each.broken, each.stopped))
    return rules


def _cost(project: str | None, start: datetime) -> Cost:
    calls = _of(project, ModelCall.objects.filter(started__gte=start).exclude(outcome__in=ledger.FREE_OUTCOMES))
    spent = calls.aggregate(sent=Sum("input_tokens", default=0), received=Sum("output_tokens", default=0))
    given = _deliveries(project, start).aggregate(
        characters=Sum(_CHARS_GIVEN, default=0), sessions=Count("session", distinct=True)
    )
    return Cost(calls.count(), spent["sent"], spent["received"], given["characters"], given["sessions"])


def _deliveries(project: str | None, start: datetime) -> QuerySet[Delivery]:
    return _of(project, Delivery.objects.filter(timestamp__gte=start).exclude(text=""))


def _of(project: str | None, rows: QuerySet[Row]) -> QuerySet[Row]:
    return rows.filter(project__in=messages.names_of(project)) if project else rows


def _titled(rows: list[tuple[str, datetime, str]], asker: Asker) -> list[Occasion]:
    found = []
    for id, time, what in sorted(rows, key=itemgetter(1), reverse=True):
        session = Session.objects.filter(id=id).only("project", "title").first()
        title = session.title if session and asker.may_read(session.project_id, id) else ""
        found.append(Occasion(id, time, what, title, is_stored=bool(session)))
    return found


def _short(text: str) -> str:
    return framing.shortened(text, _TEXT_CHARS)

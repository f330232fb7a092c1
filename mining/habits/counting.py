"""Counting what a project's user keeps asking for, and what keeps failing there.

Each request and each cause of a failure joins the group of its like, or begins one.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING

from django.db import connection, transaction
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Window
from django.db.models.functions import RowNumber

from memories import projects
from memories.checks.output import cause_of
from memories.models import Memory
from memories.search import chains, semantic
from memories.search.languages import Script
from memories.search.terms import keywords_in, script_share, weights
from memories.system import state
from mining.habits.spans import gist, is_telling, spans_in, without_name
from mining.models import Message, Occurrence, Role, State, TurnKind
from mining.sessions.messages import names_of

if TYPE_CHECKING:
    from memories.search.embedder import Embedder

_BATCH = 2000
_COMPARED = 3  # members of a group. With more, it would drift from one subject to the next.
_MOST_GROUPS = 5000  # a request that was made once, and so long ago, is no longer compared with
_SAME_MEANING = 0.6  # a cosine
# The share of two requests' keywords, by weight, that both have. Chinese has pairs of characters that are no words.
_SAME_WORDS, _SAME_CHINESE = 0.55, 0.4
_MEMBERS_A_WORD = 200


def countable(project: str = "") -> QuerySet[Message]:
    """Return the messages that may hold a request or a failure, of one project or of all. History counts too."""
    by_a_person = Q(role=Role.USER) & (Q(session__automated=False) | Q(session__wanted=True))
    found = Message.objects.filter(by_a_person | Q(kind=TurnKind.FAILURE)).exclude(text="").exclude(session__project="")
    found = found.exclude(session__state__in=[State.SKIPPED, State.FORGOTTEN, State.EXCLUDED])
    if not project:
        return found
    names = names_of(project)
    return found.filter(Q(project__in=names) | Q(project="", session__project__in=names))


def projects_of(messages: QuerySet[Message]) -> list[str]:
    """Return the projects in which these were said, without the excluded ones."""
    pairs = messages.order_by().values_list("project", "session__project").distinct()
    names = {projects.canonical(visited or own) for visited, own in pairs}
    return sorted(name for name in names if not projects.is_project_excluded(name))


def uncounted(project: str = "") -> QuerySet[Message]:
    """Return the messages that have yet to be split into occurrences, or that have one with no group."""
    own = Occurrence.objects.filter(message=OuterRef("pk"))
    return countable(project).filter(~Exists(own) | Exists(own.filter(leader=None, end__gt=0)))


def count_some(project: str) -> bool:
    """Count a batch of the project's messages. Returns whether there were any."""
    if projects.is_project_excluded(project):
        return False
    with state.lock("count"):
        index = semantic.start()
        occurrences = Occurrence.objects.filter(message__in=countable(project), end__gt=0)
        if index:  # what was grouped without this model, as on the first day, is grouped again
            occurrences.exclude(grouped_by=index.name).exclude(leader=None).update(leader=None, vector=b"")
        batch = list(uncounted(project).order_by("said_at", "pk")[:_BATCH])
        if not batch:
            return False
        _split(batch, project)
        waiting = list(occurrences.filter(message__in=batch, leader=None).select_related("message").order_by("pk"))
        members = _first_members(occurrences)
        grouping = _Grouping(project, index.embedder if index else None, len(members) + len(waiting))
        for member in members:
            grouping.add(member)
        for occurrence in waiting:
            grouping.place(occurrence)
        _save(waiting, index.name if index else "")
    return True


def _split(messages: list[Message], project: str) -> None:
    done = set(Occurrence.objects.filter(message__in=messages).values_list("message", flat=True))
    spans = {each: spans_in(each, project) or [(0, 0)] for each in messages if each.pk not in done}
    with transaction.atomic():  # a message may have been erased meanwhile
        texts = dict(Message.objects.filter(pk__in=[each.pk for each in spans]).values_list("pk", "text"))
        Occurrence.objects.bulk_create(
            Occurrence(message=message, start=start, end=end)
            for message in spans
            if texts.get(message.pk) == message.text
            for start, end in spans[message]
        )


def _first_members(occurrences: QuerySet[Occurrence]) -> list[Occurrence]:
    """Return the first few members of the largest and of the latest groups."""
    sizes = occurrences.exclude(leader=None).values("leader").annotate(size=Count("pk")).order_by("-size", "-leader")
    in_reach = Q(leader__in=sizes.filter(size__gt=1).values("leader")[:_MOST_GROUPS])
    in_reach |= Q(leader__in=sizes.filter(size=1).values("leader")[:_MOST_GROUPS])
    ranked = Occurrence.objects.filter(in_reach).annotate(place=Window(RowNumber(), "leader", "pk"))
    return list(ranked.filter(place__lte=_COMPARED).select_related("message").order_by("pk"))


def _save(occurrences: list[Occurrence], model: str) -> None:
    """Store the groups. One whose leader was erased meanwhile is left without, and so is grouped again."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(
            "UPDATE mining_occurrence SET leader_id = (SELECT id FROM mining_occurrence WHERE id = %s),"
            " vector = %s, grouped_by = %s WHERE id = %s",
            [(each.leader_id, each.vector, model, each.pk) for each in occurrences],
        )


class _Grouping:
    """Failures are alike if they have one cause, and requests if they have much the same words or one meaning."""

    def __init__(self, project: str, embedder: "Embedder | None", room: int) -> None:
        self._project = project
        self._embedder = embedder
        self._sizes: Counter[int] = Counter()  # by leader
        self._causes: dict[str, int] = {}
        self._members: list[tuple[int, float]] = []  # each request's leader, and the weight of its words
        self._having: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_MEMBERS_A_WORD))
        if embedder:
            import numpy as np  # only the extra `semantic` has it

            self._vectors = np.zeros((room, embedder.dimensions), dtype="float32")  # a row for each member
            self._decode = partial(np.frombuffer, dtype="float16")

    def add(self, member: Occurrence) -> None:
        """Compare later occurrences with this one."""
        leader = member.leader_id or member.pk
        self._sizes[leader] += 1
        if member.message.kind == TurnKind.FAILURE:
            self._causes[cause_of(member.text)] = leader
            return
        words = weights(self._compared_text(member))
        for word in words:
            self._having[word].append(len(self._members))
        if self._embedder and member.vector:
            self._vectors[len(self._members)] = self._decode(member.vector)
        self._members.append((leader, sum(words.values())))

    def place(self, occurrence: Occurrence) -> None:
        """Give the occurrence its group's leader, which is itself if nothing is like it."""
        occurrence.vector = b""
        if occurrence.message.kind == TurnKind.FAILURE:
            leader = self._causes.get(cause_of(occurrence.text), occurrence.pk)
        else:
            said = self._compared_text(occurrence)
            leader = self._by_words(said) or occurrence.pk
            if self._sizes[leader] < _COMPARED and self._embedder and self._embedder.understands(said) > 0.5:
                occurrence.vector = self._embedder.query(said).astype("float16").tobytes()
                cosines = self._vectors[: len(self._members) + 1] @ self._decode(occurrence.vector).astype("float32")
                if leader == occurrence.pk and self._embedder.calibration.scaled(float(cosines.max())) >= _SAME_MEANING:
                    leader = self._members[cosines.argmax()][0]
        occurrence.leader_id = leader
        if self._sizes[leader] < _COMPARED:
            self.add(occurrence)

    def _compared_text(self, request: Occurrence) -> str:
        """Return its gist without the project's name, unless that is its point: "update the docs" in `docs`."""
        said = gist(request.text)
        rest = without_name(said, self._project)
        return rest if is_telling(rest) else said

    def _by_words(self, text: str) -> int | None:
        words = weights(text)
        shared: defaultdict[int, float] = defaultdict(float)
        for word, weight in words.items():
            for member in self._having[word]:
                shared[member] += weight
        total = sum(words.values())
        shares = {member: 2 * both / (total + self._members[member][1]) for member, both in shared.items()}
        bar = _SAME_CHINESE if script_share(text, {Script.HAN}) > 0.5 else _SAME_WORDS
        if max(shares.values(), default=0) < bar:
            return None
        return self._members[max(shares, key=shares.__getitem__)][0]


@dataclass(frozen=True)
class Group:
    """Requests of one meaning, or failures of one cause."""

    id: int
    project: str
    occurrences: list[Occurrence]  # oldest first

    @property
    def is_failure(self) -> bool:
        return self.occurrences[0].message.kind == TurnKind.FAILURE

    @property
    def text(self) -> str:
        """Its most typical wording, or the line of its error."""
        example = self.examples(1)[0]
        is_command = example.message.kind == TurnKind.COMMAND
        return f"{example.message.about} {example.text}" if is_command else example.text

    @cached_property
    def sessions(self) -> dict[str, datetime]:
        """When it first came in each session, by the session's id. The oldest is first."""
        found: dict[str, datetime] = {}
        for each in self.occurrences:
            found.setdefault(each.message.session_id, each.message.said_at)
        return found

    @property
    def memory_id(self) -> str:
        """The id of the note that was written or found for it, even if that has been deleted or retired since."""
        ids = Counter(each.memory_id for each in self.occurrences if each.memory_id)
        return max(ids, key=ids.__getitem__, default="")

    @property
    def note(self) -> Memory | None:
        """The active note that stands for it, which may have replaced the first."""
        key = Memory.objects.filter(id=self.memory_id).values_list("key", flat=True).first()
        return Memory.objects.active().filter(key=chains.last_versions().get(key, key)).first() if key else None

    def examples(self, most: int = 3) -> list[Occurrence]:
        """Return occurrences from different sessions: the most typical first, and repeats of a wording last."""
        words = {each: keywords_in(gist(each.text)) for each in reversed(self.occurrences)}
        shared = Counter(word for found in words.values() for word in found)

        def typicality(each: Occurrence) -> float:
            return sum(shared[word] - 1 for word in words[each]) / (len(each.text.split()) + len(words[each]) + 4)

        by_session: dict[str, Occurrence] = {}
        for each in sorted(words, key=typicality, reverse=True):
            by_session.setdefault(each.message.session_id, each)
        wordings: dict[str, Occurrence] = {}
        for each in by_session.values():
            wordings.setdefault(gist(each.text).casefold(), each)
        return list(dict.fromkeys([*wordings.values(), *by_session.values()]))[:most]


def of_project(name: str, fewest: int = 2) -> list[Group]:
    """Count what is stored, and return the project's groups that span so many sessions, the largest first."""
    project = projects.canonical(name)
    while count_some(project):
        pass
    return counted(project, fewest)


def counted(project: str, fewest: int, *, having: QuerySet[Occurrence] | None = None) -> list[Group]:
    """Return the groups as far as they are counted, or only those that have one of these occurrences."""
    if projects.is_project_excluded(project):
        return []
    occurrences = Occurrence.objects.filter(message__in=countable(project)).exclude(leader=None)
    if having is not None:
        occurrences = occurrences.filter(leader__in=having.values("leader"))
    sizes = occurrences.values("leader").annotate(sessions=Count("message__session", distinct=True))
    wanted = occurrences.filter(leader__in=sizes.filter(sessions__gte=fewest).values("leader"))
    members: defaultdict[int, list[Occurrence]] = defaultdict(list)
    for each in wanted.select_related("message__session").defer("vector").order_by("message__said_at", "pk"):
        members[each.leader_id or 0].append(each)
    groups = [Group(leader, project, found) for leader, found in members.items()]
    return sorted(groups, key=lambda group: len(group.sessions), reverse=True)

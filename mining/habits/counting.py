"""Taking stored messages into the count: each request and failure joins the group of its like, or begins one."""

from django.db import connection, transaction
from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from memories import projects
from memories.checks.error_lines import cause_of
from memories.search import semantic
from memories.system import state
from mining.habits.likeness import ByKeywords, ByMeaning
from mining.habits.spans import gist, spans_in
from mining.models import Message, Occurrence, Role, State, TurnKind
from mining.sessions.messages import names_of

_BATCH = 2000
_MOST_LEADERS = 5000  # a request that was made once, and so long ago, is no longer compared with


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
    with state.lock("count"):
        index = semantic.start()
        occurrences = Occurrence.objects.filter(message__in=countable(project), end__gt=0)
        if index:  # what was grouped without this model, as on the first day, is grouped again
            occurrences.exclude(grouped_by=index.name).exclude(leader=None).update(leader=None, vector=b"")
        batch = list(uncounted(project).order_by("said_at", "pk")[:_BATCH])
        if not batch:
            return False
        _split(batch)
        waiting = list(occurrences.filter(message__in=batch, leader=None).select_related("message").order_by("pk"))
        leaders = _leaders(occurrences)
        grouping = _Grouping(ByMeaning(index.embedder, len(leaders) + len(waiting)) if index else None)
        for leader in leaders:
            grouping.add(leader)
        for occurrence in waiting:
            grouping.place(occurrence)
        _save(waiting, index.name if index else "")
    return True


def _split(messages: list[Message]) -> None:
    done = set(Occurrence.objects.filter(message__in=messages).values_list("message", flat=True))
    spans = {each: spans_in(each) or [(0, 0)] for each in messages if each.pk not in done}
    with transaction.atomic():  # a message may have been erased meanwhile
        texts = dict(Message.objects.filter(pk__in=[each.pk for each in spans]).values_list("pk", "text"))
        Occurrence.objects.bulk_create(
            Occurrence(message=message, start=start, end=end)
            for message in spans
            if texts.get(message.pk) == message.text
            for start, end in spans[message]
        )


def _leaders(occurrences: QuerySet[Occurrence]) -> list[Occurrence]:
    """Return the leaders of the largest and the latest groups, the most important last."""
    sizes = occurrences.exclude(leader=None).values("leader").annotate(size=Count("pk")).order_by("-size", "-leader")
    keys = [each["leader"] for each in sizes.filter(size__gt=1)[:_MOST_LEADERS]]
    keys += [each["leader"] for each in sizes.filter(size=1)[:_MOST_LEADERS]]
    found = Occurrence.objects.select_related("message").in_bulk(keys)
    return [found[key] for key in reversed(keys) if key in found]


def _save(occurrences: list[Occurrence], model: str) -> None:
    """Store the groups. One whose leader was erased meanwhile is left without, and so is grouped again."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(
            "UPDATE mining_occurrence SET leader_id = (SELECT id FROM mining_occurrence WHERE id = %s),"
            " vector = %s, grouped_by = %s WHERE id = %s",
            [(each.leader_id, each.vector, model, each.pk) for each in occurrences],
        )


class _Grouping:
    """Failures are alike if they have one cause, and requests if they have one meaning or much the same words."""

    def __init__(self, meanings: ByMeaning | None) -> None:
        self._meanings = meanings
        self._keywords = ByKeywords()
        self._causes: dict[str, int] = {}

    def add(self, leader: Occurrence) -> None:
        if leader.message.kind == TurnKind.FAILURE:
            self._causes[cause_of(leader.text)] = leader.pk
            return
        self._keywords.add(leader.pk, gist(leader.text))
        if self._meanings and leader.vector:
            self._meanings.add(leader.pk, bytes(leader.vector))

    def place(self, occurrence: Occurrence) -> None:
        vector = b""
        if occurrence.message.kind == TurnKind.FAILURE:
            leader = self._causes.get(cause_of(occurrence.text))
        else:
            said = gist(occurrence.text)
            leader = self._keywords.nearest(said)
            if not leader and self._meanings and (vector := self._meanings.vector(said)):
                leader = self._meanings.nearest(vector)
        occurrence.leader_id = leader or occurrence.pk
        if not leader:
            occurrence.vector = vector
            self.add(occurrence)

"""What a project's user keeps asking for, and what keeps failing there."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db.models import Count, QuerySet

from memories import projects
from memories.models import Memory
from memories.search import chains
from memories.search.terms import keywords_in
from mining.habits import counting
from mining.habits.counting import gist
from mining.models import Occurrence, TurnKind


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
    while counting.count_some(project):
        pass
    return counted(project, fewest)


def counted(project: str, fewest: int, *, having: QuerySet[Occurrence] | None = None) -> list[Group]:
    """Return the groups as far as they are counted, or only those that have one of these occurrences."""
    if projects.is_project_excluded(project):
        return []
    occurrences = Occurrence.objects.filter(message__in=counting.countable(project)).exclude(leader=None)
    if having is not None:
        occurrences = occurrences.filter(leader__in=having.values("leader"))
    sizes = occurrences.values("leader").annotate(sessions=Count("message__session", distinct=True))
    wanted = occurrences.filter(leader__in=sizes.filter(sessions__gte=fewest).values("leader"))
    members: defaultdict[int, list[Occurrence]] = defaultdict(list)
    for each in wanted.select_related("message__session").defer("vector").order_by("message__said_at", "pk"):
        members[each.leader_id or 0].append(each)
    groups = [Group(leader, project, found) for leader, found in members.items()]
    return sorted(groups, key=lambda group: len(group.sessions), reverse=True)

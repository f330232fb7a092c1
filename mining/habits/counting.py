"""Counting what a project's user keeps asking for, and what keeps failing there.

Each request and each cause of a failure joins the group of its like, or begins one.
"""

import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING

from django.db import connection, transaction
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Window
from django.db.models.functions import RowNumber

from memories import projects
from memories.checks.outcomes import announces_error, cause_of, shows_failure
from memories.models import Memory
from memories.search import chains, semantic
from memories.search.languages import Script
from memories.search.terms import has_keywords, keywords_in, script_share, weights
from memories.system import state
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

Span = tuple[int, int]

_MOST_REQUESTS = 6  # of one message. A longer one opens and closes with what it wants.
_LONGEST_REQUEST = 240
_TELLING = 0.7  # the weight of a word that is neither a stop word nor an everyday one

_PASTED = re.compile(r"(?ms)^\s*```.*?(?:^\s*```|\Z)|^(?:\s*[>#|$❯⏺⎿]|    |\t)[^\n]*|\[(?:Image|Pasted)[^\]\n]*\]")
_BREAK = re.compile(
    r"(?i)(?<=[.!?;])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=[。！？；])|\n|,? and (?:then|also) |[，,](?:然后|另外|还有|顺便)"
)
_LIST_MARK = re.compile(r"\s*(?:(?:[-*•]|\d{1,2}[.)、])\s*)?")
_NOT_A_WORD = re.compile(r"https?://\S+|\[\w+\]|[\w.~@-]*/[\w./@-]+|#?\b\d[\w.]*", re.ASCII)
_CODE_MARK = re.compile(r"[{}\[\]<>=|\\_:/\"]")
# Words that agree, thank, greet, sigh or report that the user has done their part. They ask for nothing.
_ASSENT = re.compile(
    r"(?i)\b(?:y(?:es|eah|ep|up)?|no(?:pe)?|ok(?:ay)?|sure|fine|good|great|nice|cool|perfect|awesome|excellent|correct"
    r"|right|exactly|agreed?|approved?|confirm(?:ed)?|lgtm|sgtm|looks?|sounds?|makes sense|proceed|continue|go ahead"
    r"|carry on|resume|retry|thanks?|thx|please|pls|sorry|hi|hello|hey|hmm+|wait|merged|done|works|worked|let['’]?s"
    r"|u+g+h+|a+r+g+h+|g+r+r+|sigh|damn(?:it)?|(?:wh)?oops|yikes|wow|whoa|huh|hm|meh|lol|(?:ha){2,}|[aou]+h+|um+|wtf|omg"
    r"|option|alright|got it|(?:do|implement|fix|apply) (?:it|that|this|them|these|both|all))\b"
    r"|好的?|是的?|对的?|可以了?|没问题|没错|同意|确认|继续|谢谢|收到|不错|明白了?|就这样|开始吧?|^行|辛苦了?|重试"
    r"|哎呀?|唉|哈哈+|嗯+|哦|啊+",
    re.ASCII,
)
# Asking, reminding and complaining wrap one wish in different words.
_FRAMING = re.compile(
    r"(?i)\b(?:(?:don['’]?t|do not) forget(?: to| about)?|(?:you )?forgot(?: to| about)?|remember to"
    r"|(?:make|be) sure(?: to)?"
    r"|(?:can|could|would|will|did|have) (?:you|we)|(?:you|we) (?:need|have) to|you (?:didn['’]?t|did not|haven['’]?t)"
    r"|I (?:want|need) you to|as (?:always|usual|ever)|as well|again|also|too|still|first|now|just|btw)\b"
    r"|(?:别|不要|你?又|你)忘[了记]?|记得|帮我|麻烦你?|一下|请|先|再|顺便|也要|你又?没有?",
    re.ASCII,
)

# A test that is red, or code that does not compile yet, is work in progress and no trap.
_ORDINARY = re.compile(
    r"(?i:assert|\bexpected\b|\bwant\b)|^\W*(?:FAIL|FAILED)\b|\bTS\d{4}\b|error\[E\d+\]|\berror CS\d+"
    r"|\b(?:Syntax|Name|Indentation|Reference|Type|Attribute|Key|Index)Error\b|Type error:|cannot find symbol"
    r"|\.go:\d+:\d+: (?!.*\(\w+\)$)|^\(no error message\)$"
)
_FILE_TOOL = re.compile(r"(?:Read|Write|Edit|MultiEdit|NotebookEdit|Glob|Grep|apply_patch|replace|\w+_file)(?::|$)")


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
        rest = _without_name(said, self._project)
        return rest if _is_telling(rest) else said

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


def spans_in(message: Message, project: str = "") -> list[Span]:
    """Return where a failure has its cause, or a user's turn its requests. The project's bare name is none."""
    if message.kind == TurnKind.FAILURE:
        return _cause(message)
    if message.kind == TurnKind.ANSWER or (message.kind, message.about) == (TurnKind.COMMAND, ""):
        return []  # the agent asked, or it is a slash command with no arguments
    spans = []
    for start, end in _requests(message.text):
        if has_keywords(_without_name(gist(message.text[start:end]), project)):
            spans.append((start, end))
    half = _MOST_REQUESTS // 2
    return spans if len(spans) <= _MOST_REQUESTS else spans[:half] + spans[-half:]


def gist(request: str) -> str:
    """Return a request without its assent and its framing, and without links, masks, paths and numbers."""
    for dropped in (_NOT_A_WORD, _FRAMING, _ASSENT):
        request = dropped.sub(" ", request)
    return " ".join(request.split()).strip(",.!?，。！？ ")


def _requests(text: str) -> Iterator[Span]:
    text = _PASTED.sub(lambda pasted: "\n" * len(pasted[0]), text)
    start = 0
    for end, following in [*(each.span() for each in _BREAK.finditer(text)), (len(text), 0)]:
        sentence = _LIST_MARK.sub("", text[start:end], count=1)
        if _asks_something(sentence):
            yield end - len(sentence), start + len(text[start:end].rstrip())
        start = following


def _asks_something(sentence: str) -> bool:
    if not 0 < len(sentence) <= _LONGEST_REQUEST:
        return False
    said = gist(sentence)
    is_code = len(_CODE_MARK.findall(said)) > 2 + len(said) / 20
    return not is_code and _is_telling(said)


def _is_telling(said: str) -> bool:
    return has_keywords(said) and max(weights(said).values(), default=0) >= _TELLING


def _without_name(text: str, project: str) -> str:
    """Return the text without the project's name, however its words are joined."""
    if not project:
        return text
    name = r"[\W_]?".join(re.findall(r"[^\W_]+", project))
    rest, found = re.subn(rf"(?i)(?<![a-z\d]){name}(?![a-z\d]) ?", "", unicodedata.normalize("NFKC", text))
    return rest.strip() if found else text


def _cause(failure: Message) -> list[Span]:
    """Return the line that says why it failed, unless it is the red and green of ordinary work."""
    cause = cause_of(failure.text)
    line = next((line for line in failure.text.splitlines() if cause_of(line) == cause), "")
    is_only_a_verdict = shows_failure([line]) and not announces_error(line)
    is_ordinary = _ORDINARY.search(line) or _FILE_TOOL.match(failure.about)
    if is_only_a_verdict or is_ordinary or not has_keywords(cause_of(line)):
        return []
    start = failure.text.index(line)
    return [(start, start + len(line))]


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

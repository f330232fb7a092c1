"""Cutting unmined dialogue into pieces that fit a model call, and estimating how many calls that is."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from django.db.models import Count, Max, Q, QuerySet
from django.template.defaultfilters import pluralize

from memories import projects
from mining.lessons.trimming import text_to_send
from mining.llm import gateway
from mining.llm.gateway import CallOrigin
from mining.models import Message, Purpose, Role, Session, TurnKind
from mining.sessions import lifecycle

Item = TypeVar("Item")

PIECE_CHARS = 60_000
OVERLAP_CHARS = 4_000
TURN_CHARS = 60  # what the JSON around a turn adds
SHARING_WINDOW = 20  # so many of the next sessions are looked at for one call
_MOST_SHARING = 6  # each adds its lessons and its hand-off to the reply
_SHARE_FILLED = 0.85  # a piece gives up no more than the rest of its room to end at a good place
_BYTES_PER_TOKEN = 3.5  # about right for both English and Chinese in UTF-8
_TO_MINE = Q(mined=False) | Q(on_request=True)
_SHORT_REPLY_CHARS = 80

# Words that cannot state a rule. A denial, a "yes", and every word that is not listed may, whatever its language.
_SMALL_TALK = (
    r"hi|hello|hey|there|good|morning|thanks|thank|you|ok|okay|great|cool|nice|bye|ping|please|are|where|were|we"
    r"|你好|您好|在吗|谢谢|好的|再见|请"
)
_ROUTINE = (
    r"continue|go|on|ahead|proceed|commit|push|pull|run|the|tests?|it|this|that|and|git|status|what|time|is"
    r"|继续|提交|推送|一下|跑|测试|吧"
)
_IS_SMALL_TALK = re.compile(rf"(?ia)(?:(?:{_SMALL_TALK})(?![a-z])|[\s.,!?。，！？])*+")
_IS_ROUTINE = re.compile(rf"(?ia)/[\w:-]+|(?:(?:{_SMALL_TALK}|{_ROUTINE})(?![a-z])|[\s.,!?。，！？])*+")


@dataclass(frozen=True)
class Piece:
    messages: list[Message]
    earlier: list[Message]  # the end of what came before, so that "yes, do that" has a meaning

    @property
    def session(self) -> Session:
        return self.messages[0].session

    @property
    def project(self) -> str:
        """The one project that its turns were said in. A session may visit others than its own."""
        return project_of(self.messages[0])

    @property
    def origin(self) -> CallOrigin:
        return replace(CallOrigin.of(self.session), projects=[self.project])

    @property
    def is_real_dialogue(self) -> bool:
        """Whether it is worth a call. Small talk is not, nor is a routine order with a short reply."""
        if not self.messages:
            return False
        asked, reply_chars = [], 0
        for turn in self.messages:
            if turn.role == Role.USER or (turn.kind, turn.about) == (TurnKind.PLAN, "approved"):
                asked.append(turn)
            else:
                reply_chars += len(turn.about) + len(text_to_send(turn))
        if not _say_only(_IS_ROUTINE, asked):
            return True
        by_a_person = Q(role=Role.USER) | Q(kind=TurnKind.PLAN, about="approved")
        before = self.session.messages.filter(by_a_person, pk__lt=self.messages[0].pk)[:50]
        return reply_chars > _SHORT_REPLY_CHARS and not _say_only(_IS_SMALL_TALK, [*before, *asked])

    @property
    def shared_size(self) -> int | None:
        """Its size if it may share a call: it is small, in the session's own project, and the session's first."""
        size = sum(map(size_of, self.messages))
        if size > piece_chars() // 2 or self.earlier or not self.is_real_dialogue:
            return None
        # A refusal that passed for an outage may have been due to this session's text.
        return None if self.messages[0].project_id or self.session.retry_at else size


def project_of(message: Message) -> str:
    """Return the project that the turn was said in."""
    return projects.canonical(message.project_id or message.session.project_id or "unknown")


def _say_only(words: re.Pattern[str], turns: list[Message]) -> bool:
    return all(not turn.about and words.fullmatch(turn.text) for turn in turns)


def piece_chars() -> int:
    """Return the size of a piece, which shrinks once the model's context has proved small."""
    return min(PIECE_CHARS, gateway.room())


def overlap_chars() -> int:
    return OVERLAP_CHARS * piece_chars() // PIECE_CHARS


def size_of(message: Message) -> int:
    """Return how many characters the turn adds to a request."""
    text = text_to_send(message)
    return len(text) + len(message.about) + TURN_CHARS if text else 0


def fitting(items: Iterable[Item], size: Callable[[Item], int], room: int) -> list[Item]:
    """Return the first items that fit into the room together. The very first is taken whatever its size."""
    taken: list[Item] = []
    for item in items:
        room -= size(item)
        if taken and room < 0:
            break
        taken.append(item)
    return taken


def next_piece(session: Session) -> Piece:
    """Return the session's next unmined turns, with the end of what came before them."""
    first = session.messages.filter(mined=False).order_by("pk").first()
    if not first:
        return Piece([], [])
    # What is said in one project must not colour another's lessons or hand-off.
    turns = session.messages.filter(project=first.project_id)
    before = turns.filter(pk__lt=first.pk).exclude(text="").order_by("-pk")
    earlier = fitting(before.iterator(50), size_of, overlap_chars())
    return Piece(_first_piece(turns.filter(mined=False).order_by("pk").iterator(50), piece_chars()), earlier[::-1])


def _first_piece(turns: Iterable[Message], room: int) -> list[Message]:
    """Return the turns that one piece takes: at least one, and where it can, whole exchanges."""
    taken: list[Message] = []
    filled = 0
    before_a_prompt = None
    for turn in turns:
        if turn.role == Role.USER and filled >= room * _SHARE_FILLED:
            before_a_prompt = len(taken)
        filled += size_of(turn)
        if taken and filled > room:
            return taken[:before_a_prompt]
        taken.append(turn)
    return taken


def sharing_key(session: Session) -> Hashable:
    """Return what sessions must have in common to share a call: the project, and who reads and pays for them."""
    origin = CallOrigin.of(session)
    return (*origin.projects, origin.route, origin.automated)


def sharing_a_call(sizes: Iterable[int | None]) -> list[int]:
    """Return the places of the pieces that go into one call with the first, given each one's `shared_size`."""
    room = piece_chars()
    chosen: list[int] = []
    for place, size in enumerate(sizes):
        if size is not None and size <= room:
            chosen.append(place)
            room -= size
        if len(chosen) in (0, _MOST_SHARING):
            break
    return chosen or [0]


@dataclass(frozen=True)
class Estimate:
    sessions: int
    calls: int  # to extract; reconciling can add as many again
    tokens: int
    destinations: dict[str, list[str]] = field(default_factory=dict)  # by project, for `memem mine`

    def __str__(self) -> str:
        return (
            f"{self.sessions:,} session{pluralize(self.sessions)}: about {self.calls:,} model "
            f"call{pluralize(self.calls)} and {self.tokens:,} input tokens, and up to as many calls again "
            "to compare the lessons with what is known"
        )


def estimate(sessions: QuerySet[Session]) -> Estimate:
    """Estimate the cost of mining these sessions, cut as mining will cut them. Those that cost nothing are left out."""
    to_mine = Message.objects.filter(_TO_MINE, session__in=sessions.exclude(state__in=lifecycle.CLOSED))
    stamps = to_mine.order_by().values_list("session", "session__project", "session__automated")
    room, is_excluded = piece_chars(), cache(projects.is_project_excluded)
    calls: defaultdict[tuple[str, bool], float] = defaultdict(float)  # by what sessions must share to share a call
    paid = sent = 0
    for session, project, automated, *stamp in stamps.annotate(Count("pk"), Max("said_at")):
        if not is_excluded(project or "unknown"):
            own_calls, own_bytes = _cost(session, tuple(stamp), room)
            calls[project, automated] += own_calls
            paid += own_calls > 0
            sent += own_bytes
    return _with_prompts(paid, sum(map(math.ceil, calls.values())), sent)


def of_sizes(sizes: list[tuple[int, int]]) -> Estimate:
    """Estimate from each session's length in characters and in bytes, for dialogue that is not stored yet."""
    room = piece_chars()
    calls = sum(_calls_for(chars, room) for chars, _ in sizes)
    return _with_prompts(len(sizes), math.ceil(calls), sum(size for _, size in sizes))


@lru_cache(maxsize=20_000)  # the admin asks again and again; `stamp` changes when the session's turns do
def _cost(session_id: str, stamp: Hashable, room: int) -> tuple[float, int]:
    """Return the calls and the bytes that mining the session takes."""
    calls = size = sent = 0
    to_mine = Message.objects.filter(_TO_MINE, session=session_id)
    for _, said in groupby(to_mine.order_by("project", "pk"), attrgetter("project_id")):
        turns = list(said)
        while piece := _first_piece(turns, room):
            del turns[: len(piece)]
            if Piece(piece, []).is_real_dialogue:
                size = sum(map(size_of, piece))
                calls += math.ceil(size / room)  # more than one only for a turn that is longer than the room
                sent += sum(len(text_to_send(turn).encode(errors="replace")) + TURN_CHARS for turn in piece)
    return _calls_for(size, room) if calls == 1 else calls, sent


def _calls_for(chars: int, room: int) -> float:
    """Return the calls for a session of this size. A small one takes only its share of a call."""
    return max(chars / room, 1 / _MOST_SHARING) if chars <= room // 2 else math.ceil(chars / room)


def _with_prompts(sessions: int, calls: int, sent: int) -> Estimate:
    sent += calls * len(gateway.prompt_for(Purpose.EXTRACT))
    return Estimate(sessions, calls, int(round(sent / _BYTES_PER_TOKEN, -2)))

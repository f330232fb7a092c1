"""Cutting unmined dialogue into pieces, packing those into model calls, and estimating how many calls that is."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from django.db.models import Count, Max, Q, QuerySet
from django.template.defaultfilters import pluralize

from memories import projects
from mining.lessons import trimming
from mining.llm import gateway
from mining.llm.gateway import CallOrigin
from mining.models import Message, Purpose, Role, Session, TurnKind
from mining.sessions import lifecycle

PIECE_CHARS = 60_000
OVERLAP_CHARS = 4_000
TURN_CHARS = 60  # what the JSON around a turn adds
SHARING_WINDOW = 20  # so many of the next sessions are looked at for one call
_MOST_SHARING = 6  # each adds its lessons and its hand-off to the reply
_SHARE_FILLED = 0.85  # a piece gives up no more than the rest of its room to end at a good place
_BYTES_PER_TOKEN = 3.5  # about right for both English and Chinese in UTF-8
_TO_MINE = Q(mined=False) | Q(on_request=True)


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
        return projects.canonical(self.messages[0].project_id or self.session.project_id or "unknown")

    @property
    def origin(self) -> CallOrigin:
        return replace(CallOrigin.of(self.session), projects=[self.project])

    @property
    def is_real_dialogue(self) -> bool:
        """Return whether the piece is worth a call."""
        if not self.messages:
            return False
        by_a_person = Q(role=Role.USER) | Q(kind=TurnKind.PLAN, about="approved")
        before = self.session.messages.filter(by_a_person, pk__lt=self.messages[0].pk)[:50]
        return not trimming.is_trivial(self.messages, list(before))

    @property
    def shared_size(self) -> int | None:
        """Return the piece's size if it may share a call: it is small, in one project, and the session's first."""
        size = sum(map(size_of, self.messages))
        if size > piece_chars() // 2 or self.earlier or any(each.project_id for each in self.messages):
            return None
        # A refusal that passed for an outage may have been due to this session's text.
        return size if self.is_real_dialogue and not self.session.retry_at else None


def piece_chars() -> int:
    """Return the size of a piece, which shrinks once the model's context has proved small."""
    return min(PIECE_CHARS, gateway.room())


def overlap_chars() -> int:
    return OVERLAP_CHARS * piece_chars() // PIECE_CHARS


def size_of(message: Message) -> int:
    """Return how many characters the turn adds to a request."""
    text = trimming.text_to_send(message)
    return len(text) + len(message.about) + TURN_CHARS if text else 0


def next_piece(session: Session) -> Piece:
    """Return the session's next unmined turns, with the end of what came before them."""
    return _piece(session, session.messages.filter(mined=False))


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


def _piece(session: Session, unmined: QuerySet[Message]) -> Piece:
    room = piece_chars()
    first = unmined.order_by("pk").first()
    if not first:
        return Piece([], [])
    # What is said in one project must not colour another's lessons or hand-off.
    waiting = _take_chars(room, unmined.filter(project=first.project_id).order_by("pk"))
    before = session.messages.filter(project=first.project_id, pk__lt=first.pk).exclude(text="").order_by("-pk")
    earlier = _take_chars(overlap_chars(), before)
    if len(earlier) > 1 and sum(map(size_of, earlier)) > overlap_chars():
        earlier.pop()
    return Piece(waiting[: _turns_that_fit(waiting, room)], earlier[::-1])


def _turns_that_fit(turns: Sequence[Message], room: int) -> int:
    """Return how many of these turns the next piece takes: at least one, and where it can, whole exchanges."""
    filled = 0
    before_a_prompt = 0
    for count, turn in enumerate(turns):
        if turn.role == Role.USER and filled >= room * _SHARE_FILLED:
            before_a_prompt = count
        filled += size_of(turn)
        if filled > room:
            return before_a_prompt or max(count, 1)
    return len(turns)


def _take_chars(chars: int, messages: QuerySet[Message]) -> list[Message]:
    """Return the turns that fit in so many characters, and the first one that does not."""
    taken = []
    for message in messages.iterator(50):
        taken.append(message)
        chars -= size_of(message)
        if chars < 0:
            break
    return taken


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


@dataclass(frozen=True)
class _Cost:
    """What one session takes if it is mined by itself."""

    calls: int
    bytes: int
    shared_size: int | None


def estimate(sessions: QuerySet[Session]) -> Estimate:
    """Estimate the cost of mining these sessions, cut as mining will cut them. Those that cost nothing are left out."""
    sessions = sessions.exclude(state__in=lifecycle.CLOSED)
    unmined = Message.objects.filter(_TO_MINE, session__in=sessions).values("session")
    totals = unmined.annotate(count=Count("pk"), last=Max("pk"), said=Max("said_at"))
    stamps = {total["session"]: str(total) for total in totals}
    room = piece_chars()
    queues: dict[Hashable, list[_Cost]] = defaultdict(list)
    for session in sessions.defer("recalled", "extracted").order_by("-modified"):
        if session.id in stamps and not (session.project_id and projects.is_project_excluded(session.project_id)):
            queues[sharing_key(session)].append(_cost(session.id, stamps[session.id], room))
    return _summed(queues.values())


def of_sizes(sizes: list[tuple[int, int]]) -> Estimate:
    """Estimate from each session's length in characters and in bytes, for dialogue that is not stored yet."""
    room = piece_chars()
    costs = [_Cost(math.ceil(chars / room), size, chars if chars <= room // 2 else None) for chars, size in sizes]
    return _summed([costs])


@lru_cache(maxsize=20_000)  # the admin asks again and again; `stamp` changes when the session's turns do
def _cost(session_id: str, stamp: str, room: int) -> _Cost:
    session = Session.objects.get(id=session_id)
    unmined = session.messages.filter(_TO_MINE)
    piece = _piece(session, unmined)
    shared_size = piece.shared_size
    calls = sent = 0
    done: dict[str, Q] = {}  # by project
    while piece.messages:
        if piece.is_real_dialogue:
            # It takes more than one call only if it is a turn that is longer than the room.
            calls += math.ceil(sum(map(size_of, piece.messages)) / room)
            texts = [trimming.text_to_send(each) for each in [*piece.earlier, *piece.messages]]
            sent += sum(len(text.encode(errors="replace")) + TURN_CHARS for text in texts if text)
        done[piece.messages[-1].project_id] = lifecycle.up_to(piece.messages[-1])
        piece = _piece(session, unmined.exclude(Q(*done.values(), _connector=Q.OR)))
    return _Cost(calls, sent, shared_size)


def _summed(queues: Iterable[list[_Cost]]) -> Estimate:
    """Add up the costs, with the prompt that each call repeats. A queue's sessions may share calls, in its order."""
    sessions = calls = sent = 0
    for queue in queues:
        sessions += sum(cost.calls > 0 for cost in queue)
        sent += sum(cost.bytes for cost in queue)
        while queue:
            calls += queue[0].calls
            for place in reversed(sharing_a_call(cost.shared_size for cost in queue[:SHARING_WINDOW])):
                del queue[place]
    sent += calls * len(gateway.prompt_for(Purpose.EXTRACT))
    return Estimate(sessions, calls, int(round(sent / _BYTES_PER_TOKEN, -2)))

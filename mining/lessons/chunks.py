"""Cutting unmined dialogue into pieces that one model call can take, and estimating how many calls that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Func, IntegerField, Max, Q, QuerySet, Sum
from django.db.models.functions import Length
from django.template.defaultfilters import pluralize

from memories import projects
from memories.search.terms import has_keywords, keywords_in
from mining.llm import gateway
from mining.models import Message, Purpose, Role, Session, TurnKind
from mining.sessions import lifecycle

PIECE_CHARS = 60_000
OVERLAP_CHARS = 4_000
TURN_CHARS = 60  # what the JSON around a turn adds
_SHARE_FILLED = 0.85  # a piece gives up no more than the rest of its room to end at a good place
_BYTES_PER_TOKEN = 3.5  # about right for both English and Chinese in UTF-8
_GREETING_CHARS = 40  # a session with a longer prompt is taken for real dialogue unread
_CHARS = Length("text") + Length("about") + TURN_CHARS
_BYTES = Func("text", template="length(CAST(%(expressions)s AS BLOB))", output_field=IntegerField())


@dataclass(frozen=True)
class Piece:
    messages: list[Message]
    earlier: list[Message]  # the end of what came before, so that "yes, do that" has a meaning

    @property
    def is_real_dialogue(self) -> bool:
        """Return whether the piece is worth a call. A greeting, or the agent talking to itself, is not."""
        if any(each.role == Role.USER and len(keywords_in(each.text[:2000])) > 1 for each in self.messages):
            return True
        return sum(len(each.in_full) for each in self.messages) > 60 and self._has_a_human

    @property
    def _has_a_human(self) -> bool:
        """Return whether the user typed something in the session, or approved a plan."""
        by_a_human = Q(role=Role.USER) | Q(kind=TurnKind.PLAN, about="approved")
        typed = self.messages[0].session.messages.filter(by_a_human).values_list("text", flat=True)
        return any(has_keywords(text[:2000]) for text in typed[:50])


def piece_chars() -> int:
    """Return the size of a piece, which shrinks once the model's context has proved small."""
    return min(PIECE_CHARS, gateway.room())


def overlap_chars() -> int:
    return OVERLAP_CHARS * piece_chars() // PIECE_CHARS


def size_of(message: Message) -> int:
    return len(message.text) + len(message.about) + TURN_CHARS


def next_piece(session: Session) -> Piece:
    """Return the session's next unmined turns, with the end of what came before them."""
    room = piece_chars()
    waiting = _take_chars(room, session.messages.filter(mined=False).order_by("pk"))
    if not waiting:
        return Piece([], [])
    count = turns_that_fit([size_of(each) for each in waiting], [each.role for each in waiting], room)
    before = session.messages.filter(pk__lt=waiting[0].pk).exclude(text="").order_by("-pk")
    earlier = _take_chars(overlap_chars(), before)
    if len(earlier) > 1 and sum(map(size_of, earlier)) > overlap_chars():
        earlier.pop()
    return Piece(waiting[:count], earlier[::-1])


def turns_that_fit(sizes: Sequence[int], roles: Sequence[str], room: int) -> int:
    """Return how many of these turns the next piece takes: at least one, and where it can, whole exchanges."""
    filled = 0
    before_a_prompt = 0
    for count, (size, role) in enumerate(zip(sizes, roles, strict=True)):
        if role == Role.USER and filled >= room * _SHARE_FILLED:
            before_a_prompt = count
        filled += size
        if filled > room:
            return before_a_prompt or max(count, 1)
    return len(sizes)


def _take_chars(chars: int, messages: QuerySet[Message]) -> list[Message]:
    """Return the turns that fit in so many characters, and the first one that does not."""
    taken = []
    for message in messages[: chars // TURN_CHARS + 1].iterator(50):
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

    def __str__(self) -> str:
        return (
            f"{self.sessions:,} session{pluralize(self.sessions)}: about {self.calls:,} model "
            f"call{pluralize(self.calls)} and {self.tokens:,} input tokens, and up to as many calls again "
            "to compare the lessons with what is known"
        )


def estimate(sessions: QuerySet[Session]) -> Estimate:
    """Estimate the cost of mining these sessions, cut as mining will cut them. Those that cost nothing are left out."""
    names = sessions.order_by().values_list("project", flat=True).distinct()
    excluded = [name for name in names if name and projects.is_project_excluded(name)]
    unmined = Message.objects.filter(Q(mined=False) | Q(on_request=True), session__in=sessions)
    unmined = unmined.exclude(session__project__in=excluded).exclude(session__state__in=lifecycle.CLOSED)
    totals = unmined.values("session").annotate(
        chars=Sum(_CHARS),
        size=Sum(_BYTES + Length("about")) + Count("pk") * TURN_CHARS,
        longest_prompt=Max(Length("text"), filter=Q(role=Role.USER), default=0),
    )
    room = piece_chars()
    costs = []
    for total in totals:
        # Most sessions are settled by their totals. A query for each, even one never run, slows the admin.
        if total["longest_prompt"] <= _GREETING_CHARS and not _is_real_dialogue(unmined, total["session"]):
            continue
        calls = 1 if total["chars"] <= room else _calls_for(unmined, total["session"], room)
        costs.append((calls, total["size"]))
    return _summed(costs)


def of_sizes(sizes: list[tuple[int, int]]) -> Estimate:
    """Estimate from each session's length in characters and in bytes, for dialogue that is not stored yet."""
    room = piece_chars()
    return _summed([(math.ceil(chars / room), size) for chars, size in sizes])


def _is_real_dialogue(unmined: QuerySet[Message], session_id: str) -> bool:
    opening = unmined.filter(session=session_id).order_by("pk")[:50]
    return Piece(list(opening), []).is_real_dialogue


def _calls_for(unmined: QuerySet[Message], session_id: str, room: int) -> int:
    messages = unmined.filter(session=session_id).order_by("pk")
    turns = list(messages.annotate(chars=_CHARS).values_list("chars", "role"))
    sizes, roles = [size for size, _ in turns], [role for _, role in turns]
    calls = 0
    while sizes:
        count = turns_that_fit(sizes, roles, room)
        calls += math.ceil(sum(sizes[:count]) / room)  # more than one only for a turn that is longer than the room
        sizes, roles = sizes[count:], roles[count:]
    return calls


def _summed(costs: Sequence[tuple[int, int]]) -> Estimate:
    """Add up the sessions' calls and bytes, with the prompt and the overlap that each call repeats."""
    calls = sum(calls for calls, _ in costs)
    sent = sum(size for _, size in costs) + calls * len(gateway.prompt_for(Purpose.EXTRACT))
    sent += max(calls - len(costs), 0) * overlap_chars()
    return Estimate(len(costs), calls, int(round(sent / _BYTES_PER_TOKEN, -2)))

"""Cutting a session's unmined dialogue into pieces that one model call can take."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from memories.search.commonness import says_something, telling
from mining.llm import gateway
from mining.models import Message, Role, Session, TurnKind

PIECE_CHARS = 60_000
OVERLAP_CHARS = 4_000
TURN_CHARS = 60  # what the JSON around a turn adds
_SHARE_FILLED = 0.85  # a piece gives up no more than the rest of its room to end at a good place


@dataclass(frozen=True)
class Piece:
    messages: list[Message]
    earlier: list[Message]  # the end of what came before, so that "yes, do that" has a meaning

    @property
    def is_real_dialogue(self) -> bool:
        """Return whether the piece is worth a call. A greeting, or the agent talking to itself, is not."""
        if any(each.role == Role.USER and len(telling(each.text[:2000])) > 1 for each in self.messages):
            return True
        return sum(len(each.in_full) for each in self.messages) > 60 and self._has_a_human

    @property
    def _has_a_human(self) -> bool:
        """Return whether the user typed something in the session, or approved a plan."""
        by_a_human = Q(role=Role.USER) | Q(kind=TurnKind.PLAN, about="approved")
        typed = self.messages[0].session.messages.filter(by_a_human).values_list("text", flat=True)
        return any(says_something(text[:2000]) for text in typed[:50])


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

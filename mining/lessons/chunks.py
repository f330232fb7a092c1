"""Cutting a session's unmined dialogue into pieces that one model call can take."""

from dataclasses import dataclass

from django.db.models import QuerySet

from memories.search.commonness import says_something, telling
from mining.models import Message, Role, Session

PIECE_CHARS = 60_000
OVERLAP_CHARS = 4_000
TURN_CHARS = 40  # what the JSON around a turn adds


@dataclass(frozen=True)
class Piece:
    messages: list[Message]
    earlier: list[Message]  # the end of what came before, so that "yes, do that" has a meaning

    @property
    def is_real_dialogue(self) -> bool:
        """A greeting, or Claude talking to itself, is not worth a call."""
        if any(each.role == Role.USER and len(telling(each.text[:2000])) > 1 for each in self.messages):
            return True
        return bool(self.messages) and sum(len(each.text) for each in self.messages) > 60 and self._has_a_human

    @property
    def _has_a_human(self) -> bool:
        typed = self.messages[0].session.messages.filter(role=Role.USER).values_list("text", flat=True)
        return any(says_something(text[:2000]) for text in typed[:50])


def next_piece(session: Session) -> Piece:
    messages = _up_to(PIECE_CHARS, session.messages.filter(mined=False).order_by("pk"))
    if not messages:
        return Piece([], [])
    before = session.messages.filter(pk__lt=messages[0].pk).exclude(text="").order_by("-pk")
    return Piece(messages, _up_to(OVERLAP_CHARS, before)[::-1])


def _up_to(chars: int, messages: QuerySet[Message]) -> list[Message]:
    """At least one, if there is one."""
    taken: list[Message] = []
    for message in messages[: chars // TURN_CHARS].iterator(50):
        chars -= len(message.text) + TURN_CHARS
        if chars < 0 and taken:
            break
        taken.append(message)
    return taken

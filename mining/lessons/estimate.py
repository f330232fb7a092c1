"""What mining some sessions would take, before any call is made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Func, IntegerField, Max, Q, QuerySet, Sum
from django.db.models.functions import Length
from django.template.defaultfilters import pluralize

from memories import projects
from mining.conversations import lifecycle
from mining.lessons import chunks
from mining.llm import gateway
from mining.models import Message, Purpose, Role, Session

_BYTES_PER_TOKEN = 3.5  # about right for both English and Chinese in UTF-8
_GREETING_CHARS = 40  # a session with a longer prompt is taken for real dialogue unread

_CHARS = Length("text") + Length("about") + chunks.TURN_CHARS
_BYTES = Func("text", template="length(CAST(%(expressions)s AS BLOB))", output_field=IntegerField())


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
        size=Sum(_BYTES + Length("about")) + Count("pk") * chunks.TURN_CHARS,
        longest_prompt=Max(Length("text"), filter=Q(role=Role.USER), default=0),
    )
    room = chunks.piece_chars()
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
    room = chunks.piece_chars()
    return _summed([(math.ceil(chars / room), size) for chars, size in sizes])


def _is_real_dialogue(unmined: QuerySet[Message], session_id: str) -> bool:
    opening = unmined.filter(session=session_id).order_by("pk")[:50]
    return chunks.Piece(list(opening), []).is_real_dialogue


def _calls_for(unmined: QuerySet[Message], session_id: str, room: int) -> int:
    messages = unmined.filter(session=session_id).order_by("pk")
    turns = list(messages.annotate(chars=_CHARS).values_list("chars", "role"))
    sizes, roles = [size for size, _ in turns], [role for _, role in turns]
    calls = 0
    while sizes:
        count = chunks.turns_that_fit(sizes, roles, room)
        calls += math.ceil(sum(sizes[:count]) / room)  # more than one only for a turn that is longer than the room
        sizes, roles = sizes[count:], roles[count:]
    return calls


def _summed(costs: Sequence[tuple[int, int]]) -> Estimate:
    """Add up the sessions' calls and bytes, with the prompt and the overlap that each call repeats."""
    calls = sum(calls for calls, _ in costs)
    sent = sum(size for _, size in costs) + calls * len(gateway.prompt_for(Purpose.EXTRACT))
    sent += max(calls - len(costs), 0) * chunks.overlap_chars()
    return Estimate(len(costs), calls, int(round(sent / _BYTES_PER_TOKEN, -2)))

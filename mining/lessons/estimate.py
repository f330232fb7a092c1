"""What mining some sessions would take, before any call is made."""

import math
from dataclasses import dataclass

from django.db.models import Count, Func, IntegerField, Q, QuerySet, Sum
from django.db.models.functions import Length

from mining.lessons.chunks import PIECE_CHARS, TURN_CHARS
from mining.llm import gateway
from mining.models import Message, Purpose, Role, Session

_BYTES_PER_TOKEN = 3.5  # about right for both English and Chinese in UTF-8


@dataclass(frozen=True)
class Estimate:
    sessions: int
    calls: int  # to extract; reconciling can add as many again
    tokens: int

    def __str__(self) -> str:
        return (
            f"{self.sessions:,} session{'s' * (self.sessions != 1)}: about {self.calls:,} model "
            f"call{'s' * (self.calls != 1)} and {self.tokens:,} input tokens, and up to as many calls again "
            "to compare the lessons with what is known"
        )


def estimate(sessions: QuerySet[Session]) -> Estimate:
    size = Func("text", template="length(CAST(%(expressions)s AS BLOB))", output_field=IntegerField())
    unmined = Message.objects.filter(session__in=sessions, mined=False).values("session")
    totals = unmined.annotate(
        chars=Sum(Length("text")) + Count("pk") * TURN_CHARS,
        size=Sum(size),
        typed=Count("pk", filter=Q(role=Role.USER)),
    )
    return of_sizes([(each["chars"], each["size"]) for each in totals if each["typed"]])


def of_sizes(sizes: list[tuple[int, int]]) -> Estimate:
    """From each session's length in characters and in bytes."""
    calls = sum(math.ceil(chars / PIECE_CHARS) for chars, _ in sizes)
    sent = sum(size for _, size in sizes) + calls * len(gateway.prompt_for(Purpose.EXTRACT))
    return Estimate(len(sizes), calls, int(round(sent / _BYTES_PER_TOKEN, -2)))

"""The routes to earlier conversations. The commands call the same functions, so that both give the same JSON."""

from dataclasses import asdict
from typing import Any

from django.http import HttpRequest
from ninja import Field, Router, Schema

from memories.api import Scoped
from mining.conversations import handoffs
from mining.conversations.handoffs import Handoff
from recall.days import FORMS, Day
from recall.transcripts import Opened, Passage, open_hit, search_transcripts, start_of

router = Router(tags=["conversations"])


class TranscriptsIn(Scoped):
    query: str
    limit: int = Field(5, ge=1, le=100)
    since: Day | None = Field(None, description=f"The first day: {FORMS}")
    until: Day | None = Field(None, description="The last day")


class TranscriptsOut(Schema):
    results: list[Passage]


class OpenIn(Schema):
    turn: int = Field(ge=1, lt=2**63, description="From a result of `/transcripts/search`")
    around: int = Field(5, ge=0, le=50, description="How many turns before it, and after it")


class RecentIn(Scoped):
    since: Day | None = Field(None, description=f"The first day: {FORMS}")
    limit: int = Field(20, ge=1, le=200)


class RecentOut(Schema):
    sessions: list[Handoff]
    more: bool = Field(description="Whether the limit left any out")


def transcripts(body: TranscriptsIn) -> dict[str, Any]:
    found = search_transcripts(body.query, body.scope(), limit=body.limit, since=body.since, until=body.until)
    return {"results": [asdict(passage) for passage in found]}


def recent(body: RecentIn) -> dict[str, Any]:
    handoffs.catch_up(body.scope())
    found = handoffs.latest(body.scope(), since=start_of(body.since) if body.since else None, limit=body.limit + 1)
    return {"sessions": [asdict(handoff) for handoff in found[: body.limit]], "more": len(found) > body.limit}


@router.post("/transcripts/search", response=TranscriptsOut)
def post_transcripts(request: HttpRequest, body: TranscriptsIn) -> dict[str, Any]:
    return transcripts(body)


@router.post("/transcripts/open", response=Opened)
def post_open(request: HttpRequest, body: OpenIn) -> Opened:
    return open_hit(body.turn, body.around)


@router.post("/recent", response=RecentOut)
def post_recent(request: HttpRequest, body: RecentIn) -> dict[str, Any]:
    """What was done, and where each session stopped, newest first."""
    return recent(body)

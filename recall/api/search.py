"""The routes that search memories and earlier conversations."""

from django.http import HttpRequest
from ninja import Field, Router, Schema

from memories.api import Scoped
from mining.llm.asker import Asker
from recall import services
from recall.briefing import Briefing
from recall.services import FoundMemories, RecentSessions
from recall.transcripts import DAY_FORMS, Day, Opened, Passage, search_transcripts

router = Router(tags=["recall"])


class RecallIn(Scoped):
    query: str
    limit: int = Field(10, ge=1, le=200)
    explain: bool = False
    count: bool = Field(False, description="Count the results that pass the gate as used. The MCP bridge does.")


class BriefingIn(Scoped):
    query: str


class TranscriptsIn(Scoped):
    query: str
    limit: int = Field(5, ge=1, le=100)
    since: Day | None = Field(None, description=f"The first day: {DAY_FORMS}")
    until: Day | None = Field(None, description="The last day")


class TranscriptsOut(Schema):
    results: list[Passage]


class OpenIn(Scoped):
    turn: int = Field(ge=1, lt=2**63, description="From a result of `/transcripts/search`")
    around: int = Field(5, ge=0, le=50, description="How many turns before it, and after it")


class RecentIn(Scoped):
    since: Day | None = Field(None, description=f"The first day: {DAY_FORMS}")
    limit: int = Field(20, ge=1, le=200)


@router.post("/recall", response=FoundMemories)
def recall(request: HttpRequest, body: RecallIn) -> FoundMemories:
    folder = "" if body.project else body.folder or ""
    return services.search_memories(
        body.query,
        body.scope(),
        folder=folder,
        limit=body.limit,
        explain=body.explain,
        count_as_used=body.count,
        asker=_asker(body),
    )


@router.post("/briefing", response=Briefing)
def brief(request: HttpRequest, body: BriefingIn) -> Briefing:
    return services.brief(
        body.query,
        body.scope(),
        asked_in=body.asked_in,
        folder=body.folder or "",
        session=body.session,
        asker=_asker(body),
    )


@router.post("/transcripts/search", response=TranscriptsOut, tags=["conversations"])
def transcripts(request: HttpRequest, body: TranscriptsIn) -> TranscriptsOut:
    found = search_transcripts(
        body.query, body.scope(), limit=body.limit, since=body.since, until=body.until, is_shown=_asker(body).is_shown
    )
    return TranscriptsOut(results=found)


@router.post("/transcripts/open", response=Opened, tags=["conversations"])
def open_turn(request: HttpRequest, body: OpenIn) -> Opened:
    return services.open_turn(body.turn, body.around, _asker(body))


@router.post("/recent", response=RecentSessions, tags=["conversations"])
def recent(request: HttpRequest, body: RecentIn) -> RecentSessions:
    """What was done, and where each session stopped, newest first."""
    return services.recent_sessions(body.scope(), since=body.since, limit=body.limit, asker=_asker(body))


def _asker(body: Scoped) -> Asker:
    return Asker(body.asked_in, body.session)

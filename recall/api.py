"""The routes of the JSON API that give and take memories and earlier conversations."""

from dataclasses import replace

from django.db.models import Value
from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from memories import queries
from memories import services as memory_services
from memories.api import Line, MemoryFields, MemoryIn, MemoryOut, MemoryPage, Scoped
from memories.models import Memory
from memories.notes import values
from memories.notes.note import GENERAL
from mining.llm.asker import Asker
from recall import services
from recall.briefing import Briefing
from recall.services import FoundMemories, RecentSessions
from recall.transcripts import DAY_FORMS, Day, Opened, Passage, search_transcripts

memories_router = Router(tags=["memories"])
router = Router(tags=["recall"])


class Listing(Scoped):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


@memories_router.post("", response=memory_services.Saved)
def save(request: HttpRequest, body: MemoryIn) -> memory_services.Saved:
    asker, replaces = _asker(body), values.items(body.replaces or [])
    project = body.project or memory_services.project_of(replaces) or body.scope() or GENERAL
    note = memory_services.draft(**body.note_fields() | {"project": project})
    note, remark = asker.placed(note, replaces)
    saved = memory_services.save_memory(note, replaces=replaces, as_typed=body.content)
    return replace(saved, reason=f"{saved.reason} {remark}".strip())


@memories_router.get("", response=MemoryPage)
def list_active(request: HttpRequest, listing: Query[Listing]) -> dict[str, object]:
    found = Memory.objects.active().order_by("-importance", "-updated", "-key")
    if project := listing.scope():
        found = found.filter(project__in=[project, GENERAL]).annotate(given_in=Value(project))
    found = _asker(listing).visible(found)
    return {"total": found.count(), "results": found[listing.offset : listing.offset + listing.limit]}


@memories_router.get("/{id}", response=MemoryOut)
def get(request: HttpRequest, id: str, asked_in: str = "", session: Line = "") -> Memory:
    return Asker(asked_in, session).get_memory(id)


@memories_router.patch("/{id}", response=MemoryOut)
def edit(request: HttpRequest, id: str, body: MemoryFields) -> Memory:
    """`project` moves the memory. `folder` only serves to make absolute `paths` relative to its checkout."""
    asker, fields = _asker(body), body.note_fields()
    memory = asker.get_memory(id)
    asker.check_correction(memory, replace(memory.as_note(), **fields))
    return memory_services.edit_memory(memory, **fields)


@memories_router.post("/{id}/deprecate", response=MemoryOut)
def deprecate(request: HttpRequest, id: str, reason: Line = "", asked_in: str = "", session: Line = "") -> Memory:
    return memory_services.deprecate_memory(Asker(asked_in, session).get_memory(id), reason=reason)


@memories_router.post("/{id}/restore", response=MemoryOut)
def restore(request: HttpRequest, id: str) -> Memory:
    return memory_services.restore_memory(queries.get_memory(id))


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

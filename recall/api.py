"""The routes that search. The commands call the same functions, so that both give the same JSON."""

from dataclasses import asdict
from typing import Any

from django.http import HttpRequest
from ninja import Field, Router

from memories import usage
from memories.api import Scoped
from memories.search import semantic
from memories.system import deferred
from recall import briefing, framing, ranking
from recall.ranking import Ranked
from recall.transcripts import search_transcripts

router = Router(tags=["recall"])


class QueryIn(Scoped):
    query: str


class RecallIn(QueryIn):
    limit: int = Field(10, ge=1, le=200)
    explain: bool = False
    count: bool = Field(False, description="Count the results that pass the gate as used. The MCP bridge does.")


class TranscriptsIn(QueryIn):
    limit: int = Field(5, ge=1, le=100)


def recall(body: RecallIn) -> dict[str, Any]:
    ranked = ranking.recall(body.query, body.scope(), limit=body.limit)
    if body.count and ranked:
        # The tail of a list was not what Claude was looking for.
        used = [each.memory.id for each in ranked if each.passes] or [ranked[0].memory.id]
        deferred.submit(lambda: usage.count_uses(used))
    results = [_result(each) | (_explanation(each) if body.explain else {}) for each in ranked]
    return {"results": results, "search": "hybrid" if semantic.index() else "keyword"}


def brief(body: QueryIn) -> dict[str, Any]:
    return asdict(briefing.brief(body.query, body.scope(), folder=body.folder or ""))


def transcripts(body: TranscriptsIn) -> dict[str, Any]:
    found = search_transcripts(body.query, body.scope(), limit=body.limit)
    return {"results": [asdict(passage) for passage in found]}


@router.post("/recall")
def post_recall(request: HttpRequest, body: RecallIn) -> dict[str, Any]:
    return recall(body)


@router.post("/briefing")
def post_briefing(request: HttpRequest, body: QueryIn) -> dict[str, Any]:
    return brief(body)


@router.post("/transcripts/search")
def post_transcripts(request: HttpRequest, body: TranscriptsIn) -> dict[str, Any]:
    return transcripts(body)


def _result(ranked: Ranked) -> dict[str, Any]:
    fields = {key: getattr(ranked.memory, key) for key in ("id", "title", "content", "project", "updated")}
    return fields | {"score": round(ranked.score, 4), "warning": framing.warning(ranked.memory)}


def _explanation(ranked: Ranked) -> dict[str, Any]:
    numbers = {"parts": ranked.parts, "signals": ranked.signals}
    rounded = {name: {key: round(value, 3) for key, value in each.items()} for name, each in numbers.items()}
    verdict = {
        "confidence": round(ranked.confidence, 3),
        "injected": ranked.passes,
        "objection": ranked.objection,
    }
    return {"explain": rounded | verdict}

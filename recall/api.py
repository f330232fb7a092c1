"""The routes that search. The commands call the same functions, so that both give the same JSON."""

from dataclasses import asdict
from datetime import date
from typing import Any, Literal

from django.http import HttpRequest
from ninja import Field, Router, Schema

from memories.api import Scoped
from memories.curation import usage
from memories.scope import present_folder, scope_of
from memories.search import semantic
from memories.search.commonness import share_within
from memories.search.query import understand
from memories.search.terms import terms
from memories.system import deferred
from recall import briefing, conversations_api, framing, ranking, session_start
from recall.conversations_api import TranscriptsIn, post_transcripts, transcripts  # noqa: F401  released names
from recall.ranking import Ranked

router = Router(tags=["recall"])
router.add_router("", conversations_api.router)

_FITTING_CONFIDENCE = 0.15
_FITTING_SHARE = 0.6  # of the query's words


class QueryIn(Scoped):
    query: str


class RecallIn(QueryIn):
    limit: int = Field(10, ge=1, le=200)
    explain: bool = False
    count: bool = Field(False, description="Count the results that pass the gate as used. The MCP bridge does.")


class BriefingIn(QueryIn):
    asked_in: str = Field("", max_length=4096, description="The asker's folder. In an excluded one, no model is asked.")


class ExplanationOut(Schema):
    parts: dict[str, float]
    signals: dict[str, float]
    confidence: float
    injected: bool
    objection: str


class ResultOut(Schema):
    id: str
    title: str
    content: str
    project: str
    updated: date
    dated: bool = Field(description="If not, the note states no date, and `updated` should not be shown")
    score: float = Field(description="Orders the results. It does not say whether any of them is relevant.")
    fits: bool = Field(description="Whether it is likely to bear on the query at all")
    warning: str
    explain: ExplanationOut | None = None


class RecallOut(Schema):
    results: list[ResultOut]
    search: Literal["hybrid", "keyword"]


class BriefingOut(Schema):
    text: str
    ids: list[str]
    assembly: Literal["model", "local"]


def recall(body: RecallIn) -> dict[str, Any]:
    project = body.scope()
    parents = scope_of(body.folder).parents if body.folder and not body.project else ()
    ranked = ranking.recall(body.query, project, limit=body.limit, parents=parents)
    fitting = [each for each in ranked if _fits(each, body.query)]
    if body.count and fitting:
        # The tail of a list was not what the agent was looking for.
        used = [each.memory.id for each in fitting if each.passes] or [fitting[0].memory.id]
        deferred.submit(lambda: usage.count_uses(used))
        session_start.mark_in_use(used)
    results = [_result(each, fits=each in fitting) | (_explanation(each) if body.explain else {}) for each in ranked]
    return {"results": results, "search": "hybrid" if semantic.index() else "keyword"}


def brief(body: QueryIn) -> dict[str, Any]:
    asked_in = body.asked_in if isinstance(body, BriefingIn) else ""
    local = bool(asked_in) and scope_of(present_folder(asked_in, body.session)).excluded
    return asdict(briefing.brief(body.query, body.scope(), folder=body.folder or "", local=local))


@router.post("/recall", response=RecallOut, exclude_unset=True)
def post_recall(request: HttpRequest, body: RecallIn) -> dict[str, Any]:
    return recall(body)


@router.post("/briefing", response=BriefingOut)
def post_briefing(request: HttpRequest, body: BriefingIn) -> dict[str, Any]:
    return brief(body)


def _result(ranked: Ranked, *, fits: bool) -> dict[str, Any]:
    shown = ("id", "title", "content", "project", "updated", "dated")
    fields = {key: ranked.memory.serializable_value(key) for key in shown}
    return fields | {"score": round(ranked.score, 4), "fits": fits, "warning": framing.warning(ranked.memory)}


def _fits(ranked: Ranked, query: str) -> bool:
    """Someone who searches means each word, and can discard a doubtful note, so the bar is lower than a hook's."""
    memory = ranked.memory
    has = set(terms(" ".join([memory.title, memory.content, *memory.cues, *memory.tags])))
    return ranked.confidence >= _FITTING_CONFIDENCE or share_within(understand(query).terms, has) >= _FITTING_SHARE


def _explanation(ranked: Ranked) -> dict[str, Any]:
    numbers = {"parts": ranked.parts, "signals": ranked.signals}
    rounded = {name: {key: round(value, 3) for key, value in each.items()} for name, each in numbers.items()}
    verdict = {
        "confidence": round(ranked.confidence, 3),
        "injected": ranked.passes,
        "objection": ranked.objection,
    }
    return {"explain": rounded | verdict}

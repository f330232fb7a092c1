"""Searches that someone asks for. The routes and the commands share these results."""

from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from memories.curation import usage
from memories.errors import NotFoundError
from memories.projects import scope_of
from memories.projects.scope import present_folder
from memories.search import semantic
from memories.search.query import understand
from memories.search.terms import share_within, terms
from memories.system import deferred
from mining.llm import routing
from mining.llm.asker import THE_USER, Asker
from mining.sessions import handoffs
from mining.sessions.handoffs import SessionHandoff
from recall import briefing, framing, ranking
from recall.already_loaded import LoadedInstructions, claude_files
from recall.ranking import Ranked
from recall.transcripts import Opened, open_hit, start_of

_FITTING_CONFIDENCE = 0.15
_FITTING_SHARE = 0.6  # of the query's words


class Explanation(BaseModel):
    parts: dict[str, float]
    signals: dict[str, float]
    confidence: float
    injected: bool
    objection: str


class FoundMemory(BaseModel):
    id: str
    title: str
    content: str
    project: str
    updated: date
    dated: bool = Field(description="If not, the note states no date, and `updated` should not be shown")
    score: float = Field(description="Orders the results. It does not say whether any of them is relevant.")
    fits: bool = Field(description="Whether it is likely to bear on the query at all")
    warning: str
    explain: Explanation | None = Field(default=None, exclude_if=lambda value: value is None)


class FoundMemories(BaseModel):
    results: list[FoundMemory]
    search: Literal["hybrid", "keyword"]


class RecentSessions(BaseModel):
    sessions: list[SessionHandoff]
    more: bool = Field(description="Whether the limit left any out")


def search_memories(
    query: str,
    project: str | None,
    *,
    folder: str = "",
    limit: int = 10,
    explain: bool = False,
    count_as_used: bool = False,
    asker: Asker = THE_USER,
) -> FoundMemories:
    """Search a project and the general notes, or with None every project. `folder` adds the projects above it."""
    parents = scope_of(folder).parents if folder else ()
    ranked = ranking.rank(query, project, most=limit + 10, parents=parents, only=asker.may_see)[:limit]
    fitting = [each for each in ranked if _fits(each, query)]
    if count_as_used and fitting:
        # The tail of a list was not what the agent was looking for.
        used = [each.memory.id for each in fitting if each.passes] or [fitting[0].memory.id]
        deferred.submit(lambda: usage.count_uses(used))
        deferred.submit(lambda: usage.record_matches(used))
    results = [
        FoundMemory(
            id=each.memory.id,
            title=each.memory.title,
            content=each.memory.content,
            project=each.memory.project_id,
            updated=each.memory.updated,
            dated=each.memory.dated,
            score=round(each.score, 4),
            fits=each in fitting,
            warning=framing.warning(each.memory, project or ""),
            explain=_explanation(each) if explain else None,
        )
        for each in ranked
    ]
    return FoundMemories(results=results, search="hybrid" if semantic.index() else "keyword")


def brief(
    query: str,
    project: str | None,
    *,
    asked_in: str = "",
    folder: str = "",
    session: str = "",
    asker: Asker = THE_USER,
) -> briefing.Briefing:
    """Assemble a briefing. The query is text of the asker's project, so no model sees it if that one is excluded."""
    scope = scope_of(folder)
    parents = scope.parents if project == scope.project else ()
    ranked = ranking.rank(query, project, most=briefing.MAX_MEMORIES, parents=parents, only=asker.may_see)
    loaded = LoadedInstructions(claude_files(Path(folder)) if folder else [])
    return briefing.assemble(
        query,
        project,
        ranked,
        lambda memory: not loaded.contain(memory),
        framing.Frame(framing.BRIEFING, project=project or ""),
        route=routing.of_asker(session, asked_in or folder, project),
        local=any(scope_of(each).excluded for each in (folder, asked_in and present_folder(asked_in, session)) if each),
    )


def open_turn(turn: int, around: int, asker: Asker) -> Opened:
    opened = open_hit(turn, around)
    if not asker.may_read(opened.project, opened.session):
        raise NotFoundError(f"Turn {turn} is of a session that ran on another route")
    return opened


def recent_sessions(project: str | None, *, since: date | None, limit: int, asker: Asker = THE_USER) -> RecentSessions:
    """List what was done, and where each session stopped, newest first."""
    handoffs.catch_up(project)
    found = handoffs.latest(project, since=start_of(since) if since else None, limit=limit + 1)
    shown = [each for each in found[:limit] if asker.may_read(each.project, each.session)]
    return RecentSessions(sessions=shown, more=len(found) > limit)


def _fits(ranked: Ranked, query: str) -> bool:
    """Return whether a result bears on the query. The bar is lower than a hook's, as a searcher can discard a note."""
    memory = ranked.memory
    has = set(terms(" ".join([memory.title, memory.content, *memory.cues, *memory.tags])))
    return ranked.confidence >= _FITTING_CONFIDENCE or share_within(understand(query).terms, has) >= _FITTING_SHARE


def _explanation(ranked: Ranked) -> Explanation:
    return Explanation(
        parts={name: round(value, 3) for name, value in ranked.parts.items()},
        signals={name: round(value, 3) for name, value in ranked.signals.items()},
        confidence=round(ranked.confidence, 3),
        injected=ranked.passes,
        objection=ranked.objection,
    )

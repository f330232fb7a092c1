"""The one ranking behind the hooks, the API, the commands and the admin."""

import math
from dataclasses import dataclass, replace
from datetime import datetime, time

from django.utils import timezone

from memories import queries
from memories.models import Memory, Usage
from memories.note import GENERAL, Status
from memories.search import matches
from memories.search.matches import Found, Match
from memories.search.query import Query, understand
from recall import gate

SHARES = {"relevance": 0.50, "recency": 0.15, "use": 0.15, "importance": 0.20}
_DECAY_PER_HOUR = 0.995
_MANY_USES = 20
_KEYWORD_WEIGHT = 0.3  # beside a cosine; twice that without one
_PHRASE_WEIGHT = 0.13  # beside the keywords
# Other things being equal, the project's own note is meant before a general one, and a live note before a replaced one.
_GENERAL_HANDICAP, _REPLACED_HANDICAP = 0.08, 0.1
# Relevance falls by a factor of e for each such step behind the best match. It is steep so that
# recency, use and importance reorder close matches but cannot lift a weak one.
_STEP = 0.1
_NEAR_IN_MEANING = 0.2  # with no word in common, a lower cosine is no match at all


@dataclass(frozen=True)
class Ranked:
    memory: Memory
    parts: dict[str, float]  # of the score, each from 0 to 1
    signals: gate.Signals
    confidence: float
    objection: str = ""  # why a hook would not inject it

    @property
    def score(self) -> float:
        return sum(SHARES[name] * value for name, value in self.parts.items())

    @property
    def passes(self) -> bool:
        return not self.objection


def recall(text: str, project: str | None, *, limit: int = 10, retired: bool = False) -> list[Ranked]:
    """The best memories of a project and `general`, or of every project. `retired` is for the admin."""
    return rank(text, project, most=limit + 10, retired=retired)[:limit]


def relevant(text: str, project: str | None) -> list[Memory]:
    """What a hook may inject for this text."""
    return [each.memory for each in rank(text, project, most=2 * gate.MOST) if each.passes]


def rank(text: str, project: str | None, *, most: int, retired: bool = False) -> list[Ranked]:
    """The `most` strongest matches, in the order that recency, use and importance give them."""
    query = understand(text)
    found = matches.find(query, project, retired=retired, limit=max(most, matches.CANDIDATES))
    best = _best_matches(found, project, retired, most)
    uses = Usage.objects.in_bulk([memory.id for memory, _, _ in best])
    strengths = [strength for _, _, strength in best]
    ranked = []
    for place, (memory, match, _) in enumerate(best):
        behind = strengths[0] - strengths[place]
        ahead = 0 if place else strengths[0] - [*strengths, 0][1]
        signals = _signals(match, found, query) | {"behind": behind, "ahead": ahead}
        parts = {"relevance": math.exp(-behind / _STEP), **_standing(memory, uses.get(memory.id))}
        ranked.append(Ranked(memory, parts, signals, gate.confidence(signals, gate.weights_for(signals))))
    return sorted(_gated(ranked, query), key=lambda each: -each.score)


def _best_matches(found: Found, project: str | None, retired: bool, most: int) -> list[tuple[Memory, Match, float]]:
    """Strongest first, each with its strength. A replaced note's match counts for its successor."""
    real = [each for each in found.matches if each.keywords or (each.cosine or 0) >= _NEAR_IN_MEANING]
    real = sorted(real, key=lambda each: (-_strength(each, found), -each.key))[:most]
    rows = Memory.objects.in_bulk([match.key for match in real])
    matched = [(rows[each.key], each) for each in real if each.key in rows]
    weighed = [(row, match, _strength(match, found) - _handicap(row, project)) for row, match in matched]
    best: dict[int, tuple[Memory, Match, float]] = {}
    for row, match, strength in sorted(weighed, key=lambda each: -each[2]):
        memory = row if retired else queries.live_successor(row)
        if memory and (project is None or memory.project in (project, GENERAL)):
            best.setdefault(memory.key, (memory, match, strength))
    return list(best.values())


def _handicap(memory: Memory, project: str | None) -> float:
    is_wider = project is not None and memory.project != project
    return _GENERAL_HANDICAP * is_wider + _REPLACED_HANDICAP * (memory.status == Status.DEPRECATED)


def _keywords(match: Match, found: Found) -> float:
    return match.keywords / math.sqrt(found.query_weight + 1)


def _strength(match: Match, found: Found) -> float:
    """Keywords and meaning, fused by score. Until a note has its vector, its keywords stand in for that."""
    understood = 0 if match.cosine is None else found.understood
    words = _keywords(match, found) + _PHRASE_WEIGHT * match.phrase
    return _KEYWORD_WEIGHT * (2 - understood) * words + understood * (match.cosine or 0)


def _signals(match: Match, found: Found, query: Query) -> gate.Signals:
    signals = {
        "keywords": _keywords(match, found),
        "cues": match.cued / math.sqrt(found.query_weight + 1),
        "phrase": match.phrase,
        "length": math.log1p(found.query_weight),
        "cjk": query.cjk_share,
        "vault": math.log(found.notes + 100),
    }
    if match.cosine is not None and found.understood >= 0.5:
        signals["meaning"] = match.cosine * found.understood
    return signals


def _standing(memory: Memory, usage: Usage | None) -> dict[str, float]:
    now = timezone.localtime().replace(tzinfo=None)
    touched = [datetime.combine(memory.updated, time())]
    touched += [timezone.make_naive(usage.last_used)] if usage else []
    hours = max(0, (now - max(touched)).total_seconds() / 3600)
    return {
        "recency": _DECAY_PER_HOUR**hours,
        "use": min(1, math.log1p(usage.count if usage else 0) / math.log1p(_MANY_USES)),
        "importance": memory.importance / 5,
    }


def _gated(ranked: list[Ranked], query: Query) -> list[Ranked]:
    surest = sorted(ranked, key=lambda each: -each.confidence)
    return [replace(each, objection=_objection(each, place, query)) for place, each in enumerate(surest)]


def _objection(ranked: Ranked, place: int, query: Query) -> str:
    if not query.says_something:
        return "the prompt says too little"
    if ranked.confidence < (bar := gate.bar(place)):
        return f"its confidence is under {bar}"
    return f"{gate.MOST} others fit better" if place >= gate.MOST else ""

"""The one ranking behind the hooks, the API, the commands and the admin."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time

from django.db.models import Case, Q, QuerySet, When
from django.utils import timezone

from memories.models import Memory, Usage
from memories.note import GENERAL, Status, folded
from memories.search import chains, keywords, matches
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
_MOST_ORDERED = 100  # in a search of the admin's; the newest come first among the rest

# In plain SQL, since every prompt asks, and composing a query takes Django longer than running it.
_MEMORIES = "SELECT * FROM memories_memory WHERE key IN (SELECT value FROM json_each(%s))"
_USES = "SELECT * FROM memories_usage WHERE memory_id IN (SELECT value FROM json_each(%s))"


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


def recall(
    text: str, project: str | None, *, limit: int = 10, retired: bool = False, parents: Sequence[str] = ()
) -> list[Ranked]:
    """The best memories of a project and `general`, or of every project. `retired` is for the admin."""
    return rank(text, project, most=limit + 10, retired=retired, parents=parents)[:limit]


def relevant(text: str, project: str | None) -> list[Memory]:
    """What a hook may inject for this text."""
    return [each.memory for each in rank(text, project, most=2 * gate.MOST) if each.passes]


def search(text: str, among: QuerySet[Memory]) -> QuerySet[Memory]:
    """All that match among these memories, whatever their status, best first. An id finds its memory too."""
    query = understand(text)
    keys = set(among.order_by().values_list("key", flat=True))
    found = matches.find(query, None, retired=True, limit=_MOST_ORDERED, counts_for=chains.among(keys))
    best = _best_matches(found, None, _MOST_ORDERED, lambda memory: memory.key in keys)
    first = [*Memory.objects.named([text.strip()]).values_list("key", flat=True)[:5]]
    first += [each.memory.key for each in _ranked(best, found, query)]
    matching = Q(key__in=first)
    if query.terms:
        matching |= Q(key__in=keywords.keys_with(query.entries))
    place = Case(*(When(key=key, then=number) for number, key in enumerate(first)), default=len(first))
    return among.filter(matching).order_by(place, "-key")


def rank(
    text: str,
    project: str | None,
    *,
    most: int,
    retired: bool = False,
    parents: Sequence[str] = (),
    skip: Callable[[Memory], bool] | None = None,
) -> list[Ranked]:
    """The `most` strongest matches, in the order that recency, use and importance give them.

    `parents` are further projects whose notes hold here, as a submodule's parent's do.
    A memory that `skip` picks is left out before the gate, so that it takes no other's place.
    """
    projects = {folded(name) for name in (project or GENERAL, *parents, GENERAL)}

    def is_wanted(memory: Memory) -> bool:
        in_scope = project is None or folded(memory.project_id) in projects
        return in_scope and (retired or memory.status == Status.ACTIVE) and not (skip and skip(memory))

    query = understand(text)
    # Among retired notes, each version stands for itself.
    counts_for = chains.itself if retired else chains.as_one()
    limit = max(most, matches.CANDIDATES)
    found = matches.find(query, project, retired=retired, limit=limit, parents=parents, counts_for=counts_for)
    return _ranked(_best_matches(found, project, most, is_wanted), found, query)


def _ranked(best: list[tuple[Memory, Match, float]], found: Found, query: Query) -> list[Ranked]:
    ids = json.dumps([memory.id for memory, _, _ in best])
    uses = {usage.memory_id: usage for usage in Usage.objects.raw(_USES, [ids])}
    strengths = [strength for _, _, strength in best]
    ranked = []
    for place, (memory, match, _) in enumerate(best):
        behind = strengths[0] - strengths[place]
        ahead = 0 if place else strengths[0] - [*strengths, 0][1]
        signals = gate.signals_of(match, found, query, behind=behind, ahead=ahead)
        parts = {"relevance": math.exp(-behind / _STEP), **_standing(memory, uses.get(memory.id))}
        ranked.append(Ranked(memory, parts, signals, gate.confidence(signals, gate.weights_for(signals))))
    return sorted(_gated(ranked, query), key=lambda each: -each.score)


def _best_matches(
    found: Found, project: str | None, most: int, is_wanted: Callable[[Memory], bool]
) -> list[tuple[Memory, Match, float]]:
    """Strongest first, each with its strength. A replaced note's match counts for its last version."""
    real = [each for each in found.matches if each.keywords or (each.cosine or 0) >= _NEAR_IN_MEANING]
    by_chain: dict[int, Match] = {}
    for match in sorted(real, key=lambda each: (-_strength(each, found), -each.key)):
        by_chain.setdefault(match.counts_for, match)
    keys = list(by_chain)
    best: list[tuple[Memory, Match, float]] = []
    while keys and len(best) < most:
        batch, keys = keys[: most - len(best)], keys[most - len(best) :]
        rows = {memory.key: memory for memory in Memory.objects.raw(_MEMORIES, [json.dumps(batch)])}
        for memory in [rows[key] for key in batch if key in rows and is_wanted(rows[key])]:
            match = by_chain[memory.key]
            best.append((memory, match, _strength(match, found) - _handicap(memory, project)))
    return sorted(best, key=lambda each: -each[2])


def _handicap(memory: Memory, project: str | None) -> float:
    if project is not None and folded(memory.project_id) != folded(project):
        return _GENERAL_HANDICAP
    return _REPLACED_HANDICAP if memory.status == Status.DEPRECATED else 0


def _strength(match: Match, found: Found) -> float:
    """Keywords and meaning, fused by score. Until a note has its vector, its keywords stand in for that."""
    understood = 0 if match.cosine is None else found.understood
    words = found.for_length(match.keywords) + _PHRASE_WEIGHT * match.phrase
    fused = _KEYWORD_WEIGHT * (2 - understood) * words + understood * (match.cosine or 0)
    return fused - _REPLACED_HANDICAP if match.is_replaced else fused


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
    bar = gate.bar(place, by_meaning="meaning" in ranked.signals)
    if ranked.confidence < bar:
        return f"its confidence is under {bar}"
    return f"{gate.MOST} others fit better" if place >= gate.MOST else ""

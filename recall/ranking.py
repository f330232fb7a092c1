"""The one ranking behind the hooks, the API, the commands and the admin."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import NamedTuple

from django.db.models import Case, Q, QuerySet, When
from django.utils import timezone

from memories.models import Memory, Usage
from memories.notes.note import GENERAL, Status, folded
from memories.search import chains, keywords, matches
from memories.search.matches import Found, SearchHit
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
_MOST_PARTS = 5  # more words are a sentence, whose words are whole


@dataclass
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


class _Candidate(NamedTuple):
    memory: Memory
    match: SearchHit
    strength: float


def recall(text: str, project: str | None, *, limit: int = 10) -> list[Ranked]:
    """Return the best memories of a project and `general`, or of every project."""
    return rank(text, project, most=limit + 10)[:limit]


def search(text: str, among: QuerySet[Memory]) -> QuerySet[Memory]:
    """Return all that match among these memories, whatever their status, best first.

    An id finds its memory too, and so do parts of its words.
    """
    query = understand(text)
    keys = set(among.order_by().values_list("key", flat=True))
    found = matches.find(query, None, retired=True, limit=_MOST_ORDERED, counts_for=chains.among(keys))
    best = _best_matches(found, None, _MOST_ORDERED, lambda memory: memory.key in keys)
    first = [*Memory.objects.named([text.strip()]).values_list("key", flat=True)[:5]]
    has_the_parts = _containing(text)
    if not any(each.keywords for each in found.matches):  # a part of a word says more than its guessed meaning
        first += among.filter(has_the_parts).values_list("key", flat=True)[:_MOST_ORDERED]
    first += [each.memory.key for each in _ranked(best, found, query)]
    matching = Q(key__in=first) | has_the_parts
    if query.terms:
        matching |= Q(key__in=keywords.keys_with(query.entries))
    position = Case(*(When(key=key, then=number) for number, key in enumerate(first)), default=len(first))
    return among.filter(matching).order_by(position, "-key")


def _containing(text: str) -> Q:
    """Match the memories that have every one of these words, whole or inside another."""
    words = re.findall(r"\w+", text)
    if not 0 < len(words) <= _MOST_PARTS:
        return Q(key__in=[])
    # SQLite's LIKE knows the case of ASCII letters only.
    return Q(*(Q(title__iregex=word) | Q(content__iregex=word) for word in words))


def rank(
    text: str,
    project: str | None,
    *,
    most: int,
    parents: Sequence[str] = (),
    only: Callable[[Memory], bool] = lambda memory: True,
) -> list[Ranked]:
    """Return the `most` strongest matches, in the order that recency, use and importance give them.

    `parents` are further projects whose notes hold here, as a submodule's parent's do.
    A memory that `only` rejects is left out before the gate, so that it takes no other's place.
    """
    projects = {folded(name) for name in (project or GENERAL, *parents, GENERAL)}

    def is_wanted(memory: Memory) -> bool:
        in_scope = project is None or folded(memory.project_id) in projects
        return in_scope and memory.status == Status.ACTIVE and only(memory)

    query = understand(text)
    found = matches.find(query, project, limit=max(most, matches.CANDIDATES), parents=parents)
    return _ranked(_best_matches(found, project, most, is_wanted), found, query)


def _ranked(best: list[_Candidate], found: Found, query: Query) -> list[Ranked]:
    if not best:
        return []
    uses = Usage.objects.in_bulk([each.memory.id for each in best])
    runner_up = best[1].strength if len(best) > 1 else 0
    ranked = []
    for position, (memory, match, strength) in enumerate(best):
        behind = best[0].strength - strength
        ahead = strength - runner_up if position == 0 else 0
        signals = gate.signals_of(match, found, query, behind=behind, ahead=ahead)
        parts = {"relevance": math.exp(-behind / _STEP), **_track_record(memory, uses.get(memory.id))}
        ranked.append(Ranked(memory, parts, signals, gate.confidence(signals, gate.weights_for(signals))))
    ranked.sort(key=lambda each: -each.confidence)
    for position, each in enumerate(ranked):
        each.objection = _objection(each, position, query)
    return sorted(ranked, key=lambda each: -each.score)


def _best_matches(
    found: Found, project: str | None, most: int, is_wanted: Callable[[Memory], bool]
) -> list[_Candidate]:
    """Return the wanted matches, strongest first. A replaced note's match counts for its last version."""
    real = [each for each in found.matches if each.keywords or (each.cosine or 0) >= _NEAR_IN_MEANING]
    by_chain: dict[int, SearchHit] = {}
    for match in sorted(real, key=lambda each: (-_strength(each, found), -each.key)):
        by_chain.setdefault(match.counts_for, match)
    keys = list(by_chain)
    best: list[_Candidate] = []
    while keys and len(best) < most:
        missing = most - len(best)
        batch, keys = keys[:missing], keys[missing:]
        rows = Memory.objects.in_bulk(batch)
        for memory in [rows[key] for key in batch if key in rows and is_wanted(rows[key])]:
            match = by_chain[memory.key]
            best.append(_Candidate(memory, match, _strength(match, found) - _handicap(memory, project)))
    return sorted(best, key=lambda each: -each.strength)


def _handicap(memory: Memory, project: str | None) -> float:
    if project is not None and folded(memory.project_id) != folded(project):
        return _GENERAL_HANDICAP
    return _REPLACED_HANDICAP if memory.status == Status.DEPRECATED else 0


def _strength(match: SearchHit, found: Found) -> float:
    """Fuse the scores of keywords and meaning. Until a note has its vector, its keywords stand in for that."""
    understood = 0 if match.cosine is None else found.understood
    words = found.for_length(match.keywords) + _PHRASE_WEIGHT * match.phrase
    fused = _KEYWORD_WEIGHT * (2 - understood) * words + understood * (match.cosine or 0)
    return fused - _REPLACED_HANDICAP if match.is_replaced else fused


def _track_record(memory: Memory, usage: Usage | None) -> dict[str, float]:
    touched, uses = datetime.combine(memory.updated, time()).timestamp(), 0
    if usage:
        touched, uses = max(touched, usage.last_used.timestamp()), usage.count
    hours = max(0, timezone.now().timestamp() - touched) / 3600
    return {
        "recency": _DECAY_PER_HOUR**hours,
        "use": min(1, math.log1p(uses) / math.log1p(_MANY_USES)),
        "importance": memory.importance / 5,
    }


def _objection(ranked: Ranked, position: int, query: Query) -> str:
    """Return why a hook must not give the match that has this position among the surest, or nothing."""
    if not query.has_keywords:
        return "the prompt says too little"
    bar = gate.bar(position, by_meaning="meaning" in ranked.signals)
    if ranked.confidence < bar:
        return f"its confidence is under {bar}"
    return f"{gate.MOST} others fit better" if position >= gate.MOST else ""

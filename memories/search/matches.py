"""Finding the memories that match a text, by keyword and by meaning, with the signals for each."""

import math
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from memories.note import GENERAL
from memories.search import chains, keywords, semantic
from memories.search.commonness import share_within, weight
from memories.search.keywords import Document
from memories.search.query import Query

if TYPE_CHECKING:
    from memories.search.embedder import Vector

CANDIDATES = 20  # from each of the two searches
_ASSUMED_NOTES = 50  # added to a small vault's size, whose own counts say little
_MOST_COUNTED = 5000  # size counts only by its logarithm, and counting further would cost every save
_TYPICAL_TERMS = 70
_PAIR_BONUS = 0.13

_embedding = ThreadPoolExecutor(2, "embedding")


@dataclass(frozen=True)
class Match:
    """Each signal means the same in a vault of any size."""

    key: int
    keywords: float  # BM25, scaled so that one rare word is worth about 1
    cued: float  # on the same scale, the words that its cues have
    coverage: float  # the share of the query that the note has
    phrase: float  # the share of the note's title, or of its best cue, that the query has
    cosine: float | None  # None without a vector
    last_version: int | None = None  # the key of the note that has taken this one's place

    @property
    def is_replaced(self) -> bool:
        return self.last_version is not None

    @property
    def counts_for(self) -> int:
        return self.key if self.last_version is None else self.last_version


@dataclass(frozen=True)
class Found:
    matches: list[Match]
    notes: int  # how many were searched
    query_weight: float  # roughly, its number of rare words
    understood: float  # how much of the query the embedding model can read; 0 without one


def find(
    query: Query,
    project: str | None,
    *,
    retired: bool = False,
    limit: int = CANDIDATES,
    by_meaning: bool = True,
    counts_for: chains.CountsFor | None = None,
) -> Found:
    """Search a project and `general`, or everything. `retired` adds held and forgotten notes.

    Matches that count for the same note take one of the `limit` places. By default, all versions in a chain do.
    """
    projects = None if project is None else tuple({project, GENERAL})
    if not query.terms:
        return Found([], 0, 0, 0)
    vector, understood = _start_embedding(query) if by_meaning else (None, 0.0)
    counts = keywords.frequencies(query.entries, projects, retired=retired)
    counts_for = counts_for or chains.as_one()
    keys = keywords.best(counts, projects, retired=retired, limit=limit, counts_for=counts_for)
    keys += filter(None, map(counts_for, list(keys)))  # an earlier version is weighed against the last
    index, cosines = semantic.index(), {}
    if index and vector:
        cosines = index.compare(
            vector.result(), projects, retired=retired, limit=limit, also=keys, counts_for=counts_for
        )
    documents = keywords.documents(list({*keys, *cosines}), query.read)
    if index and (deleted := cosines.keys() - {each.key for each in documents}):
        index.discard(list(deleted))
    notes = keywords.count_active(projects, _MOST_COUNTED)
    weights = {
        term: max(query.weight_of(term), 0.05) * _rarity(counts[entry], notes)
        for term, entry in zip(query.terms, query.entries, strict=True)
    }
    pairs = _pairs(query.terms)
    matches = [_match(each, weights, pairs, cosines.get(each.key), counts_for(each.key)) for each in documents]
    return Found(matches, notes, sum(weights.values()), understood)


def _start_embedding(query: Query) -> "tuple[Future[Vector] | None, float]":
    """The model runs on another core while SQLite searches. Also returns how much of the query it can read."""
    index = semantic.index()
    if not index or not query.says_something or (understood := index.embedder.understands(query.text)) < 0.2:
        return None, 0.0
    return _embedding.submit(index.embedder.query, query.text), understood


def _rarity(count: int, notes: int) -> float:
    """Inverse document frequency on a scale from 0 to 1."""
    size = max(notes, count) + _ASSUMED_NOTES
    return math.log(size / max(count, 1)) / math.log(size)


def _pairs(terms: list[str]) -> set[frozenset[str]]:
    """Telling words that stand side by side. Chinese terms are pairs already."""
    words = [term for term in terms if term.isascii() and weight(term)]
    return {frozenset(pair) for pair in pairwise(words)}


def _match(
    document: Document,
    weights: dict[str, float],
    pairs: set[frozenset[str]],
    cosine: float | None,
    counts_for: int | None,
) -> Match:
    cues = [term for cue in document.cues for term in cue]
    every = [*document.title, *document.title, *document.body, *cues]
    counts = Counter(filter(weights.__contains__, every))
    damping = 1.2 * (0.5 + 0.5 * len(every) / _TYPICAL_TERMS)
    bm25 = sum(weights[term] * count * 2.2 / (count + damping) for term, count in counts.items())
    asked = set(counts)
    if any(pair <= asked for pair in pairs):
        bm25 += _PAIR_BONUS * sum(weights[term] for pair in pairs & _pairs(every) for term in pair)
    phrases = [phrase for phrase in (document.title, *document.cues) if not asked.isdisjoint(phrase)]
    return Match(
        document.key,
        # Everyday words, such as "add a new", say little unless a telling one stands beside them.
        keywords=bm25 if any(weight(term) > 0.5 for term in counts) else bm25 / 2,
        cued=sum(weights[term] for term in asked.intersection(cues)),
        coverage=sum(weights[term] for term in counts) / sum(weights.values()),
        phrase=max((share_within(phrase, asked) for phrase in phrases), default=0.0),
        cosine=cosine,
        last_version=None if counts_for == document.key else counts_for,
    )

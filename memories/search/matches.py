"""Finding the memories that match a text, by keyword and by meaning, with the signals for each."""

import math
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TYPE_CHECKING

from memories.notes.note import GENERAL
from memories.search import chains, keywords, semantic
from memories.search.keywords import Document
from memories.search.query import Query
from memories.search.terms import is_word, share_within, weight

if TYPE_CHECKING:
    from memories.search.embedder import Vector

CANDIDATES = 12  # from each of the two searches
_ASSUMED_NOTES = 50  # added to a small vault's size, whose own counts say little
_MOST_COUNTED = 5000  # size counts only by its logarithm, and counting further would cost every save
_TYPICAL_TERMS = 70
_PAIR_BONUS = 0.13

_embedding = ThreadPoolExecutor(2, "embedding")


@dataclass
class SearchHit:
    """How well one note matches a query. Each signal means the same in a vault of any size."""

    key: int
    keywords: float  # BM25, scaled so that one rare word is worth about 1
    cued: float  # on the same scale, the words that its cues have
    coverage: float  # the share of the query that the note has
    phrase: float  # the share of the note's title, or of its best cue, that the query has
    cosine: float | None  # None without a vector
    paired: float = 0.0  # on the scale of `keywords`, the words that stand side by side in both
    last_version: int | None = None  # the key of the note that has taken this one's place

    @property
    def is_replaced(self) -> bool:
        return self.last_version is not None

    @property
    def counts_for(self) -> int:
        return self.key if self.last_version is None else self.last_version


@dataclass(frozen=True)
class Found:
    """The matches of one search, and what is needed to weigh them."""

    matches: list[SearchHit]
    notes: int  # how many were searched
    query_weight: float  # roughly, its number of rare words
    understood: float  # how much of the query the embedding model can read; 0 without one
    by_default_model: bool = True  # another model's cosines are on the same scale, but only roughly

    def for_length(self, score: float) -> float:
        """Discount a keyword score by what a long query gathers by chance."""
        return score / math.sqrt(self.query_weight + 1)


def find(
    query: Query,
    project: str | None,
    *,
    retired: bool = False,
    limit: int = CANDIDATES,
    by_meaning: bool = True,
    parents: Sequence[str] = (),
    counts_for: chains.CountsFor | None = None,
) -> Found:
    """Search a project, its `parents` and `general`, or everything. `retired` adds held and forgotten notes.

    Matches that count for the same note take one of the `limit` places. By default, all versions in a chain do.
    """
    if not query.terms:
        return Found([], 0, 0, 0)
    projects = None if project is None else sorted({project, *parents, GENERAL})
    vector, understood = _start_embedding(query) if by_meaning else (None, 0.0)
    counts_for = counts_for or chains.as_one()
    counts, likeliest = keywords.search(query.entries, projects, retired=retired)
    keys = chains.first_of_each(likeliest, counts_for, limit)
    keys += filter(None, map(counts_for, list(keys)))  # an earlier version is weighed against the last
    notes = keywords.count_active(projects, _MOST_COUNTED)
    scorer = Scorer(query, counts, notes)
    documents = keywords.documents(sorted(set(keys)), query.read)
    by_words = [scorer.match(each) for each in documents]  # while the query's vector is being made

    index, cosines = semantic.index(), {}
    if index and vector:
        cosines = index.compare(
            vector.result(), projects, retired=retired, limit=limit, also=keys, counts_for=counts_for
        )
        further = cosines.keys() - keys
        by_words += [scorer.match(each) for each in keywords.documents(sorted(further), query.read)]
        if deleted := further - {each.key for each in by_words}:
            index.discard(list(deleted))
    for match in by_words:
        match.cosine = cosines.get(match.key)
        if (last := counts_for(match.key)) != match.key:
            match.last_version = last
    return Found(by_words, notes, scorer.query_weight, understood, not index or index.embedder.calibration.is_default)


def _start_embedding(query: Query) -> "tuple[Future[Vector] | None, float]":
    """Embed the query on another core while SQLite searches. Also return how much of it the model can read."""
    index = semantic.index()
    if not index or not query.has_keywords or (understood := index.embedder.understands(query.text)) < 0.2:
        return None, 0.0
    return _embedding.submit(index.embedder.query, query.text), understood


class Scorer:
    """Scores notes by one query's words."""

    def __init__(self, query: Query, counts: dict[str, int], notes: int) -> None:
        self._weights = {
            term: max(query.weight_of(term), 0.05) * _rarity(counts[entry], notes)
            for term, entry in zip(query.terms, query.entries, strict=True)
        }
        self._pairs = _pairs(query.terms)
        self.query_weight = sum(self._weights.values())

    def match(self, document: Document) -> SearchHit:
        weights = self._weights
        cues = list(chain.from_iterable(document.cues))
        every = [*document.title, *document.title, *document.body, *cues]
        counts = Counter(filter(weights.__contains__, every))
        asked = set(counts)
        damping = 1.2 * (0.5 + 0.5 * len(every) / _TYPICAL_TERMS)
        paired = self._paired(asked, every)
        bm25 = sum(weights[term] * count * 2.2 / (count + damping) for term, count in counts.items())
        bm25 += _PAIR_BONUS * paired
        if not any(weight(term) > 0.5 for term in asked):
            bm25 /= 2  # everyday words, such as "add a new", say little unless a telling one stands beside them
        phrases = [phrase for phrase in (document.title, *document.cues) if not asked.isdisjoint(phrase)]
        return SearchHit(
            document.key,
            keywords=bm25,
            cued=sum(weights[term] for term in asked.intersection(cues)),
            coverage=sum(weights[term] for term in asked) / self.query_weight,
            phrase=max((share_within(phrase, asked) for phrase in phrases), default=0.0),
            cosine=None,
            paired=paired,
        )

    def _paired(self, asked: set[str], every: list[str]) -> float:
        possible = {pair for pair in self._pairs if pair <= asked}
        if not possible:
            return 0.0
        return sum(self._weights[term] for pair in possible & _pairs(every) for term in pair)


def _rarity(count: int, notes: int) -> float:
    """Return the inverse document frequency, on a scale from 0 to 1."""
    size = max(notes, count) + _ASSUMED_NOTES
    return math.log(size / max(count, 1)) / math.log(size)


def _pairs(terms: list[str]) -> set[frozenset[str]]:
    """Return the pairs of keywords that stand side by side. N-grams are pairs already."""
    words = [term for term in terms if is_word(term) and weight(term)]
    return {frozenset(pair) for pair in pairwise(words)}

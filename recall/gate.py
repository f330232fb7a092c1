"""Decides whether to speak or stay silent, by a logistic model over a few signals, and an absolute bar.

`benchmarks/fit_gate.py` fits the weights.
"""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # so that this module can be imported without Django
    from memories.search.matches import Found, SearchHit
    from memories.search.query import Query

BAR = 0.27
BAR_FOR_MORE = 0.8  # once the best memory is given, another adds less and is wrong more often
BAR_FOR_MORE_BY_KEYWORDS = 0.5  # keywords alone more often put the right memory second
MOST = 3  # memories for one prompt

_ORDINARY_CHARS, _LONGEST_CHARS = 200, 1000  # of a prompt's telling lines

Signals = dict[str, float]

SIGNALS = {
    "keywords": "BM25, scaled to the vault's size and the prompt's length",
    "meaning": "the cosine between the prompt and the note",
    "cues": "how much of that the note's cues have",
    "phrase": "how much of the title, or of one cue, the prompt has",
    "pairs": "how many words stand side by side in both",
    "behind": "how far it trails the best match",
    "ahead": "how far it leads the next match",
    "length": "how much the prompt says",
    "paste": "how far the prompt outgrows a typed one, as plans and logs do",
    "question": "whether it asks a general question, and not about the user's own work",
    "cjk": "how much of the prompt is Chinese, Japanese or Korean, whose keyword scores run lower",
    "vault": "how many notes could have matched by chance",
}

WITH_MEANING = {
    "bias": -3.47,
    "keywords": 1.98,
    "meaning": 8.75,
    "phrase": 1.55,
    "pairs": 1.04,
    "behind": -2.4,
    "ahead": 1.55,
    "paste": -0.71,
    "question": -1.96,
    "vault": -0.41,
}
KEYWORDS_ONLY = {
    "bias": -5.24,
    "keywords": 5.75,
    "cues": 2.23,
    "phrase": 0.84,
    "pairs": 0.62,
    "behind": -1.2,
    "length": 0.56,
    "paste": -1.34,
    "question": -1.31,
    "cjk": 0.98,
    "vault": -0.32,
}


def signals_of(match: "SearchHit", found: "Found", query: "Query", *, behind: float, ahead: float) -> Signals:
    signals = {
        "keywords": found.for_length(match.keywords),
        "cues": found.for_length(match.cued),
        "phrase": match.phrase,
        "pairs": found.for_length(match.paired),
        "behind": behind,
        "ahead": ahead,
        "length": math.log1p(found.query_weight),
        "paste": math.log(min(max(len(query.text), _ORDINARY_CHARS), _LONGEST_CHARS) / _ORDINARY_CHARS),
        "question": float(query.is_general_question),
        "cjk": query.cjk_share,
        "vault": math.log(found.notes + 100),
    }
    # Another model's cosines help to rank. Whether to speak is then decided by keywords.
    if match.cosine is not None and found.understood >= 0.5 and found.by_default_model:
        signals["meaning"] = match.cosine * found.understood
    return signals


def bar(position: int, *, by_meaning: bool = True) -> float:
    """Return the confidence that a memory needs, by its position among the surest."""
    if position == 0:
        return BAR
    return BAR_FOR_MORE if by_meaning else BAR_FOR_MORE_BY_KEYWORDS


def weights_for(signals: Signals) -> dict[str, float]:
    return WITH_MEANING if "meaning" in signals else KEYWORDS_ONLY


def confidence(signals: Signals, weights: dict[str, float]) -> float:
    """Return, roughly, the chance that the memory helps with the prompt."""
    values = signals | {"bias": 1}
    odds = sum(weight * values.get(name, 0) for name, weight in weights.items())
    return (1 + math.tanh(odds / 2)) / 2

"""The decision to speak or stay silent: a logistic model over a few signals, and an absolute bar.

`benchmarks/fit_gate.py` fits the weights.
"""

import math

BAR = 0.27
BAR_FOR_MORE = 0.35  # once the best memory is given, another adds less
MOST = 3  # memories for one prompt

Signals = dict[str, float]

SIGNALS = {
    "keywords": "BM25, scaled to the vault's size and the prompt's length",
    "meaning": "the cosine between the prompt and the note",
    "cues": "how much of that the note's cues have",
    "phrase": "how much of the title, or of one cue, the prompt has",
    "behind": "how far it trails the best match",
    "ahead": "how far it leads the next match",
    "length": "how much the prompt says",
    "cjk": "how much of the prompt is Chinese, whose keyword scores run lower",
    "vault": "how many notes could have matched by chance",
}

WITH_MEANING = {
    "bias": -3.7,
    "keywords": 2.18,
    "meaning": 8.87,
    "phrase": 1.3,
    "behind": -2.38,
    "ahead": 2.05,
    "vault": -0.4,
}
KEYWORDS_ONLY = {
    "bias": -5.25,
    "keywords": 5.83,
    "cues": 2.47,
    "phrase": 0.52,
    "behind": -1.04,
    "length": 0.47,
    "cjk": 0.99,
    "vault": -0.29,
}


def bar(place: int) -> float:
    return BAR_FOR_MORE if place else BAR


def weights_for(signals: Signals) -> dict[str, float]:
    return WITH_MEANING if "meaning" in signals else KEYWORDS_ONLY


def confidence(signals: Signals, weights: dict[str, float]) -> float:
    """Roughly, the chance that the memory helps with the prompt."""
    odds = sum(weight * (signals | {"bias": 1})[name] for name, weight in weights.items())
    return (1 + math.tanh(odds / 2)) / 2

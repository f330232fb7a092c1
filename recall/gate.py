"""The decision to speak or stay silent: a logistic model over a few signals, and one absolute bar.

`benchmarks/fit_gate.py` fits the weights.
"""

import math

BAR = 0.4
MOST = 3  # memories for one prompt

Signals = dict[str, float]

SIGNALS = {
    "keywords": "BM25, scaled to the vault's size and the prompt's length",
    "meaning": "the cosine between the prompt and the note",
    "phrase": "how much of the title, or of one cue, the prompt has",
    "behind": "how far it trails the best match",
    "ahead": "how far it leads the next match",
    "length": "how much the prompt says",
    "cjk": "how much of the prompt is Chinese, whose keyword scores run lower",
    "vault": "how many notes could have matched by chance",
}

WITH_MEANING = {
    "bias": -4.07,
    "keywords": 2.14,
    "meaning": 9.56,
    "phrase": 1.37,
    "behind": -2.65,
    "ahead": 1.78,
    "vault": -0.31,
}
KEYWORDS_ONLY = {
    "bias": -5.16,
    "keywords": 5.99,
    "phrase": 2.13,
    "behind": -1.23,
    "length": 0.31,
    "cjk": 1.09,
    "vault": -0.21,
}


def weights_for(signals: Signals) -> dict[str, float]:
    return WITH_MEANING if "meaning" in signals else KEYWORDS_ONLY


def confidence(signals: Signals, weights: dict[str, float]) -> float:
    """Roughly, the chance that the memory helps with the prompt."""
    odds = sum(weight * (signals | {"bias": 1})[name] for name, weight in weights.items())
    return (1 + math.tanh(odds / 2)) / 2

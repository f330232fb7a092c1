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
    "bias": -4.03,
    "keywords": 2.1,
    "meaning": 9.52,
    "phrase": 1.33,
    "behind": -2.69,
    "ahead": 1.77,
    "vault": -0.3,
}
KEYWORDS_ONLY = {
    "bias": -4.91,
    "keywords": 5.96,
    "phrase": 1.98,
    "behind": -1.23,
    "length": 0.27,
    "cjk": 1.11,
    "vault": -0.22,
}


def weights_for(signals: Signals) -> dict[str, float]:
    return WITH_MEANING if "meaning" in signals else KEYWORDS_ONLY


def confidence(signals: Signals, weights: dict[str, float]) -> float:
    """Roughly, the chance that the memory helps with the prompt."""
    odds = sum(weight * (signals | {"bias": 1})[name] for name, weight in weights.items())
    return (1 + math.tanh(odds / 2)) / 2

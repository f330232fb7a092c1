"""Finding the group that a request belongs to. It is compared only with a bounded number of leaders."""

from collections import defaultdict, deque
from typing import TYPE_CHECKING

from memories.search.terms import weights

if TYPE_CHECKING:
    from memories.search.embedder import Embedder

_SAME_MEANING = 0.62  # a cosine
_SAME_WORDS = 0.55  # the share of two requests' keywords, by weight, that both have
_LEADERS_A_WORD = 200


class ByKeywords:
    def __init__(self) -> None:
        self._totals: dict[int, float] = {}
        self._having: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_LEADERS_A_WORD))

    def add(self, leader: int, text: str) -> None:
        words = weights(text)
        self._totals[leader] = sum(words.values())
        for word in words:
            self._having[word].append(leader)

    def nearest(self, text: str) -> int | None:
        words = weights(text)
        shared: defaultdict[int, float] = defaultdict(float)
        for word, weight in words.items():
            for leader in self._having.get(word, ()):
                shared[leader] += weight
        total = sum(words.values())
        shares = {leader: 2 * both / (total + self._totals[leader]) for leader, both in shared.items()}
        best = max(shares, key=shares.__getitem__, default=None)
        return best if best is not None and shares[best] >= _SAME_WORDS else None


class ByMeaning:
    """Needs the extra `semantic`."""

    def __init__(self, embedder: "Embedder", room: int) -> None:
        import numpy as np

        self._embedder = embedder
        self._leaders: list[int] = []
        self._matrix = np.zeros((room, embedder.dimensions), dtype=np.float32)

    def vector(self, text: str) -> bytes:
        """Return the text's vector, or nothing if the model cannot read its language."""
        return self._embedder.query(text).astype("float16").tobytes() if self._embedder.understands(text) > 0.5 else b""

    def add(self, leader: int, vector: bytes) -> None:
        import numpy as np

        self._matrix[len(self._leaders)] = np.frombuffer(vector, dtype=np.float16)
        self._leaders.append(leader)

    def nearest(self, vector: bytes) -> int | None:
        import numpy as np

        if not self._leaders:
            return None
        cosines = self._matrix[: len(self._leaders)] @ np.frombuffer(vector, dtype=np.float16).astype(np.float32)
        best = int(cosines.argmax())
        return self._leaders[best] if self._embedder.calibration.scaled(float(cosines[best])) >= _SAME_MEANING else None

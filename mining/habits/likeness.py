"""Finding the group that a request belongs to. It is compared with the first few members of each."""

from collections import defaultdict, deque
from typing import TYPE_CHECKING

from memories.search.languages import Script
from memories.search.terms import script_share, weights

if TYPE_CHECKING:
    from memories.search.embedder import Embedder

_SAME_MEANING = 0.6  # a cosine
# The share of two requests' keywords, by weight, that both have. Chinese has pairs of characters that are no words.
_SAME_WORDS, _SAME_CHINESE = 0.55, 0.4
_MEMBERS_A_WORD = 200


class ByKeywords:
    def __init__(self) -> None:
        self._members: list[tuple[int, float]] = []  # each one's leader, and the weight of its words
        self._having: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_MEMBERS_A_WORD))

    def add(self, leader: int, text: str) -> None:
        words = weights(text)
        for word in words:
            self._having[word].append(len(self._members))
        self._members.append((leader, sum(words.values())))

    def nearest(self, text: str) -> int | None:
        words = weights(text)
        shared: defaultdict[int, float] = defaultdict(float)
        for word, weight in words.items():
            for member in self._having.get(word, ()):
                shared[member] += weight
        total = sum(words.values())
        shares = {member: 2 * both / (total + self._members[member][1]) for member, both in shared.items()}
        best = max(shares, key=shares.__getitem__, default=None)
        bar = _SAME_CHINESE if script_share(text, {Script.HAN}) > 0.5 else _SAME_WORDS
        return self._members[best][0] if best is not None and shares[best] >= bar else None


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

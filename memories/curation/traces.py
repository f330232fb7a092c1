"""The pieces of a text by which it can be found again in other text, and blotted out."""

import re
from collections.abc import Iterable
from typing import Any

from memories.search.terms import CJK

BLOT = "[erased]"

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|[\n。！？；，]|</?private>", re.IGNORECASE)
_WORD = re.compile(rf"[^\W{CJK}]+(?:[-.@][^\W{CJK}]+)*")
_SHORTEST_PHRASE = 12  # in bytes, so four Chinese characters
_LONGEST_PHRASE = 500
_SHORTEST_WORD = 8
_SHORTEST_CODE = 4


class Traces:
    """Finds these pieces in any letter case and spacing."""

    def __init__(self, pieces: Iterable[str]) -> None:
        longest_first = sorted(set(pieces), key=len, reverse=True)
        patterns = [r"\s+".join(map(re.escape, piece.split())) for piece in longest_first]
        self._pattern = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    def are_in(self, text: str) -> bool:
        return bool(self._pattern.search(text))

    def blotted(self, value: Any) -> Any:
        """A text, or any JSON value, without them."""
        if isinstance(value, list):
            return [self.blotted(item) for item in value]
        if isinstance(value, dict):
            return {key: self.blotted(item) for key, item in value.items()}
        return self._pattern.sub(BLOT, value) if isinstance(value, str) else value


def phrases(texts: Iterable[str]) -> set[str]:
    """Their sentences, but for those short enough to occur anywhere by chance."""
    sentences = [each.strip(" \t#*->.…") for text in texts for each in _SENTENCE_END.split(text)]
    pieces = [each[at : at + _LONGEST_PHRASE] for each in sentences for at in range(0, len(each), _LONGEST_PHRASE)]
    return {piece for piece in pieces if len(piece.strip().encode()) >= _SHORTEST_PHRASE}


def unusual_words(texts: Iterable[str]) -> set[str]:
    """What could give the text away when it is retold: long words, numbers and codes."""
    words = {word.lower() for text in texts for word in _WORD.findall(text)}
    return {word for word in words if len(word) >= (_SHORTEST_WORD if word.isalpha() else _SHORTEST_CODE)}

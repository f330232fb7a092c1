"""The one tokenizer, for the index and for queries: stems, split identifiers and CJK bigrams."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import Stemmer

CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002fa1f"
_PIECE = re.compile(rf"[{CJK}]+|[^\W{CJK}]+")
_IS_CJK = re.compile(f"[{CJK}]")
_CASE_PART = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_ACRONYM_PLURAL = re.compile(r"(?<=[A-Z]{2})s(?![a-z])")  # or JWTs would be split into JW and Ts
_LONGEST = 64

_stemmer = Stemmer.Stemmer("english", 0)


def terms(text: str) -> list[str]:
    """Every term of a text, in order. Each is made of letters and digits only."""
    text = re.sub(r"(?<=[a-zA-Z])['’](?:s\b)?", "", unicodedata.normalize("NFKC", text))
    return [term for piece in _PIECE.findall(text) for term in _terms_of(piece)]


def is_cjk(term: str) -> bool:
    return bool(_IS_CJK.match(term))


def cjk_share(text: str) -> float:
    """How much of a text is Chinese, Japanese or Korean, where two characters count as one word."""
    pieces = _PIECE.findall(text)
    cjk = sum(len(piece) / 2 for piece in pieces if is_cjk(piece))
    return cjk / (cjk + sum(not is_cjk(piece) for piece in pieces)) if pieces else 0.0


def any_of(wanted: Iterable[str]) -> str:
    """An FTS5 expression. Terms hold no quotation marks, so any text makes a safe one."""
    return " OR ".join(f'"{term}"' for term in wanted)


def _terms_of(piece: str) -> tuple[str, ...]:
    if is_cjk(piece):
        return (*(piece[i : i + 2] for i in range(len(piece) - 1)), *piece)
    return _word_terms(piece[:_LONGEST])


@lru_cache(maxsize=20_000)
def _word_terms(word: str) -> tuple[str, ...]:
    if not word.isascii():
        word = "".join(char for char in unicodedata.normalize("NFKD", word) if char.isalnum() or char == "_")
    word = _ACRONYM_PLURAL.sub("", word)
    parts = _CASE_PART.findall(word) if word.isascii() else [part for part in word.split("_") if part]
    if len(parts) > 1:  # the whole too, so that postTransaction meets post_transaction exactly
        parts.append("".join(parts))
    return tuple(_stemmer.stemWord(part.lower()) for part in parts)

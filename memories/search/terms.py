"""The one tokenizer, for the indexes and for queries: stems, split identifiers, and n-grams where there are no stems.

A word's *term* does not depend on the text around it. A word that may be of another language than its script's first
also has that language's stems. Its *entry* is the term and those stems, as in "rechnungen/0rechnung": FTS5 splits
it at the slashes, so two words meet if they share any part.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

from memories.search import languages
from memories.search.languages import LANGUAGES, Guess, Language, Script, pieces, script_of, syllables, words_in

CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002fa1f"
_CASE_PART = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_ACRONYM_PLURAL = re.compile(r"(?<=[A-Z]{2})s(?![a-z])")  # or JWTs would be split into JW and Ts
_STROKES = str.maketrans("ıłŁđĐøØ", "ilLdDoO")  # accents that Unicode does not take apart
_CJK_SCRIPTS = {Script.HAN, Script.HIRAGANA, Script.KATAKANA, Script.HANGUL}
_CUT_INTO_GRAMS = {*_CJK_SCRIPTS, Script.THAI, Script.OTHER}
_LONGEST = 64
_SHORTEST_STEM = 3
_STEM_MARK = "0"  # so that no other language's stem meets an English word


def terms(text: str) -> list[str]:
    """Return every term of a text, in order. Each is made of letters and digits only."""
    return [term for piece in pieces(text) for term in terms_of(piece)]


def indexed(text: str, guess: Guess | None = None) -> str:
    """Return a text as an FTS5 table stores it: an entry for each term. Pass a guess made from more text."""
    guess = guess or languages.guess(text)

    found = pieces(text)
    if guess.is_english and all(map(str.isascii, found)):
        return " ".join(chain.from_iterable(map(terms_of, found)))
    return " ".join(entry for piece in found for entry in entries_of(piece, guess))


def any_of(wanted: Iterable[str]) -> str:
    """Return an FTS5 expression for any of these terms or entries. They hold no quotation marks, so it is safe."""
    return " OR ".join(f'"{part}"' for entry in wanted for part in parts_of(entry))


def parts_of(entry: str) -> list[str]:
    """Split an entry into its term and its other stems."""
    return entry.split("/")


def is_word(term: str) -> bool:
    """Whether a term is a whole word, and not an n-gram."""
    return term.isascii() or script_of(term) not in _CUT_INTO_GRAMS


def cjk_share(text: str) -> float:
    """Return how much of a text is Chinese, Japanese or Korean, from 0 to 1."""
    return script_share(text, _CJK_SCRIPTS)


def script_share(text: str, scripts: set[Script]) -> float:
    """Return how many of a text's words are in these scripts, from 0 to 1."""
    if text.isascii():
        return float(Script.LATIN in scripts)
    found = pieces(text)
    within = sum(words_in(piece) for piece in found if script_of(piece) in scripts)
    return within / sum(map(words_in, found)) if found else 0.0


def terms_of(piece: str) -> Sequence[str]:
    """Return the terms of one piece: its stem, an identifier's parts, or n-grams."""
    if piece.isascii():
        return _latin_terms(piece[:_LONGEST])
    match script := script_of(piece):
        case Script.LATIN:
            found = _latin_terms(piece[:_LONGEST])
        case Script.HAN:
            found = (*_grams(piece, 2), *piece)
        case Script.HANGUL:  # a word of one syllable has its particle in its first pair
            found = (*_grams(piece, 2), piece[0])
        case Script.HIRAGANA:
            found = _grams(piece, 2) or (piece,)
        case Script.THAI:
            found = _grams(syllables(piece), 2) or (piece,)
        case Script.KATAKANA | Script.OTHER:  # the parts find it in a compound, or with another ending
            word = piece[:_LONGEST].casefold().rstrip("ー") or piece[0]
            found = tuple(dict.fromkeys([word, *_grams(word, 3)]))
        case _:
            found = (languages.stem(piece[:_LONGEST], LANGUAGES[script][0]) or piece[0],)
    return [_with_marks_as_numbers(term) for term in found]


def entries_of(piece: str, guess: Guess) -> Sequence[str]:
    """Return an entry for each of the piece's terms."""
    found = terms_of(piece)
    if len(found) != 1 or len(piece) > _LONGEST:
        return found
    return ["/".join([*found, *_other_stems(piece, guess.possible)])]


@lru_cache(maxsize=1000)
def _other_stems(word: str, latin: tuple[Language, ...]) -> tuple[str, ...]:
    script = script_of(word)
    if script == Script.LATIN:
        others = [each for each in latin if each.stemmer and each != languages.ENGLISH]
        stems = {_unaccented(languages.stem(word, each)).replace("_", "") for each in others}
    else:
        stems = {languages.stem(word, each) for each in LANGUAGES.get(script, ())[1:] if each.stemmer}
    return tuple(sorted(_STEM_MARK + _with_marks_as_numbers(stem) for stem in stems if len(stem) >= _SHORTEST_STEM))


@lru_cache(maxsize=5000)
def _latin_terms(word: str) -> tuple[str, ...]:
    word = _ACRONYM_PLURAL.sub("", _unaccented(word))
    parts = _CASE_PART.findall(word) if word.isascii() else [part for part in word.split("_") if part]
    if len(parts) > 1:  # the whole too, so that postTransaction meets post_transaction exactly
        parts.append("".join(parts))
    return tuple(languages.stem(part, languages.ENGLISH) for part in parts)


def _unaccented(word: str) -> str:
    if word.isascii():
        return word
    apart = unicodedata.normalize("NFKD", word.translate(_STROKES))
    return "".join(char for char in apart if char.isalnum() or char == "_")


def _with_marks_as_numbers(term: str) -> str:
    """Write each combining mark as its number, so that nothing can take it for the end of a word."""
    if term.isalnum():
        return term
    return "".join(char if char.isalnum() else f"{ord(char):x}" for char in term)


def _grams(units: Sequence[str], length: int) -> tuple[str, ...]:
    return tuple("".join(units[start : start + length]) for start in range(len(units) - length + 1))

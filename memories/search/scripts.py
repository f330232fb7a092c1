"""Cutting text into pieces of one script each: words, or runs of letters where a script leaves no spaces."""

import re
import unicodedata
from enum import Enum
from functools import lru_cache

import regex


class Script(Enum):
    """Each value is the set of its characters."""

    LATIN = r"\p{Latin}\p{N}_"
    CYRILLIC = r"\p{Cyrillic}"
    GREEK = r"\p{Greek}"
    ARMENIAN = r"\p{Armenian}"
    ARABIC = r"\p{Arabic}"
    DEVANAGARI = r"\p{Devanagari}"
    TAMIL = r"\p{Tamil}"
    HAN = r"\p{Han}"
    HIRAGANA = r"\p{Hiragana}"
    KATAKANA = r"\p{Katakana}ー"
    HANGUL = r"\p{Hangul}"
    THAI = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # with its neighbours, which also leave no spaces
    OTHER = r"\p{L}\p{M}"


_NAMED = [script.value for script in Script if script != Script.OTHER]
_RUNS = [rf"[[{each}]&&[\p{{L}}\p{{M}}\p{{N}}_]]+" for each in _NAMED]
_RUNS.append(f"[[{Script.OTHER.value}]--[{''.join(_NAMED)}]]+")
_PIECE = regex.compile("|".join(_RUNS), regex.V1)
# Most texts have no other letters than these, and the standard library finds them much faster.
_ASCII_PIECE = re.compile(r"\w+", re.ASCII)
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f](?<=\w)")

_CONTRACTION = re.compile(r"['’](?<=[a-zA-Z].)(?i:s\b|(?=(?:t|d|m|ll|re|ve)\b))")
# What one writer types and the next leaves out. A joiner after a mark is inside a word; Persian's, between its parts.
_OPTIONAL = regex.compile(
    r"[\p{M}&&[\p{Inherited}\p{Hebrew}\p{Arabic}]]|[\u00ad\u0640\u200d]|\u200c(?<=\p{M}.)", regex.V1
)
# Letters that keyboards exchange. Ukrainian's are read as Russian's, whose stemmer then fits most of its endings.
_SAME_LETTER = dict(zip("İیکёЁіїІЇєЄ", "IيكеЕииИИеЕ", strict=True))

# A consonant with its marks, the vowels written before and after it, and a consonant stacked below it.
_SYLLABLE = regex.compile(r"[เ-ไເ-ໄ]?.(?:[\u17d2\u1039].|[\p{M}ะาະາ])*")


def pieces(text: str) -> list[str]:
    text = _CONTRACTION.sub("", normalized(text))
    if text.isascii() or not _BEYOND_ASCII.search(text):
        return _ASCII_PIECE.findall(text)
    return _PIECE.findall(text)


def normalized(text: str) -> str:
    if text.isascii():
        return text
    text = _OPTIONAL.sub("", unicodedata.normalize("NFKC", text))
    for letter, same in _SAME_LETTER.items():  # many times faster than `translate`
        text = text.replace(letter, same)
    return text


def script_of(piece: str) -> Script:
    return _script_of_letter(piece[:1])


def syllables(run: str) -> list[str]:
    """Of a run of Thai or its like. No word starts or ends inside one."""
    return _SYLLABLE.findall(run)


def words_in(piece: str) -> float:
    """About how many words a piece holds."""
    letters_in_a_word = {Script.HAN: 2, Script.HIRAGANA: 2, Script.THAI: 5}.get(script_of(piece))
    return len(piece) / letters_in_a_word if letters_in_a_word else 1


@lru_cache(maxsize=4096)
def _script_of_letter(letter: str) -> Script:
    return next((script for script in Script if regex.match(f"[{script.value}]", letter)), Script.OTHER)

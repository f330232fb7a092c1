"""The one tokenizer, for the indexes and for queries: stems, split identifiers, and n-grams where there are no stems.

A word's *term* does not depend on the text around it. A word that may be of another language than its script's first
also has that language's stems. Its *entry* is the term and those stems, as in "rechnungen/0rechnung": FTS5 splits
it at the slashes, so two words meet if they share any part.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain

from memories.search import languages
from memories.search.languages import (
    ENGLISH_STOP_WORDS,
    LANGUAGES,
    VIETNAMESE,
    Guess,
    Language,
    Script,
    pieces,
    script_of,
    syllables,
    words_in,
)

CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002fa1f"
_CASE_PART = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_ACRONYM_PLURAL = re.compile(r"(?<=[A-Z]{2})s(?![a-z])")  # or JWTs would be split into JW and Ts
_STROKES = str.maketrans("ıłŁđĐøØ", "ilLdDoO")  # accents that Unicode does not take apart
_CJK_SCRIPTS = {Script.HAN, Script.HIRAGANA, Script.KATAKANA, Script.HANGUL}
_CUT_INTO_GRAMS = {*_CJK_SCRIPTS, Script.THAI, Script.OTHER}
_LONGEST = 64
_SHORTEST_STEM = 3
_STEM_MARK = "0"  # so that no other language's stem meets an English word
_EVERYDAY_WORDS = """
actually add already always another back bad best better big bit call change check code come create current day
different difference done easy end error example explain fail few file find first fix function get give go going
help idea instead keep kind know last line little long look lot make many mean move need never new next old one
part people problem project put quick right run say second see seem set show side simple small start stop stuff
take tell think time today try turn two update use user value want way well without work write wrong
"""
# Chinese is cut into characters and pairs, which the libraries' lists of words do not fit.
_EMPTY_CHARACTERS = frozenset("的了吗呢吧啊呀嗯哦么我你他她它们这那是在和就也都还很把被给怎什啥请嗎麼們這還給請")
_EMPTY_PAIRS = """
一下 一个 一些 可以 可能 应该 需要 如何 为何 哪里 哪个 多少 如果 因为 所以 但是 然后 或者 以及 已经 现在 没有 不要
不能 继续 谢谢 好的 意思 时候 东西 问题 知道 看看 一直 其中 有没 能不 不会 要不 一点 自己 直接 之后 之前 以后
一個 應該 為何 哪裡 哪個 因為 然後 已經 沒有 繼續 謝謝 時候 東西 問題 不會 一點 之後 以後
"""
_EVERYDAY, _LIKE_A_STOP_WORD = 0.5, 0.2
# N-grams overlap, so one word is counted several times.
_PAIR, _CHARACTER, _SYLLABLE_PAIR = 0.7, 0.25, 0.3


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


_WEIGHTS = dict.fromkeys(terms(_EVERYDAY_WORDS), _EVERYDAY)
_WEIGHTS |= dict.fromkeys([*terms(ENGLISH_STOP_WORDS), *_EMPTY_PAIRS.split()], 0.0)


@lru_cache(maxsize=2000)  # scoring one prompt asks some five hundred times
def weight(term: str) -> float:
    """Return how much a term says, from 0 to 1. `weights` knows more, since it sees the term's text."""
    if term in _WEIGHTS:
        return _WEIGHTS[term]
    script = Script.LATIN if term.isascii() else script_of(term)
    if script == Script.HIRAGANA or (script == Script.HAN and _EMPTY_CHARACTERS.intersection(term)):
        return 0.0
    if script in (Script.HAN, Script.HANGUL):
        return _PAIR if len(term) == 2 else _CHARACTER
    return _EVERYDAY if len(term) == 1 or (term.isdecimal() and len(term) == 2) else 1.0


def weights(text: str, guess: Guess | None = None) -> dict[str, float]:
    """Return the weight of each term that says something in the text's language, in order."""
    guess = guess or languages.guess(text)
    found = pieces(text)
    is_japanese = not text.isascii() and Script.HIRAGANA in map(script_of, found)
    weighed: dict[str, float] = {}
    for piece in found:
        for term, value in _weighed(piece, guess, is_japanese):
            if value > weighed.get(term, 0):
                weighed[term] = value
    return weighed


def keywords_in(text: str) -> list[str]:
    """Return a text's distinct terms that are worth searching for, in order."""
    return list(weights(text))


def has_keywords(text: str) -> bool:
    """Whether the text has a word worth searching for. "ok", "ja, bitte" and "继续" have none."""
    return bool(weights(re.sub("|".join(_EMPTY_PAIRS.split()), " ", text)))


def share_within(text_terms: list[str], other: set[str]) -> float:
    """Return the share of one text's terms, by weight, that another text has too."""
    total = sum(map(weight, text_terms))
    return sum(weight(term) for term in text_terms if term in other) / total if total else 0.0


def _weighed(piece: str, guess: Guess, is_japanese: bool) -> Iterator[tuple[str, float]]:
    """Yield each term of a piece with its weight, by the rules of its script."""
    script = script_of(piece)
    spoken = guess.evident if script == Script.LATIN else LANGUAGES.get(script, ())
    if spoken and languages.is_stop_word(piece, spoken):
        return
    if script == Script.THAI:
        yield from ((term, _SYLLABLE_PAIR) for term in terms(_thai_stop_words().sub(" ", piece)))
        return
    found = terms_of(piece)
    for place, term in enumerate(found):
        if script in (Script.KATAKANA, Script.OTHER):  # one word, however many parts
            yield term, 1 / len(found)
        elif script == Script.HANGUL and len(term) == 2:  # a word's meaning comes first, and its grammar last
            yield term, _PAIR / (1 + place) ** 2
        elif script == Script.HAN and is_japanese:  # which writes its grammar in hiragana
            yield term, _PAIR if len(term) == 2 else _CHARACTER
        elif VIETNAMESE in spoken and not piece.isascii():  # a space follows each syllable, and most words have two
            yield term, min(weight(term), _EVERYDAY)
        elif spoken and languages.is_form_of_stop_word(piece, spoken):
            yield term, min(weight(term), _LIKE_A_STOP_WORD)
        else:
            yield term, weight(term)


@cache
def _thai_stop_words() -> re.Pattern[str]:
    """Return a pattern that finds Thai stop words anywhere, as there are no spaces to go by."""
    words = languages.stop_words(LANGUAGES[Script.THAI][0])
    return re.compile("|".join(sorted((word for word in words if len(word) > 2), key=len, reverse=True)))

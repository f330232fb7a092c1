"""How much a term says before the vault is asked. A vault of three notes cannot tell that "the" is common."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from memories.search import languages
from memories.search.languages import ENGLISH_STOP_WORDS, LANGUAGES, VIETNAMESE, Guess, Script, pieces, script_of
from memories.search.terms import terms, terms_of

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
_WEIGHTS = dict.fromkeys(terms(_EVERYDAY_WORDS), _EVERYDAY)
_WEIGHTS |= dict.fromkeys([*terms(ENGLISH_STOP_WORDS), *_EMPTY_PAIRS.split()], 0.0)

# N-grams overlap, so one word is counted several times.
_PAIR, _CHARACTER, _SYLLABLE_PAIR = 0.7, 0.25, 0.3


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


def telling(text: str) -> list[str]:
    """Return a text's distinct terms that are worth searching for, in order."""
    return list(weights(text))


def says_something(text: str) -> bool:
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

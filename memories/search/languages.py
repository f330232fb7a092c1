"""Scripts and languages: cutting text into pieces of one script each, and guessing its language by its stop words.

A piece is a word, or a run of letters where a script leaves no spaces. Only Latin letters need the guess. Each other
script has few languages, and a text is read as all of them.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property, lru_cache

import regex
import Stemmer


class Script(Enum):
    """A writing system. Each value is the set of its characters, for a regular expression."""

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
    """Return a text's words, and its runs of letters in scripts that leave no spaces."""
    text = _CONTRACTION.sub("", normalized(text))
    if text.isascii() or not _BEYOND_ASCII.search(text):
        return _ASCII_PIECE.findall(text)
    return _PIECE.findall(text)


def normalized(text: str) -> str:
    """Return the text without the differences that only depend on who typed it."""
    if text.isascii():
        return text
    text = _OPTIONAL.sub("", unicodedata.normalize("NFKC", text))
    for letter, same in _SAME_LETTER.items():  # many times faster than `translate`
        text = text.replace(letter, same)
    return text


def script_of(piece: str) -> Script:
    return _script_of_letter(piece[:1])


def syllables(run: str) -> list[str]:
    """Split a run of Thai or its like into syllables. No word starts or ends inside one."""
    return _SYLLABLE.findall(run)


def words_in(piece: str) -> float:
    """Estimate how many words a piece holds."""
    letters_in_a_word = {Script.HAN: 2, Script.HIRAGANA: 2, Script.THAI: 5}.get(script_of(piece))
    return len(piece) / letters_in_a_word if letters_in_a_word else 1


@lru_cache(maxsize=4096)
def _script_of_letter(letter: str) -> Script:
    return next((script for script in Script if regex.match(f"[{script.value}]", letter)), Script.OTHER)


# Shorter than the libraries' lists for English, which hold words such as "test", "index" and "system".
ENGLISH_STOP_WORDS = """
a about above after again all also am an and any anymore anything are arent as at be because been before being
both but by can cant could did didnt do does doesnt doing dont each either else etc even ever every for from had
has have having he her here hers him his how i if im in into is isnt it its ive just let lets like may me might
more most much must my no nope nor not now of off oh ok okay on once only onto or other our ours out over own
please pls really same shall she should so some something still such sure than thank thanks that thats the their
them then there theres these they theyre thing this those though through to too under until up us very via vs
was wasnt we were weve what whats when where whether which while who whom whos why will with wont would yeah yep
yes yet you your youre hi hello hey hmm thx cool great nice good fine ahead continue proceed lgtm sounds
"""
# The libraries' lists come from prose, and lack what one says to an assistant: "yes", "please", "thanks".
_COURTESIES = {
    "de": "bitte danke",
    "es": "favor gracias",
    "fr": "oui plaît stp svp",
    "it": "favore",
    "nl": "alsjeblieft bedankt",
    "pl": "proszę dziękuję dzięki",
    "id": "tolong",
    "vi": "hãy giúp",
    "uk": "будь ласка дякую",
    "ar": "فضلك الرجاء شكرا",
    "hi": "कृपया धन्यवाद",
    "he": "בבקשה תודה",
    "th": "กรุณา ช่วย หน่อย ครับ ค่ะ ขอบคุณ",
    "ko": "주세요 해줘 해주세요 감사합니다 합니다 입니다 됩니다 있습니다 없습니다 아닙니다 해야 하는 하고 해서",
}


@dataclass(frozen=True, eq=False)
class Language:
    code: str  # as stopwordsiso has it
    stemmer: str = ""  # as PyStemmer has it


ENGLISH = Language("en", "english")
VIETNAMESE = Language("vi")

# The first of a script stems every word in it, whatever the text's language.
LANGUAGES = {
    Script.LATIN: (
        ENGLISH,
        Language("es", "spanish"),
        Language("pt", "portuguese"),
        Language("fr", "french"),
        Language("de", "german"),
        Language("it", "italian"),
        Language("id", "indonesian"),
        Language("tr", "turkish"),
        VIETNAMESE,
        Language("pl", "polish"),
        Language("nl", "dutch"),
        Language("ro", "romanian"),
        Language("cs", "czech"),
        Language("hu", "hungarian"),
        Language("sv", "swedish"),
        Language("da", "danish"),
        Language("no", "norwegian"),
        Language("fi", "finnish"),
        Language("hr", "serbian"),
        Language("ca", "catalan"),
        Language("tl"),
        Language("sw"),
    ),
    Script.CYRILLIC: (Language("ru", "russian"), Language("uk"), Language("bg")),
    Script.GREEK: (Language("el", "greek"),),
    Script.ARMENIAN: (Language("hy", "armenian"),),
    Script.ARABIC: (Language("ar", "arabic"), Language("fa", "persian"), Language("ur")),
    Script.DEVANAGARI: (Language("hi", "hindi"), Language("ne", "nepali"), Language("mr")),
    Script.TAMIL: (Language("ta", "tamil"),),
    Script.HANGUL: (Language("ko"),),
    Script.THAI: (Language("th"),),
    Script.OTHER: (Language("bn"), Language("he"), Language("gu")),
}


@dataclass(frozen=True)
class Guess:
    possible: tuple[Language, ...]  # those that nothing speaks against: for a word or two, all of them
    evident: tuple[Language, ...]  # those of them, other than English, that something speaks for
    is_foreign: bool  # one of these has more stop words in the text than English has

    @cached_property
    def is_english(self) -> bool:
        return self.possible == (ENGLISH,)


def guess(text: str) -> Guess:
    """Guess the language of the text's words in Latin letters."""
    every = frozenset(pieces(text.casefold()))
    english = every & _distinctive_stop_words(ENGLISH)
    foreign = every & _distinctive_stop_words(*LANGUAGES[Script.LATIN][1:])
    if _is_outweighed(foreign, english):  # all others together, as is usual
        return Guess((ENGLISH,), (), is_foreign=False)
    words = english | foreign
    found = {language: words & stop_words(language) for language in LANGUAGES[Script.LATIN]}
    most = max(found.values(), key=len)
    possible = [each for each, own in found.items() if not _is_outweighed(own, most)]
    evident = [each for each in possible if _is_evidence(found[each] - found[ENGLISH])]
    return Guess(tuple(possible), tuple(evident), bool(evident) and len(most) > len(found[ENGLISH]))


@cache
def stop_words(language: Language) -> frozenset[str]:
    if language == ENGLISH:
        return frozenset(ENGLISH_STOP_WORDS.split())
    import stopwordsiso  # only now, because it reads all its lists

    listed = [*stopwordsiso.stopwords(language.code), *_COURTESIES.get(language.code, "").split()]
    return frozenset(normalized("\n".join(listed)).casefold().splitlines())


def is_stop_word(word: str, languages: Iterable[Language]) -> bool:
    return any(word.casefold() in stop_words(language) for language in languages)


def is_form_of_stop_word(word: str, languages: Iterable[Language]) -> bool:
    """Whether the word has a stop word's stem. The lists hold only a few forms of "want" and "do"."""
    return any(stem(word, each) in _stop_stems(each) for each in languages if each.stemmer)


def stem(word: str, language: Language) -> str:
    return str(_stemmer(language.stemmer).stemWord(word.casefold()))


@cache
def _stemmer(name: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(name, 0)


@cache
def _stop_stems(language: Language) -> frozenset[str]:
    return frozenset(stem(word, language) for word in stop_words(language))


@cache
def _distinctive_stop_words(*languages: Language) -> frozenset[str]:
    """Return the languages' stop words, without the digits and single letters that code is full of."""
    every = (word for language in languages for word in stop_words(language))
    return frozenset(word for word in every if word.isalpha() and len(word.encode()) > 1)


def _is_outweighed(own: frozenset[str], other: frozenset[str]) -> bool:
    """Whether another language has clearly more of a text's stop words. Those that both have do not count."""
    shared = len(own & other)
    return len(other) - shared >= 2 + 3 * (len(own) - shared)


def _is_evidence(words: frozenset[str]) -> bool:
    """Whether these stop words point to a language. One alone may be English too, as "bin" and "tag" are."""
    return len(words) > 1 or not all(map(str.isascii, words))

"""Finding what a text names: hosts, paths, tickets, people, companies, and "our" things.

Nobody can list every name, so this lists what is none: a dictionary's words, and the words that all programmers share.
A word of another language than English or Chinese therefore counts as a name.
"""

import re
import unicodedata
from functools import cache
from itertools import pairwise
from pathlib import Path

import Stemmer

_ADDRESS = re.compile(
    r"\w+(?:[.@\\_]\w+)+"  # a host, a mail address, a file, a version or an identifier
    r"|(?<!\w)[~.]*/[\w/]+|\w+/(?:\w*/|(?!\w))|\w+/\w*[-\d<]"  # a path, or a branch's prefix
    r"|[A-Za-z]+-(?:\d+|[A-Za-z]+\d+)|[A-Z]{2,}-|[A-Za-z]+\d+|[#@]\w+|\d{4,}",  # a ticket, a machine, a channel, a port
    re.ASCII,
)
_EVERYDAY_ADDRESS = re.compile(r"(?i)\b(?:e\.g|i\.e|utf-?8|snake_case|console\.log|node\.js|readme\.md|python3)\b")
_OF_THIS_PLACE = re.compile(
    r"(?i)\b(?:here|we|our|ours|(?:the|this|that|their) (?:client|customer|company|team|employer)"
    r"|(?:this|that) (?:repo|repository|project|codebase|app|service)|vpn|bastion|intranet)\b"
    r"|我们|咱们|这里|这边|[这那本该]个?(?:项目|仓库)|客户(?!端)|甲方|公司|集团|科技|银行|团队|内网|跳板|堡垒机"
)
_HAN = re.compile(r"[\u3400-\u9fff]+")
_WORD = re.compile(r"[^\W\d_\u3400-\u9fff]+(?:'[a-z]+)?")
_BEFORE_A_SENTENCE = re.compile(r"""(?:^|[.!?:;\n。])[\s"'“`*(-]*\Z""")
_PROPER_NOUNS = ("nr", "ns", "nt", "nz")  # jieba's tags for people, places, organisations and other names
_NOUN_PARTS = ("n", "zg", "x")


def names_in(text: str) -> list[str]:
    """Return the parts of a text that name something, or may."""
    text = _EVERYDAY_ADDRESS.sub("it", unicodedata.normalize("NFKC", text).replace("’", "'"))
    names = _ADDRESS.findall(text) + _OF_THIS_PLACE.findall(text)
    for found in _WORD.finditer(text):
        opens_sentence = bool(_BEFORE_A_SENTENCE.search(text[max(found.start() - 10, 0) : found.start()]))
        if not _is_ordinary(found[0], opens_sentence=opens_sentence):
            names.append(found[0])
    for run in _HAN.findall(text):
        names += _chinese_names(run)
    return list(dict.fromkeys(names))


def _is_ordinary(word: str, *, opens_sentence: bool) -> bool:
    word = word if word.lower() in _dictionary() else word.removesuffix("'s")
    lower = word.lower()
    is_programmers = not _programming_stems().isdisjoint([_stem(lower), lower.removesuffix("s")])
    if is_programmers or lower.partition("'")[0] in ("i", "always", "never", "not"):
        return True
    return lower in _dictionary() and (word == lower or (opens_sentence and word == lower.capitalize()))


def _chinese_names(run: str) -> list[str]:
    """Return the proper nouns, and the words that the dictionary lacks, which fall apart into single characters."""
    import rjieba  # here, as it loads its dictionary, which few processes need

    words = rjieba.tag(run, False)
    names = [word for word, tag in words if tag.startswith(_PROPER_NOUNS) and len(word) > 1]
    for (first, first_tag), (second, second_tag) in pairwise(words):
        if len(first + second) == 2 and first_tag.startswith(_NOUN_PARTS) and second_tag.startswith(_NOUN_PARTS):
            names.append(first + second)
    return [name for name in names if name not in _programming_stems()]


def _stem(word: str) -> str:
    return str(Stemmer.Stemmer("english").stemWord(word))


@cache
def _programming_stems() -> frozenset[str]:
    return frozenset(map(_stem, Path(__file__).with_name("programming_words.txt").read_text("utf-8").split()))


@cache
def _dictionary() -> frozenset[str]:
    from spellchecker import SpellChecker

    return frozenset(SpellChecker().word_frequency.keys())

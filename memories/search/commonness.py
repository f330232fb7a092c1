"""How much a term says before the vault is asked. A vault of three notes cannot tell that "the" is common."""

import re

from memories.search.terms import is_cjk, terms

_EMPTY_WORDS = """
a about above after again all also am an and any anymore anything are arent as at be because been before being
both but by can cant could did didnt do does doesnt doing dont each either else etc even ever every for from had
has have having he her here hers him his how i if im in into is isnt it its ive just let lets like may me might
more most much must my no nope nor not now of off oh ok okay on once only onto or other our ours out over own
please pls really same shall she should so some something still such sure than thank thanks that thats the their
them then there theres these they theyre thing this those though through to too under until up us very via vs
was wasnt we were weve what whats when where whether which while who whom whos why will with wont would yeah yep
yes yet you your youre hi hello hey hmm thx cool great nice good fine ahead continue proceed lgtm sounds
"""
_EVERYDAY_WORDS = """
actually add already always another back bad best better big bit call change check code come create current day
different difference done easy end error example explain fail few file find first fix function get give go going
help idea instead keep kind know last line little long look lot make many mean move need never new next old one
part people problem project put quick right run say second see seem set show side simple small start stop stuff
take tell think time today try turn two update use user value want way well without work write wrong
"""
_EMPTY_CHARACTERS = frozenset("的了吗呢吧啊呀嗯哦么我你他她它们这那是在和就也都还很把被给怎什啥请")
_EMPTY_PAIRS = """
一下 一个 一些 可以 可能 应该 需要 如何 为何 哪里 哪个 多少 如果 因为 所以 但是 然后 或者 以及 已经 现在 没有 不要
不能 继续 谢谢 好的 意思 时候 东西 问题 知道 看看 一直 其中 有没 能不 不会 要不 一点 自己 直接 之后 之前 以后
"""

_WEIGHTS = dict.fromkeys(terms(_EVERYDAY_WORDS), 0.5)
_WEIGHTS |= dict.fromkeys([*terms(_EMPTY_WORDS), *_EMPTY_PAIRS.split()], 0.0)


def weight(term: str) -> float:
    """From 0, for a word that says nothing, to 1."""
    if term in _WEIGHTS:
        return _WEIGHTS[term]
    if is_cjk(term):
        # Bigrams overlap and repeat their characters, so one word is counted several times.
        return 0.0 if _EMPTY_CHARACTERS.intersection(term) else 0.7 if len(term) == 2 else 0.25
    return 0.5 if len(term) == 1 or (term.isdecimal() and len(term) == 2) else 1.0


def telling(text: str) -> list[str]:
    """A text's distinct terms that say something, in order."""
    return [term for term in dict.fromkeys(terms(text)) if weight(term)]


def says_something(text: str) -> bool:
    """Which "ok" and "继续" do not."""
    return bool(telling(re.sub("|".join(_EMPTY_PAIRS.split()), " ", text)))


def share_within(text_terms: list[str], other: set[str]) -> float:
    """How much of what one text says is in another."""
    total = sum(map(weight, text_terms))
    return sum(weight(term) for term in text_terms if term in other) / total if total else 0.0

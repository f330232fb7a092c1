"""Telling from its wording that a line of instructions says the opposite of a note, and rewording the line."""

import re
from dataclasses import dataclass
from functools import lru_cache

from memories.curation.instruction_files import Line
from memories.models import Memory
from memories.search.neighbours import looks_contradictory
from memories.search.terms import keywords_in, share_within, terms

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_LINE_MARK = re.compile(r"\s*(?:(?:[-*+>]|\d+[.)])\s+)?")
_REASON = re.compile(r"(?i)\b(?:because|since|as it|so that|which)\b.*|[,，]?(?:因为|否则).*")
_REJECTION = re.compile(
    r"(?i)(?:\b(?:never|do not|don['’]t|must not|avoid|stop|instead of|rather than|no longer|no more|dropped)\b"
    r"|(?:[,(—–] ?|\band )not\b|^no\b|\b(?:moved|switched|migrated) (?:off|away from|from(?=.+ to ))"
    r"|不要|不再|不得|禁止|而不是|不用|别(?=[用再]))"
    r"(?P<what>(?:(?! (?:to|but|and use) | [—–-] |[.:]\s)[^,;()，；。])*)"
)
_FILLER = re.compile(r"(?i)\b(?:us(?:e|es|ing)|run(?:ning)?|ever|again|any ?more|directly|always)\b|使用|^用|运行|了$")
_PRESCRIBES = re.compile(r"(?i)`|\b(?:always|must|should|us(?:e|es|ing)|run|with|prefer|via)\b|用|必须|一律|都要|运行")
_NAME = r"`?(?P<name>[A-Za-z][\w.+-]*\w)`?"
_PREFERRED = re.compile(rf"(?i)(?:\b(?:uses?|with|prefer|to)\s+|(?<![不别要再])用\s*){_NAME}", re.ASCII)
_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_MAIN_POINT = 0.4  # of a statement's keywords


@dataclass(frozen=True)
class _Stance:
    """What a sentence is for, and what it is against."""

    text: str
    affirmed: str
    wanted: frozenset[str]
    rejected: tuple[str, ...]


def corrected(line: Line, memory: Memory) -> str:
    """Return the line as the note would have it, or nothing if they do not clash."""
    statements = _statements_of(memory)
    for sentence in _sentences_of(line):
        theirs = _stance(sentence)
        for ours in statements:
            phrase = _rejected_by(ours, theirs)
            if phrase and (line.is_code or _PRESCRIBES.search(sentence) or _is_main_point(phrase, theirs)):
                if swapped := _with_preferred_name(line.text, phrase, ours):
                    return swapped
            elif not (_is_main_point(_rejected_by(theirs, ours), ours) or _differ_in_a_number(theirs, ours)):
                continue
            if not line.is_code:
                return reworded(line, memory, sentence)
    return ""


def reworded(line: Line, memory: Memory, sentence: str = "") -> str:
    """Return the line with the note's statement in the place of this sentence, or of all its sentences."""
    old = sentence or _LINE_MARK.sub("", line.text, count=1).strip()
    ending = old[-1] if old.endswith((".", "。")) else ""
    return line.text.replace(old, _statements_of(memory)[0].text.rstrip(".。") + ending, 1)


def forbids(line: Line, words: str) -> bool:
    """Return whether the line names these words only to warn against them."""
    return not any(words in _stance(sentence).affirmed for sentence in _sentences_of(line))


def _sentences_of(line: Line) -> list[str]:
    return list(filter(None, _SENTENCE_END.split(_LINE_MARK.sub("", line.text, count=1).strip())))


def _statements_of(memory: Memory) -> list[_Stance]:
    """Return a note's title and first sentence. One that takes a side comes first, and a cut title not at all."""
    first = _SENTENCE_END.split(" ".join(memory.content[:1000].split()))[0]
    texts = [first] if first.startswith(memory.title.rstrip("…")) else [memory.title, first]
    return sorted(map(_stance, texts), key=lambda each: not each.rejected)


@lru_cache(maxsize=10_000)
def _stance(sentence: str) -> _Stance:
    claim = _REASON.sub("", sentence.replace("*", ""))
    rejected = [_FILLER.sub(" ", found["what"].strip()) for found in _REJECTION.finditer(claim)]
    choices = [choice.strip(" `.") for phrase in rejected for choice in re.split(r" or |或", phrase)]
    affirmed = _REJECTION.sub(" ", claim)
    return _Stance(sentence, affirmed, frozenset(terms(affirmed)), tuple(filter(keywords_in, choices)))


def _rejected_by(one: _Stance, other: _Stance) -> str:
    """Return a phrase that the one is against and the other is for, with every word of it."""
    for phrase in one.rejected:
        words = set(keywords_in(phrase))
        if words <= other.wanted and not words <= one.wanted:
            return phrase
    return ""


def _is_main_point(phrase: str, stance: _Stance) -> bool:
    return bool(phrase) and share_within(keywords_in(stance.affirmed), set(terms(phrase))) >= _MAIN_POINT


def _differ_in_a_number(one: _Stance, other: _Stance) -> bool:
    ours, theirs = set(_NUMBER.findall(one.affirmed)), set(_NUMBER.findall(other.affirmed))
    return bool(ours - theirs and theirs - ours) and looks_contradictory(one.affirmed, other.affirmed)


def _with_preferred_name(text: str, phrase: str, statement: _Stance) -> str:
    """Return the text with one name for another, if that is all that the note asks: "use pnpm, not npm"."""
    preferred = _PREFERRED.search(statement.affirmed)
    rejected = re.fullmatch(rf"(?:with )?{_NAME}", phrase, re.ASCII)
    if not (preferred and rejected) or preferred["name"].casefold() in text.casefold():
        return ""
    after = statement.affirmed[preferred.end() :]
    if re.match(r" (?!for|here|in|to|now|only)\w", after, re.ASCII):  # the name goes on: "use merge commits"
        return ""
    name = re.compile(rf"(?<![\w./-]){re.escape(rejected['name'])}(?![\w/-]|\.\w)", re.ASCII | re.IGNORECASE)
    return name.sub(preferred["name"], text) if name.search(text) else ""

"""Checking that a text which the model has merged has lost nothing on the way."""

import re
from collections.abc import Sequence

from memories.note import MAX_CONTENT_CHARS
from memories.safety.injection import steering
from memories.safety.redaction import clean
from memories.search.commonness import share_within, telling, weight
from memories.search.terms import terms

_SHARE_KEPT = 0.6  # of each side's words; the rest may be reworded
_ROOM_CHARS = 200  # beyond the parts' own length, for joining them

_NUMBER = re.compile(r"\d+(?:[.:]\d+)*")
_CODE = re.compile(
    r"`([^`\n]+)`"  # quoted as code
    r"|(?<![\w-])(--?[a-z][\w-]*)"  # a flag
    r"|((?<![\w./@])[\w./@]*[a-z0-9][_./@][a-z][\w./@]*\w)",  # a path, a host or snake_case
    re.ASCII | re.IGNORECASE,
)
# A command that is not quoted is known by its program.
_COMMAND = re.compile(
    r"\b(?:bun|bundle|cargo|docker|gh|git|go|gradle|helm|kubectl|make|mvn|npm|npx|pip|pnpm|poetry|rails|rake|terraform"
    r"|uv|yarn)(?: run)? ([a-z][\w:-]*)",
    re.ASCII,
)
_WORD = re.compile(r"\w+(?:-\w+)*")
_FORBIDS = re.compile(r"(?i)\b(?:never|(?:do|must|should) not|(?:do|must|should)n['’]t|avoid)\b|不要|不得|不能|禁止")
_DENIES = re.compile(r"(?i)\b(?:never|not?|cannot|avoid|without|instead|rather|forbid\w*)\b|n['’]t\b|不|禁|别|勿")
_OPENERS = frozenset(terms("avoid beware ensure important note prefer remember"))  # capitalised, but no names
_NUMBER_WORDS = frozenset(terms("zero two three four five six seven eight nine ten eleven twelve twice hundred"))


def is_sound(merged: str, parts: Sequence[str]) -> bool:
    """Whether the merged text is in proportion, harmless, and says what each part says."""
    longest = min(sum(map(len, parts)) * 1.5 + _ROOM_CHARS, MAX_CONTENT_CHARS)
    if len(merged) > longest:
        return False
    merged = clean(merged)
    return bool(merged.strip()) and not steering(merged) and all(_keeps(merged, part) for part in parts)


def _keeps(merged: str, part: str) -> bool:
    kept = set(terms(merged))
    if not set(_NUMBER.findall(part)) <= set(_NUMBER.findall(merged)):
        return False
    if any(code.casefold() not in merged.casefold() for code in _code_in(part)):
        return False
    if _FORBIDS.search(part) and not _DENIES.search(merged):  # with all its other words, it would say the opposite
        return False
    words = telling(part)
    return _names_in(part) <= kept and (not words or share_within(words, kept) >= _SHARE_KEPT)


def _code_in(text: str) -> list[str]:
    spans = ["".join(groups) for groups in _CODE.findall(text)]
    spans += [found[0] for found in _COMMAND.finditer(text) if telling(found[1])]  # and not "make sure"
    return [span for span in spans if span not in ("e.g", "i.e")]


def _names_in(text: str) -> set[str]:
    """The terms of uncommon words that have a capital or a hyphen, and of numbers that are spelled out."""
    marked = " ".join(word for word in _WORD.findall(text) if word != word.lower() or "-" in word)
    names = {term for term in terms(marked) if weight(term) == 1} - _OPENERS
    return names | _NUMBER_WORDS.intersection(terms(text))

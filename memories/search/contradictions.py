"""Guessing, with no model, that one statement contradicts another. A guess only raises a flag."""

import re
from difflib import SequenceMatcher

from memories.models import Memory
from memories.notefile.note import Note, Status
from memories.search.commonness import share_within, telling
from memories.search.neighbours import neighbours
from memories.search.terms import CJK, terms

_NEGATION = re.compile(
    r"\b(?:not|no|never|cannot|without|avoid|stop(?:ped)?|false|disabled?|off|forbidden)\b|n['’]t\b"
    r"|不|禁止|没有|无需|别|勿|停用"
)
_CHANGE = re.compile(r"\b(?:no longer|any ?more|instead of|now|switched|moved|replaced)\b|改为|改成|改用|不再|换成")
_NUMBER = re.compile(r"\d+(?:[.:]\d+)*")
_WORD = re.compile(rf"[{CJK}]|[^\W{CJK}]+")


def rivals(note: Note) -> list[Memory]:
    """Return the active memories that the note seems to contradict."""
    active = [memory for memory in neighbours(note, by_meaning=False) if memory.status == Status.ACTIVE]
    return [memory for memory in active if looks_contradictory(memory.content, note.content)]


def looks_contradictory(old: str, new: str) -> bool:
    """Whether two texts have much the same subject, with a number, a negation or an order changed."""
    old, new = old[:1000].casefold(), new[:1000].casefold()
    old_terms, new_terms = _subject(old), _subject(new)
    kept, shared = share_within(old_terms, set(new_terms)), share_within(new_terms, set(old_terms))
    if _CHANGE.search(new) and not _CHANGE.search(old) and kept >= 0.6:
        return True
    if min(kept, shared) < 0.5 or max(kept, shared) < 0.7:
        return False
    old_numbers, new_numbers = set(_NUMBER.findall(old)), set(_NUMBER.findall(new))
    if old_numbers - new_numbers and new_numbers - old_numbers:
        return max(kept, shared) >= 0.85
    return _negation_moved(old, new) or _swapped(old, new)


def _subject(text: str) -> list[str]:
    return telling(_NEGATION.sub(" ", _NUMBER.sub(" ", text)))


def _negation_moved(old: str, new: str) -> bool:
    """Whether something that both statements mention is denied in just one of them."""
    old_denied, new_denied = _denied(old), _denied(new)
    common = set(terms(old)) & set(terms(new))
    if bool(_NEGATION.search(old)) != bool(_NEGATION.search(new)):
        return bool((old_denied | new_denied) & common) or not (old_denied | new_denied)
    return bool(old_denied & common and new_denied & common and not old_denied & new_denied)


def _denied(text: str) -> set[str]:
    """Return the first keywords after each negation, within its clause."""
    clauses = [re.split(r"[,;.，；。]", text[found.end() :])[0] for found in _NEGATION.finditer(text)]
    return {term for clause in clauses for term in telling(clause)[:2]}


def _swapped(old: str, new: str) -> bool:
    """Whether the words are the same but for one pair that changed places, as in "tabs, not spaces"."""
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    edits = [op for op in SequenceMatcher(None, old_words, new_words).get_opcodes() if op[0] != "equal"]
    same_words = sorted(old_words) == sorted(new_words)
    return same_words and len(edits) == 2 and bool(re.search(r"\b(?:before|after|over|not|than)\b|先|不", old))

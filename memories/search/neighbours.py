"""The memories nearest to a note, and a guess at whether one contradicts it. Neither ever discards a note."""

import re
from difflib import SequenceMatcher

from memories.models import Memory
from memories.notes.note import GENERAL, Note, Status, folded
from memories.search import matches
from memories.search.matches import SearchHit
from memories.search.query import Query, understand
from memories.search.terms import CJK, keywords_in, share_within, terms

_NEGATION = re.compile(
    r"\b(?:not|no|never|cannot|without|avoid|stop(?:ped)?|false|disabled?|off|forbidden)\b|n['’]t\b"
    r"|不|禁止|没有|无需|别|勿|停用"
)
_CHANGE = re.compile(r"\b(?:no longer|any ?more|instead of|now|switched|moved|replaced)\b|改为|改成|改用|不再|换成")
_NUMBER = re.compile(r"\d+(?:[.:]\d+)*")
_WORD = re.compile(rf"[{CJK}]|[^\W{CJK}]+")


def nearest(note: Note, *, project: str = "", limit: int = 5, by_meaning: bool = True) -> list[Memory]:
    """Return the nearest memories of this project, or else the note's, and of `general`, nearest first.

    Held and deprecated ones are included. A chain of versions counts as one: its last version is given, and then an
    earlier one if that is nearer.
    """
    project = project or note.project
    found = matches.find(_query(note), project, retired=True, by_meaning=by_meaning).matches
    # Of equally near versions the last comes first.
    near = sorted(filter(_is_near, found), key=lambda each: (-_nearness(each), each.is_replaced))
    rows = Memory.objects.in_bulk([key for each in near for key in (each.key, each.counts_for)])
    in_scope = (folded(project), GENERAL)
    by_chain: dict[int, list[Memory]] = {}
    for match in near:
        versions = [rows[key] for key in dict.fromkeys([match.counts_for, match.key]) if key in rows]
        if others := [row for row in versions if row.id != note.id and folded(row.project_id) in in_scope]:
            by_chain.setdefault(match.counts_for, others)
    return [row for versions in list(by_chain.values())[:limit] for row in versions]


def in_other_projects(note: Note) -> list[Memory]:
    """Return the active memories of other projects that have many of the note's words, nearest first."""
    found = matches.find(_query(note), None, by_meaning=False).matches
    keys = [each.key for each in sorted(filter(_is_near, found), key=_nearness, reverse=True)]
    rows = Memory.objects.active().exclude(project__in=[note.project, GENERAL]).in_bulk(keys)
    return [rows[key] for key in keys if key in rows]


def _query(note: Note) -> Query:
    return understand(" ".join(f"{note.title}. {note.content}".split())[:500])


def _is_near(match: SearchHit) -> bool:
    return match.coverage >= 0.15 or match.phrase >= 0.5 or (match.cosine or 0) >= 0.5


def _nearness(match: SearchHit) -> float:
    return match.coverage + max(match.cosine or 0, match.coverage)


def rivals(note: Note) -> list[Memory]:
    """Return the active memories that the note seems to contradict."""
    active = [memory for memory in nearest(note, by_meaning=False) if memory.status == Status.ACTIVE]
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
    return keywords_in(_NEGATION.sub(" ", _NUMBER.sub(" ", text)))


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
    return {term for clause in clauses for term in keywords_in(clause)[:2]}


def _swapped(old: str, new: str) -> bool:
    """Whether the words are the same but for one pair that changed places, as in "tabs, not spaces"."""
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    edits = [op for op in SequenceMatcher(None, old_words, new_words).get_opcodes() if op[0] != "equal"]
    same_words = sorted(old_words) == sorted(new_words)
    return same_words and len(edits) == 2 and bool(re.search(r"\b(?:before|after|over|not|than)\b|先|不", old))

"""What a note hands on when it is corrected, replaced or merged. Nothing here reads the database or a file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from memories.notes.note import CONDITIONS, RULE_KINDS, Note, SourceType, distinct, title_from
from memories.safety import private
from memories.search import bans
from memories.search.neighbours import looks_contradictory
from memories.search.terms import keywords_in, share_within, terms

# The keys that say which calls a rule is about, and when it is broken. Each is a list or a switch.
RULE_KEYS = ("commands", "paths", *CONDITIONS, "at_finish")

_DENIAL = re.compile(r"(?i)\b(?:not?|never|cannot|avoid|without)\b|n['’]t\b|不|禁|别|勿")
_ORDER = re.compile(r"(?i)(?:use|prefer|always|run|keep|only)\b|用|使用")
_CHANGE = re.compile(
    r"(?i)\b(?:no longer|any ?more|instead|now|switched|moved|replaced|dropped)\b|改为|改成|改用|不再|换成"
)


def successor(new: Note, predecessors: Sequence[Note]) -> Note:
    """Return the new note with what those that it takes the place of hand on to it."""
    everyone = [new, *predecessors]
    is_mined = new.source_type == SourceType.MINED
    handed_on = _combined(everyone, ("pinned", "guard", "self_armed"))
    if guards := [each for each in predecessors if each.guard]:
        # What a guard stops is the user's to widen, so a mined lesson adds nothing to it until they have approved that.
        handed_on |= _combined(guards if is_mined and not new.reviewed else [new, *guards], RULE_KEYS)
    # A rule's keys work as one: a ban that took over the old `must_have` would be no ban.
    optional = ("errors",) if guards or bans.is_checkable(new) else ("errors", *RULE_KEYS)
    handed_on |= _combined(everyone, [key for key in optional if not getattr(new, key)])
    kinds = [each.kind for each in everyone if each.kind]
    if is_mined or not new.kind:
        # A corrected rule stays a rule, whatever the model calls it, or it would leave the list that starts a session.
        kinds.sort(key=lambda kind: kind not in RULE_KINDS)
    return replace(
        new,
        kind=next(iter(kinds), ""),
        importance=max(each.importance for each in everyone),
        sessions=max(each.sessions for each in everyone),
        **handed_on,
    )


def merged(blank: Note, parts: Sequence[Note], text: tuple[str, str] | None) -> Note:
    """Return `blank` as the one note for all these parts, with the private passages that their texts hold.

    `text` is a title and content that say what the parts' contents do. Without it, theirs are joined.
    """
    parts = sorted(parts, key=lambda each: not each.guard)  # a guard's text is the reason that it gives
    titles, paragraphs = ([text[0]], [text[1]]) if text else ([], [])
    for part in parts:
        public = " ".join(private.strip(part.content).split())
        if text:
            if not _states("\n".join([public, *text]), part.title):
                paragraphs.append(part.title)
            paragraphs += private.passages(part.content)
        else:
            if not any(_states(each, part.title) for each in titles):  # a session's start shows only the title
                titles.append(part.title)
            has_title = public.startswith(part.title.rstrip("…"))
            paragraphs.append(part.content if has_title else f"{part.title}\n{part.content}")
    # The blank's own rule keys are those of one part at most.
    empty: dict[str, Any] = {key: type(getattr(blank, key))() for key in (*RULE_KEYS, "errors", "kind")}
    note = replace(
        blank,
        title="; ".join(titles),
        content="\n\n".join(distinct(map(_closed, paragraphs))),
        importance=1,
        only_on_branch=parts[0].only_on_branch,
        **_combined(parts, ("tags", "cues", "replaces_on_merge")),
        **empty,
    )
    return successor(note, parts)


def title_after_edit(old: Note, content: str) -> str:
    """Return the note's title if it is still true of this new text, and otherwise one that is taken from the text."""
    content = private.strip(content)
    named, had, has = set(keywords_in(old.title)), set(terms(old.content)), set(terms(content))
    if (named & had) - has:
        return title_from(content)
    # A title like "Redis port" only says what the note is about, and so cannot become untrue.
    is_short = len(old.title.split()) <= 2 and len(terms(old.title)) <= 3
    if is_short and not (_DENIAL.search(old.title) or _ORDER.match(old.title)):
        return old.title
    if _CHANGE.search(content) and not _CHANGE.search(old.content):
        return title_from(content)
    if old.content.rstrip(".。") in content:
        return old.title
    is_rewritten = share_within(keywords_in(old.content), has) < 0.6 and not named <= has
    lost_its_denial = _DENIAL.search(old.content) and not _DENIAL.search(content)
    is_reversed = looks_contradictory(old.title, content) or looks_contradictory(old.content, content)
    return title_from(content) if is_rewritten or lost_its_denial or is_reversed else old.title


def _combined(notes: Sequence[Note], keys: Iterable[str]) -> dict[str, Any]:
    """Return for each key whether any of the notes has that switch on, or all the items of their lists."""
    combined: dict[str, Any] = {}
    for key in keys:
        values = [getattr(each, key) for each in notes]
        combined[key] = any(values) if isinstance(values[0], bool) else distinct(chain(*values))
    return combined


def _states(text: str, title: str) -> bool:
    """Return whether the text has all the title's keywords, and a denial if the title has one."""
    words = title.removesuffix("…")
    if _DENIAL.search(words) and not _DENIAL.search(text):
        return False
    return words in text or set(keywords_in(words)) <= set(terms(text))


def _closed(text: str) -> str:
    """Close a private tag that was left open, which would hide whatever is put after this text."""
    while private.is_unclosed(text):
        text += "</private>"
    return text

"""What a note hands on when it is corrected, replaced or merged. Nothing here reads the database or a file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from memories.notes.note import CONDITIONS, Note, SourceType, title_from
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
    guards = [each for each in predecessors if each.guard]
    # What a guard stops is the user's to widen, so a mined lesson adds nothing to it until they have approved that.
    is_unseen = new.source_type == SourceType.MINED and not new.reviewed
    handed_on: dict[str, Any] = {}
    # A rule's keys work as one: a ban that took over the old `must_have` would be no ban.
    is_complete = not guards and bans.is_checkable(new)
    for key in RULE_KEYS:
        if guards:
            handed_on[key] = _combined(key, guards if is_unseen else [new, *guards])
        elif not is_complete:
            handed_on[key] = getattr(new, key) or _combined(key, everyone)
    return replace(
        new,
        kind=_kind(new, predecessors),
        importance=max(each.importance for each in everyone),
        sessions=max(each.sessions for each in everyone),
        pinned=_combined("pinned", everyone),
        guard=_combined("guard", everyone),
        self_armed=_combined("self_armed", everyone),
        errors=new.errors or _combined("errors", everyone),
        **handed_on,
    )


def merged(blank: Note, parts: Sequence[Note], text: tuple[str, str] | None) -> Note:
    """Return `blank` as the one note for all these parts, with the private passages that their texts hold.

    `text` is a title and content that say what the parts' contents do. Without it, theirs are joined.
    """
    parts = sorted(parts, key=lambda each: not each.guard)  # a guard's text is the reason that it gives
    if text:
        title, content = text
        unsaid = [
            each.title
            for each in parts
            if not _states(f"{private.strip(each.content)}\n{title}\n{content}", each.title)
        ]
        passages = [_closed(passage) for each in parts for passage in private.passages(each.content)]
        paragraphs = [content, *unsaid, *passages]
    else:
        title = _joined_title(parts)
        paragraphs = [_closed(_with_title(each)) for each in parts]
    labels = {key: _combined(key, parts) for key in ("tags", "cues", "replaces_on_merge")}
    note = replace(
        blank,
        title=title,
        content="\n\n".join(_distinct(paragraphs)),
        importance=1,
        kind="",
        errors=[],
        only_on_branch=parts[0].only_on_branch,
        **labels,
    )
    # The blank's own rule keys are those of one part at most.
    empty: dict[str, Any] = {key: type(getattr(note, key))() for key in RULE_KEYS}
    return successor(replace(note, **empty), parts)


def title_after_edit(old: Note, content: str) -> str:
    """Return the note's title if it is still true of this new text, and otherwise one that is taken from the text."""
    content = private.strip(content)
    named, had, has = set(keywords_in(old.title)), set(terms(old.content)), set(terms(content))
    lost_a_word = bool((named & had) - has)
    if not lost_a_word and _is_topic(old.title):
        return old.title
    is_rewritten = share_within(keywords_in(old.content), has) < 0.6 and not named <= has
    tells_of_change = bool(_CHANGE.search(content)) and not _CHANGE.search(old.content)
    lost_its_denial = bool(_DENIAL.search(old.content)) and not _DENIAL.search(content)
    is_reversed = any(looks_contradictory(each, content) for each in (old.title, old.content))
    only_adds = old.content.rstrip(".。") in content and not tells_of_change
    if only_adds or not (lost_a_word or is_rewritten or tells_of_change or lost_its_denial or is_reversed):
        return old.title
    return title_from(content)


def _is_topic(title: str) -> bool:
    """Return whether the title, like "Redis port", only says what the note is about, and so cannot become untrue."""
    is_short = len(title.split()) <= 2 and len(terms(title)) <= 3
    return is_short and not (_DENIAL.search(title) or _ORDER.match(title))


def _kind(new: Note, predecessors: Sequence[Note]) -> str:
    """A corrected rule stays a rule, whatever the model calls it, or it would leave the list that starts a session."""
    if new.kind and (new.source_type != SourceType.MINED or new.kind in bans.RULE_KINDS):
        return new.kind
    rules = [each.kind for each in predecessors if each.kind in bans.RULE_KINDS]
    others = [each.kind for each in predecessors if each.kind]
    return next(filter(None, [*rules, new.kind, *others]), "")


def _combined(key: str, notes: Sequence[Note]) -> Any:
    """Return whether any of the notes has a switch on, or all the items of their lists."""
    values = [getattr(each, key) for each in notes]
    if isinstance(values[0], bool):
        return any(values)
    return _distinct(item for value in values for item in value)


def _joined_title(parts: Sequence[Note]) -> str:
    """Join the titles that say different things. A session's start shows nothing but the title."""
    titles: list[str] = []
    for part in parts:
        if not any(_states(each, part.title) for each in titles):
            titles.append(part.title)
    return "; ".join(titles)


def _with_title(part: Note) -> str:
    """Return the part's text, under its title unless the text begins with that."""
    text = " ".join(private.strip(part.content).split())
    return part.content if text.startswith(part.title.rstrip("…")) else f"{part.title}\n{part.content}"


def _states(text: str, title: str) -> bool:
    """Return whether the text has all the title's keywords, and a denial if the title has one."""
    whole_words = title.removesuffix("…")
    if whole_words in text:
        return True
    has_words = set(keywords_in(whole_words)) <= set(terms(text))
    return has_words and (bool(_DENIAL.search(text)) or not _DENIAL.search(title))


def _closed(text: str) -> str:
    """Close a private tag that was left open, which would hide whatever is put after this text."""
    while private.is_unclosed(text):
        text += "</private>"
    return text


def _distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))

"""<private>…</private>: passages that stay in the user's own files, and are never stored, sent or changed."""

import re
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import TypedDict

UNCLOSED = "A private tag is never closed, so the text after it was left out."

_TAG = re.compile(r"</?private>", re.IGNORECASE)
_CODE = re.compile(r"(?<=`)</?private>`", re.IGNORECASE)
_MENTION = re.compile(rf"{_CODE.pattern}|<private> ?(?:tags?\b|blocks?\b|标签)", re.IGNORECASE)


class PassageLayout(TypedDict):
    """Where a text's passages stand. It holds none of their words, so the history may keep it."""

    places: list[int]  # in the public text
    leading: str  # the white space around the public text, which a stored version lacks
    trailing: str


def strip(text: str) -> str:
    """Return the text without its private passages. An unclosed tag hides the rest, which is the safe reading."""
    return "".join(split(text)[::2])


def passages(text: str) -> list[str]:
    """Return the private passages, with their tags."""
    return split(text)[1::2]


def split(text: str) -> list[str]:
    """Return the public and the private parts in turn. The first and the last are public, and may be empty."""
    edges = [0, *(edge for span in _spans(text) for edge in span), len(text)]
    return [text[start:end] for start, end in pairwise(edges)]


def without(text: str, unwanted: Collection[str]) -> str:
    """Return the text without these passages."""
    return "".join(part for part in split(text) if part not in unwanted)


def inside(passage: str) -> str:
    """Return what a passage says, without its tags."""
    return _TAG.sub("", passage).strip()


def is_unclosed(text: str) -> bool:
    return not strip(f"{text}\0").endswith("\0")


def layout_of(text: str) -> PassageLayout:
    public = strip(text)
    places = list(accumulate(map(len, split(text)[:-1:2])))
    return PassageLayout(
        places=places, leading=public.removesuffix(public.lstrip()), trailing=public[len(public.rstrip()) :]
    )


def put_back(old: str, new: str, layout: PassageLayout) -> str:
    """Return an earlier public text with the old one's passages where they stood, unless some came or went since."""
    was_public = any(_wrapped_again(passage, old, new) != new for passage in passages(old))
    if was_public or len(passages(old)) != len(layout["places"]):
        return carried_over(old, new)
    text = layout["leading"] + new.strip() + layout["trailing"]
    for place, passage in reversed(list(zip(layout["places"], passages(old), strict=True))):
        text = text[:place] + passage + text[place:]
    return text


def carried_over(old: str, new: str) -> str:
    """Return the new text with each passage of the old one that it lacks, between the words that it stood between."""
    for passage in passages(old):
        if passage not in new:
            new = _wrapped_again(passage, old, new)
    lost = set(passages(old)) - set(passages(new))
    if not lost:
        return new
    before, after = _tokens(old), _tokens(new)
    insertions = [""] * (len(after) + 1)
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        for index in range(old_start, old_end):
            if before[index] in lost:
                place, padded = _new_place(before, index, after, range(new_start, new_end + 1))
                insertions[place] += padded
    return "".join(inserted + token for inserted, token in zip(insertions, [*after, ""], strict=True)).rstrip()


def _wrapped_again(passage: str, old: str, new: str) -> str:
    """Put a passage in the place of its own words, where the new text has them in public and the old one did not."""
    words = re.compile(rf"(?<!\w){re.escape(inside(passage))}(?!\w)", re.ASCII)
    if not inside(passage) or is_unclosed(passage) or len(words.findall(strip(new))) <= len(words.findall(strip(old))):
        return new
    parts = split(new)
    parts[::2] = [words.sub(lambda _: passage, part) for part in parts[::2]]
    return "".join(parts)


def _tokens(text: str) -> list[str]:
    """Split a text into passages, words and single other characters, with an empty token at either end."""
    tokens = [""]
    for number, part in enumerate(split(text)):
        tokens += [part] if number % 2 else re.findall(r"[A-Za-z0-9]+|.", part, re.DOTALL)
    return [*tokens, ""]


def _new_place(before: list[str], index: int, after: list[str], places: range) -> tuple[int, str]:
    """Return the place in `after` where the passage's neighbours are most as they were, and what to put there."""
    left, passage, right = before[index - 1 : index + 2]
    last = len(after) - 1
    if not right:  # the last one stays last, which matters most if it is unclosed
        place = last
    else:
        possible = [min(max(each, 1), last) for each in places]
        place = max(possible, key=lambda each: (after[each - 1] == left) + (after[each] == right))
    if left.isspace() and after[place - 1].strip():
        passage = left + passage
    if right.isspace() and after[place].strip():
        passage += right
    return place, passage


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each private passage. Nested ones come as one."""
    opened: list[int] = []
    closed: list[tuple[int, int]] = []
    for tag in _TAG.finditer(text):
        if tag[0][1] != "/":
            opened.append(tag.start())
        elif opened:
            start = opened.pop()
            if not (_CODE.match(text, start) and _CODE.match(text, tag.start())):
                closed.append((start, tag.end()))
    unclosed = [(start, len(text)) for start in opened if not _MENTION.match(text, start)]
    done = 0
    for start, end in sorted([*closed, *unclosed[:1]]):
        if start >= done:
            yield start, end
            done = end

"""Adding values to a JSON text and removing them, leaving its comments and layout as they are."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Key = str | int  # a name in an object, or a place in an array

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_PUNCTUATION = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class _Span:
    start: int  # of its name, if it has one
    value: int
    end: int


def load(text: str) -> Any:
    return json.loads(_without_comments(text))


def add(text: str, path: Sequence[Key], value: object, name: str = "") -> str:
    """Put a value last in the array at `path`, or under `name` in the object there."""
    bare = _without_comments(text)
    parent = _find(bare, path)
    closing = parent.end - 1
    last = len(bare[:closing].rstrip())  # where the last entry ends
    place = len(text[:closing].rstrip())  # and any comment after it
    gap = text[place:closing]
    is_empty = last == parent.value + 1
    label = f"{json.dumps(name)}: " if name else ""
    if is_empty or "\n" in gap:
        step, margin = _indent_step(bare), _margin_at(bare, parent.start)
        entry = f"\n{label}{json.dumps(value, indent=step, ensure_ascii=False)}".replace("\n", f"\n{margin}{step}")
        gap = gap or f"\n{margin}"
    else:
        entry = f" {label}{json.dumps(value, ensure_ascii=False)}"
    comma = "" if is_empty else ","
    return f"{text[:last]}{comma}{text[last:place]}{entry}{gap}{text[closing:]}"


def remove(text: str, path: Sequence[Key]) -> str:
    """Take out the value at `path`, and the objects and arrays that held nothing else."""
    bare = _without_comments(text)
    parent, entry = _find(bare, path[:-1]), _find(bare, path)
    before, after = text[: entry.start], text[entry.end :]
    comma_before = len(bare[: entry.start].rstrip()) - 1
    comma_after = len(bare) - len(bare[entry.end :].lstrip())
    if bare[comma_after] == ",":
        after = text[entry.end : comma_after] + text[comma_after + 1 :]
    elif bare[comma_before] == ",":
        before = text[:comma_before] + text[comma_before + 1 : entry.start]
    elif not (text[parent.value + 1 : entry.start] + text[entry.end : parent.end - 1]).strip():
        if len(path) > 1:
            return remove(text, path[:-1])
        return text[: parent.value + 1] + text[parent.end - 1 :]
    # Its line goes with it, unless that would put what follows inside a comment.
    follows_comment = len(_without_comments(before).rstrip()) < len(before.rstrip())
    if follows_comment and not after.lstrip(" \t").startswith("\n"):
        return before.rstrip(" \t") + after
    return before.rstrip() + after


def _without_comments(text: str) -> str:
    """Return the text with its comments blanked, so that every other character keeps its place."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)


def _find(bare: str, path: Sequence[Key]) -> _Span:
    start = len(bare) - len(bare.lstrip())
    span = _Span(start, start, len(bare.rstrip()))
    for key in path:
        span = _entries(bare, span)[key]
    return span


def _entries(bare: str, parent: _Span) -> dict[Key, _Span]:
    entries: dict[Key, _Span] = {}
    start = _next_token(bare, parent.value + 1)
    while start < parent.end - 1:
        key, value = len(entries), start
        if bare[parent.value] == "{":
            key, after_name = _DECODER.raw_decode(bare, start)
            value = _next_token(bare, after_name)
        _, end = _DECODER.raw_decode(bare, value)
        entries[key] = _Span(start, value, end)
        start = _next_token(bare, end)
    return entries


def _next_token(bare: str, start: int) -> int:
    found = _PUNCTUATION.match(bare, start)
    return found.end() if found else start


def _indent_step(bare: str) -> str:
    first = re.search(r'^([ \t]+)"', bare, re.MULTILINE)
    return first[1] if first else "  "


def _margin_at(bare: str, place: int) -> str:
    line = bare[bare.rfind("\n", 0, place) + 1 : place]
    return line.removesuffix(line.lstrip())

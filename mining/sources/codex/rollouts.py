"""Codex's rollout files.

Editing an earlier prompt starts another file for the same session, `rollout-TIME-ID_PART.jsonl`. Its header names
the part that it branches from, and how many bytes of that still count.
"""

import re
from pathlib import Path

from mining.sources.connected import header_of, matching
from mining.sources.records import Record, object_at, string_at

PATTERNS = ("sessions/**/rollout-*.jsonl", "archived_sessions/**/rollout-*.jsonl")

_NAME = re.compile(r"rollout-[\dT-]{19}-(?P<session>[\w-]+?)(?:_(?P<part>[\w-]+))?")


def session_id(path: Path) -> str:
    meta = object_at(header_of(path), "payload")
    if is_subagent(meta):
        return ""
    name = _NAME.fullmatch(path.stem)
    return string_at(meta, "id")[:200] or (name["session"] if name else path.stem)


def is_subagent(meta: Record) -> bool:
    """Codex's own helpers, such as its reviewer, count too: they have an object for a source."""
    return meta.get("thread_source") == "subagent" or bool({"subagent", "internal"} & object_at(meta, "source").keys())


def parts_of(path: Path) -> list[Path]:
    """All the files of this one's session, oldest first."""
    name = _NAME.fullmatch(path.stem)
    if not name:
        return [path]
    top = next((folder for folder in path.parents if folder.name in ("sessions", "archived_sessions")), None)
    folder, patterns = (top.parent, PATTERNS) if top else (path.parent, ("rollout-*.jsonl",))
    found = matching(folder, [pattern.replace("-*", f"-*-{name['session']}*") for pattern in patterns])
    by_name = {each.name: each for each in [*found, path]}
    return [by_name[each] for each in sorted(by_name)]


def earlier_parts(path: Path) -> dict[Path, int]:
    """The session's files before this one, oldest first, each with the offset from which it was abandoned."""
    if _part_id(path) == session_id(path):
        return {}
    parts = parts_of(path)
    kept = dict.fromkeys(parts[: parts.index(path)], 0)
    base = _base_of(path)
    for part in reversed(kept):
        offset = base.get("end_byte_offset")
        if _part_id(part) == base.get("thread_id") and isinstance(offset, int):
            kept[part], base = offset, _base_of(part)
    return kept


def _part_id(path: Path) -> str:
    name = _NAME.fullmatch(path.stem)
    return name["part"] or name["session"] if name else ""


def _base_of(path: Path) -> Record:
    return object_at(object_at(header_of(path), "payload"), "history_base")

"""Reading a note from its file's bytes."""

import re
import unicodedata
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from datetime import date, datetime
from pathlib import PurePosixPath
from typing import Any

from memories.errors import UnreadableNoteError
from memories.notes import front_matter, values
from memories.notes.note import (
    GENERAL,
    SCHEMA_VERSION,
    Kind,
    Note,
    SourceType,
    Status,
    project_name,
    title_from,
    title_mark,
)
from memories.system.files import decode

MAX_NOTE_BYTES = 1_000_000

# What Dropbox, Nextcloud, Obsidian Sync, Syncthing and OneDrive add to the name of the losing copy.
CONFLICT_MARK = re.compile(
    r" ?\((?=[^()]*(?:conflict|冲突))[^()]*(?:\d[^()]*|copy|副本|conflict(?:ed)?|冲突)\)|\.sync-conflict-[\w-]+"
    r"|(?-i:-(?:DESKTOP|LAPTOP)-[A-Z0-9]{7,8}|-(?:[^-/]+[’']s |\w+s-)?(?:MacBook[ -](?:Pro|Air)|iMac)(?=\.md$))",
    re.IGNORECASE,
)
# The original memem ended a note with a generated list of links.
RELATED_SECTION = re.compile(r"\n## Related\r?\n(?:- \[\[[^\n]*\]\](?:\r?\n|\Z))++\s*+\Z")

_MERGE_MARKER = re.compile(r"^(?:<{7}|>{7}) \S", re.MULTILINE)
_FENCE = re.compile(r"^(?:```|~~~)", re.MULTILINE)
_ABOUT_MERGING = re.compile(r"conflict|marker|\bmerg|rebas|冲突|合并", re.IGNORECASE)

# A field of Note is read by its type, unless it is named here.
_READER_BY_TYPE: dict[object, Callable[[object], Any]] = {
    str: values.word,
    bool: values.switch,
    int: values.count,
    list[str]: values.items,
    date: values.day,
    date | None: values.day,
    datetime | None: values.moment,
}
_READER_BY_NAME: dict[str, Callable[[object], Any]] = {
    **dict.fromkeys(("title", "project", "evidence", "reason"), values.text),
    **dict.fromkeys(("commands", "errors", "must_run", "must_have", "must_not_have", "unless"), values.literals),
    **dict.fromkeys(("related", "contradicts", "replaces_on_merge"), values.ids),
    "replaced_by": values.one_id,
    "tags": values.tags,
    "importance": values.importance,
    "status": values.status,
}
_READERS = {
    field.name: _READER_BY_NAME.get(field.name) or _READER_BY_TYPE[field.type]
    for field in fields(Note)
    if field.name != "content"
}
_OLDER_NAMES = {"cues": "keys", "tags": "tag"}


@dataclass(frozen=True)
class Parsed:
    note: Note
    has_id: bool
    warnings: list[str]  # about values that had to be left out
    dated: bool = True  # False: it states no date, and the note has the file's


def parse(data: bytes, *, path: str, modified: date) -> Parsed:
    """Read a note. `path` and `modified` stand in for a missing id and missing dates."""
    return from_parts(*read_parts(data), path=path, modified=modified)


def from_parts(front: Mapping[str, object], body: str, *, path: str, modified: date) -> Parsed:
    """Build a note from a file's front matter and body, filling in what they leave out."""
    version = str(front.get("schema_version", ""))
    if version.isdecimal() and float(version) > SCHEMA_VERSION:
        raise UnreadableNoteError(f"its schema_version is {version}; a newer memem wrote it")
    found, warnings = _read_fields(front)
    has_id = "id" in found
    dated = "created" in found or "updated" in found
    if ended := _invalid_since(front, modified):
        found["status"] = Status.DEPRECATED.value
        found.setdefault("valid_to", ended)
    if "valid_at" in front:
        body = RELATED_SECTION.sub("", body)
    content = re.sub(r"\A\s*\n", "", body).rstrip()
    title = found.get("title", "")
    kind = found.get("kind", "").lower()
    found.setdefault("created", found.get("updated", modified))
    found.setdefault("updated", found["created"])
    found.update(
        id=found["id"] if has_id else _id_from(path),
        title=_title(" ".join(title.split()), front.get("auto_title"), content, path),
        content=content or title,
        project=project_name(found.get("project", GENERAL)),
        source_type=_source(found.get("source_type", "").lower(), found.get("tags", [])),
        kind=kind if kind in Kind.values else "",
    )
    return Parsed(Note(**found), has_id, warnings, dated)


def read_parts(data: bytes) -> tuple[dict[str, object], str]:
    """Return any Markdown file's front matter and body."""
    if len(data) > MAX_NOTE_BYTES:
        raise UnreadableNoteError(f"it is over the limit of {MAX_NOTE_BYTES:,} bytes for a note")
    try:
        text = decode(data)
    except ValueError as error:
        raise UnreadableNoteError(str(error)) from None
    if "\0" in text:
        raise UnreadableNoteError("it holds binary data, not text")
    if has_merge_markers(text):
        raise UnreadableNoteError("it holds the markers of an unfinished git merge (<<<<<<<); resolve the conflict")
    parts = front_matter.split(text)
    return front_matter.load(parts.front), parts.body


def has_merge_markers(text: str) -> bool:
    """Return whether the text holds git's conflict markers. A note about merging may show them in a code block."""
    if not _MERGE_MARKER.search(text):
        return False
    prose = "".join(_FENCE.split(text)[::2])
    return bool(_MERGE_MARKER.search(prose)) or not _ABOUT_MERGING.search(prose)


def _read_fields(front: Mapping[str, object]) -> tuple[dict[str, Any], list[str]]:
    """Return the Note fields that the front matter sets, and a warning for each value that was left out."""
    found, warnings = {}, []
    for key, read in _READERS.items():
        raw = front.get(key, front.get(_OLDER_NAMES.get(key, key)))
        if raw is None:
            continue
        try:
            if value := read(raw):
                found[key] = value
        except ValueError as error:
            complaint = f"{key} is {str(raw)[:60]!r}: {error}"
            # A guess at these could recall a retired note, or one of another project.
            if key in ("id", "project", "status"):
                raise UnreadableNoteError(complaint) from None
            warnings.append(complaint)
    return found, warnings


def title_in_name(path: str) -> str:
    """Return the file's name as a title if a person typed it (several words, or Chinese), or else nothing."""
    name = unicodedata.normalize("NFC", PurePosixPath(CONFLICT_MARK.sub("", path)).stem)
    is_typed = re.search(r"[^\W\d] +[^\W\d]|[\u4e00-\u9fff]{2}", name)
    return name if is_typed and not re.search(r"^未命名|-[0-9a-f]{8}$", name) else ""


def _title(stated: str, mark: object, content: str, path: str) -> str:
    """Choose the title: the stated one, a heading, the file's name, or the first sentence."""
    if stated:
        follows_text = content and mark == title_mark(stated)
        return title_from(content) if follows_text else stated
    if content.startswith("# "):
        return title_from(content)
    return title_in_name(path) or title_from(content)


def _invalid_since(front: Mapping[str, object], fallback: date) -> date | None:
    """Read `invalid_at`, by which version 2.9 of the original memem marked a superseded note."""
    try:
        return values.day(front.get("invalid_at", ""))
    except ValueError:
        return fallback


def _id_from(path: str) -> str:
    """Derive a stable id for a note that states none."""
    original = CONFLICT_MARK.sub("", unicodedata.normalize("NFC", path))
    suffix = re.search(r"-([0-9a-f]{8})$", PurePosixPath(original).stem)
    if suffix and not suffix[1].isdecimal():  # all digits is more likely a date
        return suffix[1]
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"memem:{original}"))


def _source(stated: str, tags: list[str]) -> str:
    """Return the `source_type`, which the original memem spelled in other ways or left to a tag."""
    if stated in SourceType.values:
        return stated
    if stated.startswith(("mined", "consolidated")) or "mined" in tags:
        return SourceType.MINED.value
    return SourceType.IMPORT.value if "imported" in tags else SourceType.USER.value

"""From a file's bytes to a Note."""

import re
import unicodedata
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import PurePosixPath
from typing import Any

from memories.errors import UnreadableNoteError
from memories.note import GENERAL, SCHEMA_VERSION, Kind, Note, Source, Status, project_name, title_from, title_mark
from memories.notefile import layout, values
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

_READERS: dict[str, Callable[[object], Any]] = {
    **dict.fromkeys(("title", "project", "evidence", "reason"), values.text),
    **dict.fromkeys(("id", "source_type", "source_session", "kind", "said_by", "branch"), values.word),
    **dict.fromkeys(("checksum", "reviewed", "only_on_branch"), values.word),
    **dict.fromkeys(("commands", "errors"), values.literals),
    **dict.fromkeys(("guard", "pinned", "triggers_checked"), values.switch),
    **dict.fromkeys(("cues", "paths", "see_also"), values.items),
    **dict.fromkeys(("related", "contradicts", "replaces_on_merge"), values.ids),
    **dict.fromkeys(("created", "updated", "valid_to"), values.day),
    "replaced_by": values.one_id,
    "tags": values.tags,
    "importance": values.importance,
    "status": values.status,
    "said_at": values.moment,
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


def from_parts(front: dict[str, Any], body: str, *, path: str, modified: date) -> Parsed:
    if (version := str(front.get("schema_version", ""))).isdecimal() and float(version) > SCHEMA_VERSION:
        raise UnreadableNoteError(f"its schema_version is {version}; a newer memem wrote it")
    found, warnings = _read_fields(front)
    if ended := _invalid_since(front, modified):
        found |= {"status": Status.DEPRECATED.value, "valid_to": found.get("valid_to", ended)}
    content = RELATED_SECTION.sub("", body) if "valid_at" in front else body
    content = re.sub(r"\A\s*\n", "", content).rstrip()
    created = found.get("created") or found.get("updated") or modified
    settled = {
        "id": found.get("id") or _id_from(path),
        "title": _title(" ".join(found.get("title", "").split()), front.get("auto_title"), content, path),
        "content": content or found.get("title", ""),
        "project": project_name(found.get("project", GENERAL)),
        "created": created,
        "updated": found.get("updated", created),
        "source_type": _source(found),
        "kind": kind if (kind := found.get("kind", "").lower()) in Kind.values else "",
    }
    return Parsed(Note(**(found | settled)), "id" in found, warnings, dated="created" in found or "updated" in found)


def read_parts(data: bytes) -> tuple[dict[str, Any], str]:
    """Any Markdown file's front matter and body."""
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
    parts = layout.split(text)
    return layout.load(parts.front), parts.body


def has_merge_markers(text: str) -> bool:
    """A note about merging may show such markers in a code block."""
    if not _MERGE_MARKER.search(text):
        return False
    prose = "".join(_FENCE.split(text)[::2])
    return bool(_MERGE_MARKER.search(prose)) or not _ABOUT_MERGING.search(prose)


def _read_fields(front: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    found, warnings = {}, []
    for key, read in _READERS.items():
        if (raw := front.get(key, front.get(_OLDER_NAMES.get(key, key)))) is None:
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
    """In Obsidian a file's name is its title, if a person typed it: several words, or Chinese."""
    name = unicodedata.normalize("NFC", PurePosixPath(CONFLICT_MARK.sub("", path)).stem)
    is_typed = re.search(r"[^\W\d] +[^\W\d]|[\u4e00-\u9fff]{2}", name)
    return name if is_typed and not re.search(r"^未命名|-[0-9a-f]{8}$", name) else ""


def _title(stated: str, mark: object, content: str, path: str) -> str:
    if stated:
        return title_from(content) if content and mark == title_mark(stated) else stated
    return ("" if content.startswith("# ") else title_in_name(path)) or title_from(content)


def _invalid_since(front: dict[str, Any], fallback: date) -> date | None:
    """Version 2.9 of the original memem left a superseded note active and gave it `invalid_at`."""
    try:
        return values.day(front.get("invalid_at", ""))
    except ValueError:
        return fallback


def _id_from(path: str) -> str:
    original = CONFLICT_MARK.sub("", unicodedata.normalize("NFC", path))
    suffix = re.search(r"-([0-9a-f]{8})$", PurePosixPath(original).stem)
    if suffix and not suffix[1].isdecimal():  # all digits is more likely a date
        return suffix[1]
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"memem:{original}"))


def _source(found: dict[str, Any]) -> str:
    stated: str = found.get("source_type", "").lower()
    if stated in Source.values:
        return stated
    if stated.startswith(("mined", "consolidated")) or "mined" in found.get("tags", ()):
        return Source.MINED.value
    return Source.IMPORT.value if "imported" in found.get("tags", ()) else Source.USER.value

"""Writing a new note, and editing one without disturbing a line that did not change."""

import codecs
import re
import unicodedata
from dataclasses import asdict
from datetime import date

from memories.notes import front_matter
from memories.notes.note import SCHEMA_VERSION, Note, Status, title_from, title_mark
from memories.notes.reading import RELATED_SECTION
from memories.system.files import encoding_of

_ALWAYS_WRITTEN = (
    *("id", "schema_version", "title", "project", "tags", "related", "created", "updated"),
    *("source_type", "source_session", "importance", "status", "valid_to", "contradicts"),
)
_BARE = ("source_type", "status", "kind", "said_by")  # fixed words that need no quotes
_BLOCK = re.compile(r"(?:(?:[ \t]*(?:#.*)?\r?\n)*(?:[ \t]+[^\s#]|-\s|\]).*\n)*")  # the lines under a key
_TRAILING_COMMENT = re.compile(r"""(?<![ \t])[ \t]++# [^"'\r\n]*+(?=\r?\n)""")
_TIGHT_COMMENT = re.compile(r"(?<![ \t])[ \t]++#[^\r\n]*")  # after a word or a number, where it cannot be a tag


def file_name(note: Note) -> str:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", note.title).lower())
    slug = "-".join(words)[:60].encode()[:180].decode(errors="ignore").strip("-")
    return f"{slug or 'note'}-{re.sub(r'[^0-9A-Za-z]', '', note.id)[:8]}.md"


def render(note: Note) -> bytes:
    fields = asdict(note) | {"schema_version": SCHEMA_VERSION}
    content = fields.pop("content")
    fields["auto_title"] = _auto_title(note)
    keys = [*_ALWAYS_WRITTEN, *(key for key in fields if fields[key] and key not in _ALWAYS_WRITTEN)]
    front = "".join(f"{_line(key, key, fields[key])}\n" for key in keys)
    return f"---\n{front}---\n{content}\n".encode()


def edit(data: bytes, before: Note, after: Note) -> bytes:
    """Return the file's bytes with just the differing fields changed, in its own encoding and line ends."""
    codec = encoding_of(data)
    text = data.decode(codec)
    first_line_end = re.search(r"\r\n?|\n", text)
    end = first_line_end[0] if first_line_end else "\n"
    parts = front_matter.split(text.replace("\r", "\n") if end == "\r" else text)
    front = parts.front
    for key, value in _changes(before, after, front_matter.load(front.replace("\r\n", "\n"))).items():
        front = _set(front, key, value, end)
    body = parts.body if after.content == before.content else _new_body(parts.body, before, after, end)
    closing = parts.closing if parts.closing.endswith("\n") else f"---{end}"
    text = (parts.opening or f"---{end}") + front + closing + body
    if end == "\r":
        text = text.replace("\n", "\r")
    if data.startswith(codecs.BOM_UTF16_BE):
        return codecs.BOM_UTF16_BE + text.encode("utf-16-be")
    return text.encode(codec)


def _changes(before: Note, after: Note, present: dict[str, object]) -> dict[str, object]:
    """Return the keys to write, given the front matter that is `present` in the file."""
    changes = before.changes_to(after)
    changes.pop("content", None)
    # What was inferred from the file's name, or from its other date, must not drift once we touch it.
    if not present.get("id"):
        changes["id"] = after.id
    if present.get("updated") and not present.get("created"):
        changes["created"] = after.created
    if "title" in changes and present.get("auto_title"):
        changes["auto_title"] = _auto_title(after)
    elif not present.get("title") and _auto_title(before) and _auto_title(after):
        changes.pop("title", None)
    if present.get("invalid_at") and after.status != Status.DEPRECATED:
        changes["invalid_at"] = None
    return changes


def _auto_title(note: Note) -> str:
    return title_mark(note.title) if note.title == title_from(note.content) else ""


def _set(front: str, key: str, value: object, end: str) -> str:
    """Replace one key's lines in the front matter, or add the key. Comments on those lines stay."""
    entries = [line for line in front_matter.KEY_LINE.finditer(front) if front_matter.key_name(line["key"]) == key]
    if not entries:
        return f"{front}{_line(key, key, value)}{end}"
    entry = entries[-1]  # as in YAML, the last of two wins
    line_end = front.index("\n", entry.end()) + 1
    block = _BLOCK.match(front, line_end)
    assert block  # it matches the empty string
    comments = _TIGHT_COMMENT if key in (*_BARE, "importance") else _TRAILING_COMMENT
    comment = comments.search(front, entry.end(), line_end)
    kept = "".join(re.findall(r"""(?m)^[ \t]*#.*\n|(?<=\S)[ \t]+# [^"'\n]*\n""", block[0]))
    line = _line(entry["key"], key, value) + (comment[0] if comment else "")
    return f"{front[: entry.start()]}{line}{end}{kept}{front[block.end() :]}"


def _new_body(body: str, before: Note, after: Note, end: str) -> str:
    blank_lines = match[0] if (match := re.match(r"\s*\n", body)) else ""
    links = RELATED_SECTION.search(body)
    kept = end + links[0].lstrip("\n") if links and "## Related" not in before.content else ""
    return blank_lines + after.content.replace("\n", end) + end + kept


def _line(spelling: str, key: str, value: object) -> str:
    if isinstance(value, list):
        written = f"[{', '.join(map(front_matter.quote, value))}]"
    elif isinstance(value, bool):
        written = "true" if value else "false"
    elif isinstance(value, date):
        written = value.isoformat()
    elif isinstance(value, str) and key not in _BARE:
        written = front_matter.quote(value)
    else:
        written = "" if value is None else str(value)
    return f"{spelling}: {written}".rstrip()

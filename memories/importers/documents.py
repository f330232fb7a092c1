"""Markdown and text: one file, an agent's rules, a folder of notes, or Claude Code's auto-memory."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from memories import projects
from memories.errors import UnreadableNoteError
from memories.importers import rules, splitting
from memories.importers.items import Found, Item, Skipped
from memories.note import Kind, Status
from memories.notefile import reading
from memories.safety import private
from memories.safety.redaction import clean
from memories.storage import vault

SUFFIXES = (".md", ".markdown", ".mdc", ".txt", ".text", ".rst")
INSTRUCTIONS = rules.INSTRUCTIONS
_WHOLE_NOTE_CHARS = 6000  # a longer note could never be given to Claude beside another
_INDEX_LINE = re.compile(r"(?m)^[-*] +\[[^\]\n]*\]\([^)\n]*\.md\).*\n?")
_RETIRED = re.compile("deprecat|retired|inactive|outdated|archived|obsolete|supersed|rejected|withdrawn|废弃")
_AUTO_KINDS = {
    "user": Kind.PREFERENCE,
    "feedback": Kind.PREFERENCE,
    "project": Kind.FACT,
    "reference": Kind.FACT,
}

Guard = Callable[[Path], str]  # why a file must not be read, or nothing


def read_folder(folder: Path, guard: Guard, *, leaving_out: Path | None = None) -> Iterator[Found]:
    for parent, folders, names in os.walk(folder):
        is_a_vault = vault.NOTES in folders and ("_index.md" in names or "playbooks" in folders)
        paths = [Path(parent, name) for name in sorted([*names, *folders]) if not name.startswith(".")]
        hidden = [path for name in rules.HIDDEN if os.path.exists(path := Path(parent, name))]  # noqa: PTH110
        folders.clear()
        for path in [*paths, *hidden]:
            if path == leaving_out:
                continue
            if reason := _why_not(path, is_a_vault) or ("" if path.is_dir() else guard(path)):
                yield Skipped(str(path), reason)
            elif path.is_dir():
                folders.append(os.path.relpath(path, parent))
            else:
                yield from read_file(path)


def _why_not(path: Path, in_a_vault: bool) -> str:
    if os.path.realpath(path).startswith(f"{vault.root().resolve()}/"):
        return "it is in memem's own part of the vault"
    if in_a_vault and path.name != vault.NOTES:
        return "memem generated it from the notes beside it"
    if path.name in rules.HIDDEN and path.is_file():
        return ""
    if vault.is_ignored(path.name) or path.name == "node_modules":
        return "it is a template, a temporary file or a package folder"
    if path.is_dir():
        return "it is a link to a folder; import that by itself" if path.is_symlink() else ""
    return "" if path.suffix.lower() in SUFFIXES and path.is_file() else "it is not a Markdown or text file"


def read_file(file: Path) -> Iterator[Found]:
    try:
        with file.open("rb") as opened:
            data = opened.read(reading.MAX_NOTE_BYTES + 1)
        front, body = reading.read_parts(data)
        items = list(_items(file, _in_our_terms(front), body))
    except UnreadableNoteError as error:
        yield Skipped(str(file), str(error))
    except OSError as error:
        yield Skipped(str(file), f"it cannot be read: {error.strerror}")
    else:
        yield from items or [Skipped(str(file), "it has no text of its own")]


def _in_our_terms(front: dict[str, Any]) -> dict[str, Any]:
    """Other tools give these keys other meanings, such as a decision record's `status: accepted`."""
    status = str(front.get("status")).lower()
    ours = {"status": Status.DEPRECATED if _RETIRED.search(status) else status if status == Status.HELD else ""}
    return {key: value for key, value in front.items() if key not in ("id", "project") or _is_single(value)} | ours


def _is_single(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and len(value) == 1 and _is_single(value[0]))


def _items(file: Path, front: dict[str, Any], body: str) -> Iterator[Found]:
    modified = date.fromtimestamp(file.stat().st_mtime)  # noqa: DTZ012
    note = reading.from_parts(front, body, path=file.name, modified=modified).note
    if note.status != Status.ACTIVE:
        yield Skipped(str(file), f"it is {note.status}")
        return
    fields = {key: getattr(note, key) for key in ("tags", "cues", "paths", "importance", "kind", "created", "updated")}
    project = note.project if "project" in front else _project_of(file)
    title = note.title if "title" in front else ""
    if _auto_memory_folder(file):
        nested = front["metadata"] if isinstance(front.get("metadata"), dict) else {}
        fields["kind"] = str(_AUTO_KINDS.get(str((front | nested).get("type")), ""))
        title = str(front.get("description") or front.get("name") or title)
    if private.is_unclosed(body):
        yield Skipped(str(file), private.UNCLOSED)
    # Cleaned as a whole, since a private passage or a key may span several parts.
    text = clean(_INDEX_LINE.sub("", body) if file.name == "MEMORY.md" else note.content)
    text, comments = splitting.without_comments(text)
    yield from (Skipped(f"{file}: {comment[:60]}", "it is commented out") for comment in comments)
    is_one_note = (title or "id" in front) and file.name.lower() not in INSTRUCTIONS
    if folder := rules.folder_of(file):
        fields["paths"] = rules.paths(front.get("paths") or front.get("globs"), folder)
        title = title or str(front.get("description") or "")
        text, included = rules.without_includes(text)
        yield from (Skipped(f"{file}: @{name}", "it only includes that file; import it by itself") for name in included)
    parts = [(title, text)] if is_one_note and len(text) <= _WHOLE_NOTE_CHARS else splitting.sections(text)
    title = title or reading.title_in_name(file.name)
    yield from (Item(str(file), part, heading or title, project, fields) for heading, part in parts if part.strip())


def _project_of(file: Path) -> str:
    if folder := _auto_memory_folder(file):
        return _project_of_transcripts(folder.parent)
    if folder := rules.folder_of(file):
        return rules.project_of(folder)
    return ""


def _auto_memory_folder(file: Path) -> Path | None:
    candidates = [each for each in file.parents if each.name == "memory"]
    return next(
        (each for each in candidates if each.parent.parent.name == "projects" or (each / "MEMORY.md").exists()),
        None,
    )


def _project_of_transcripts(folder: Path) -> str:
    """The folder's name cannot be turned back into a path, but the transcripts beside it hold one."""
    for transcript in folder.glob("*.jsonl"):
        with suppress(OSError, ValueError), transcript.open("rb") as file:
            if cwd := re.search(rb'"cwd": ?("(?:[^"\\]|\\.)*+")', file.read(1_000_000)):
                return projects.scope_of(json.loads(cwd[1])).project
    return projects.for_slug(folder.name) if folder.parent.name == "projects" else ""

"""Reading Markdown and text to import: one file, a folder of notes, an agent's rules, or Claude Code's auto-memory.

A long document is cut into parts that make sense alone. No text is lost, and no code fence is cut.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

from markdown_it import MarkdownIt

from memories import projects
from memories.errors import UnreadableNoteError
from memories.exchange.imports import Found, Item, Skipped
from memories.notes import reading
from memories.notes.note import GENERAL, Kind, Note, Status
from memories.safety import private
from memories.safety.redaction import clean
from memories.system import path_entries
from memories.vault import vault_files

SUFFIXES = (".md", ".markdown", ".mdc", ".txt", ".text", ".rst")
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

_INSTRUCTION_FILES = ("claude.md", "claude.local.md", "agents.md", "gemini.md", ".cursorrules")
_HIDDEN_INSTRUCTIONS = (
    ".claude/CLAUDE.md",
    ".claude/rules",
    ".cursor/rules",
    ".cursorrules",
)  # where a repository keeps them

_AGENT_FOLDERS = (".claude", ".codex", ".cursor", ".gemini")
_INCLUDE_OR_FENCE = re.compile(r"(?ms)^(?:```|~~~).*?^(?:```|~~~)|^[ \t]*(?:[-*] +)?@(?P<file>\S*[./]\S+)[ \t]*$")
_COMMA = re.compile(r",(?![^{}]*\})")  # and not one in *.{yaml,yml}

PART_CHARS = 1500  # a longer section is cut between its paragraphs and list items

_parser = MarkdownIt().disable("inline").disable("html_block")
_with_html = MarkdownIt().disable("inline")
_SENTENCE = re.compile(r"\w\W+\w|[\u4e00-\u9fff]{5}")  # and not a label such as "TODO"


def read_folder(folder: Path, guard: Guard, *, leaving_out: Path | None = None) -> Iterator[Found]:
    """Yield the items of every text file under a folder, and the reason for each file that is skipped."""
    for parent, folders, names in os.walk(folder):
        is_a_vault = vault_files.NOTES in folders and ("_index.md" in names or "playbooks" in folders)
        paths = [Path(parent, name) for name in sorted([*names, *folders]) if not name.startswith(".")]
        hidden = [path for name in _HIDDEN_INSTRUCTIONS if os.path.exists(path := Path(parent, name))]  # noqa: PTH110
        folders.clear()
        for path in [*paths, *hidden]:
            if path == leaving_out:
                continue
            if reason := _reason_to_skip(path, is_a_vault) or ("" if path.is_dir() else guard(path)):
                yield Skipped(str(path), reason)
            elif path.is_dir():
                folders.append(os.path.relpath(path, parent))
            else:
                yield from read_file(path)


def _reason_to_skip(path: Path, in_a_vault: bool) -> str:
    if os.path.realpath(path).startswith(f"{vault_files.root().resolve()}/"):
        return "it is in memem's own part of the vault"
    if in_a_vault and path.name != vault_files.NOTES:
        return "memem generated it from the notes beside it"
    if path.name in _HIDDEN_INSTRUCTIONS and path.is_file():
        return ""
    if vault_files.is_ignored(path.name) or path.name == "node_modules":
        return "it is a template, a temporary file or a package folder"
    if path.is_dir():
        return "it is a link to a folder; import that by itself" if path.is_symlink() else ""
    return "" if path.suffix.lower() in SUFFIXES and path.is_file() else "it is not a Markdown or text file"


def read_file(file: Path) -> Iterator[Found]:
    try:
        with file.open("rb") as opened:
            data = opened.read(reading.MAX_NOTE_BYTES + 1)
        front, body = reading.read_parts(data)
        items = list(_items(file, _translated_keys(front), body))
    except UnreadableNoteError as error:
        yield Skipped(str(file), str(error))
    except OSError as error:
        yield Skipped(str(file), f"it cannot be read: {error.strerror}")
    else:
        yield from items or [Skipped(str(file), "it has no text of its own")]


def _translated_keys(front: dict[str, object]) -> dict[str, object]:
    """Return front matter as memem means it. Other tools use its keys otherwise, as in `status: accepted`."""
    status = str(front.get("status")).lower()
    if _RETIRED.search(status):
        status = Status.DEPRECATED
    elif status != Status.HELD:
        status = ""
    kept = {key: value for key, value in front.items() if key not in ("id", "project") or _is_single(value)}
    return kept | {"status": status}


def _is_single(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and len(value) == 1 and _is_single(value[0]))


def _items(file: Path, front: dict[str, object], body: str) -> Iterator[Found]:
    """Yield the file as one item if it is a short note with a title or an id, and else each of its sections."""
    modified = date.fromtimestamp(file.stat().st_mtime)  # noqa: DTZ012
    note = reading.from_parts(front, body, path=file.name, modified=modified).note
    if note.status != Status.ACTIVE:
        yield Skipped(str(file), f"it is {note.status}")
        return
    if private.is_unclosed(body):
        yield Skipped(str(file), private.UNCLOSED)
    item = _whole_item(file, front, note)
    is_one_note = (item.title or "id" in front) and file.name.lower() not in _INSTRUCTION_FILES

    # Cleaned as a whole, since a private passage or a key may span several parts.
    text = clean(_INDEX_LINE.sub("", body) if file.name == "MEMORY.md" else note.content)
    text, comments = _without_comments(text)
    for comment in comments:
        yield Skipped(f"{file}: {comment[:60]}", "it is commented out")
    if folder := _instructed_folder(file):
        paths = _rule_paths(front.get("paths") or front.get("globs"), folder)
        item = replace(item, paths=paths, title=item.title or str(front.get("description") or ""))
        text, included = _without_includes(text)
        for name in included:
            yield Skipped(f"{file}: @{name}", "it only includes that file; import it by itself")

    parts = [(item.title, text)] if is_one_note and len(text) <= _WHOLE_NOTE_CHARS else _sections(text)
    for heading, part in parts:
        if part.strip():
            yield replace(item, content=part, title=heading or item.title or reading.title_in_name(file.name))


def _whole_item(file: Path, front: dict[str, object], note: Note) -> Item:
    """Return the file as one item, with what its front matter and its place say of it."""
    title = note.title if "title" in front else ""
    kind = note.kind
    if _auto_memory_folder(file):
        metadata = front.get("metadata")
        keys = front | metadata if isinstance(metadata, dict) else front
        kind = str(_AUTO_KINDS.get(str(keys.get("type")), ""))
        title = str(front.get("description") or front.get("name") or title)
    return Item(
        source=str(file),
        content=note.content,
        title=title,
        project=note.project if "project" in front else _project_of(file),
        kind=kind,
        importance=note.importance,
        tags=note.tags,
        cues=note.cues,
        paths=note.paths,
        created=note.created,
        updated=note.updated,
    )


def _project_of(file: Path) -> str:
    if folder := _auto_memory_folder(file):
        return _project_of_transcripts(folder.parent)
    if folder := _instructed_folder(file):
        return GENERAL if folder.resolve() == Path.home().resolve() else projects.scope_of(str(folder)).project
    return ""


def _auto_memory_folder(file: Path) -> Path | None:
    """Return the folder of Claude Code's auto-memory that the file is in, if any."""
    for folder in file.parents:
        if folder.name == "memory" and (folder.parent.parent.name == "projects" or (folder / "MEMORY.md").exists()):
            return folder
    return None


def _project_of_transcripts(folder: Path) -> str:
    """Return the project of a folder of transcripts. Its name cannot be turned back into a path, but they hold one."""
    for transcript in folder.glob("*.jsonl"):
        with suppress(OSError, ValueError), transcript.open("rb") as file:
            if cwd := re.search(rb'"cwd": ?("(?:[^"\\]|\\.)*+")', file.read(1_000_000)):
                return projects.scope_of(json.loads(cwd[1])).project
    return projects.for_slug(folder.name) if folder.parent.name == "projects" else ""


def _instructed_folder(file: Path) -> Path | None:
    """Return the folder that this file gives an agent instructions for, if it is such a file."""
    for each in file.parents:
        if each.name == "rules" and each.parent.name in _AGENT_FOLDERS:
            return each.parent.parent
    if file.name.lower() not in _INSTRUCTION_FILES:
        return None
    return file.parent.parent if file.parent.name in _AGENT_FOLDERS else file.parent


def _rule_paths(globs: object, folder: Path) -> list[str]:
    """Return Claude Code's `paths` or Cursor's `globs`, from the top of the repository even if the rule lies deeper."""
    if isinstance(globs, str):
        globs = _COMMA.split(globs)
    if not isinstance(globs, list):
        return []
    found = [glob for each in globs if isinstance(each, str) and (glob := each.strip(" \"'"))]
    below = projects.relative(str(folder), projects.root_of(str(folder)))
    return found if below == "." else [path_entries.under(below, glob) for glob in found]


def _without_includes(text: str) -> tuple[str, list[str]]:
    """Return the text without the lines that only pull in another file, as `@AGENTS.md` does, and those files."""
    included = [found["file"] for found in _INCLUDE_OR_FENCE.finditer(text) if found["file"]]
    return _INCLUDE_OR_FENCE.sub(lambda found: "" if found["file"] else found[0], text), included


def _without_comments(text: str) -> tuple[str, list[str]]:
    """Return the text without its HTML comments, and those. One inside a line or a code fence stays."""
    lines, comments = text.split("\n"), []
    for token in reversed(_with_html.parse(text) if "<!--" in text else []):
        block = token.content.strip()
        if (
            token.map
            and token.type == "html_block"
            and block.startswith("<!--")
            and block.find("-->") == len(block) - 3
        ):
            del lines[token.map[0] : token.map[1]]
            comments.append(" ".join(block.split()))
    return "\n".join(lines), comments[::-1]


def _sections(text: str) -> list[tuple[str, str]]:
    """Return each part's title, made from the headings above it, and its text."""
    parts = list(_parts(text))
    # The same words under "Staging" and under "Production" are two facts.
    counts = Counter(part for _, part in set(parts))
    return [(title, f"{title}: {part}" if counts[part] > 1 and title else part) for title, part in parts]


def _parts(text: str) -> Iterator[tuple[str, str]]:
    lines = text.split("\n")
    headings, blocks = _outline(text)
    trail: dict[int, str] = {}
    ends = [*(start for start, *_ in headings), len(lines)]
    levels = {start: level for start, _, level, _ in headings}
    for (_, begin, level, heading), end in zip([(0, 0, 0, ""), *headings], ends, strict=True):
        trail = {depth: name for depth, name in trail.items() if depth < level} | {level: heading}
        # The first-level heading is usually the document's name, which says little about a part.
        names = [name for depth, name in trail.items() if name and (depth > 1 or depth == level)]
        cuts = [line for line in range(begin + 1, end) if line in blocks]
        pieces = ["\n".join(lines[a:b]) for a, b in zip([begin, *cuts], [*cuts, end], strict=True)]
        says_it_all = _SENTENCE.search(heading) and levels.get(end, 0) <= level  # with nothing under it
        parts = _packed(pieces)
        if says_it_all and not parts:
            parts = [heading]
        yield from ((": ".join(names[-2:]), part) for part in parts)


def _outline(text: str) -> tuple[list[tuple[int, int, int, str]], set[int]]:
    """Return the headings, as (first line, line after, level, text), and the lines at which a block starts."""
    tokens = _parser.parse(text)
    headings, blocks = [], set()
    for number, token in enumerate(tokens):
        if token.map and token.level == 0 and token.type == "heading_open" and token.tag <= "h3":
            headings.append((token.map[0], token.map[1], int(token.tag[1]), tokens[number + 1].content))
        elif token.map and (token.level == 0 or (token.level == 1 and token.type == "list_item_open")):
            blocks.add(token.map[0])
    return headings, blocks


def _packed(pieces: list[str]) -> list[str]:
    """Join a section's blocks into parts of about PART_CHARS."""
    parts = [""]
    for piece in pieces:
        # Code belongs to the sentence before it, and a colon to what follows.
        belongs = piece.lstrip().startswith(("```", "~~~")) or parts[-1].rstrip().endswith((":", "："))
        if len(parts[-1]) + len(piece) > PART_CHARS and not belongs:
            parts.append("")
        parts[-1] += f"{piece}\n"
    return [part.strip("\n").rstrip() for part in parts if re.search(r"\w", part)]

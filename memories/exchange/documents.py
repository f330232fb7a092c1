"""Reading Markdown and text to import: one file, a folder of notes, an agent's rules, or Claude Code's auto-memory.

A long document is cut into parts that make sense alone. No text is lost, and no code fence is cut.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from markdown_it import MarkdownIt

from memories import projects
from memories.errors import UnreadableNoteError
from memories.exchange.imports import Skipped, as_note
from memories.notes import reading, values
from memories.notes.note import GENERAL, Kind, Note, Status
from memories.safety import private
from memories.safety.redaction import clean
from memories.system import path_entries
from memories.vault import vault_files

Guard = Callable[[Path], str]  # why a file must not be read, or nothing

SUFFIXES = (".md", ".markdown", ".mdc", ".txt", ".text", ".rst")
PART_CHARS = 1500  # a longer section is cut between its paragraphs and list items
_WHOLE_NOTE_CHARS = 6000  # a longer note could never be given to Claude beside another

_INSTRUCTION_FILES = ("claude.md", "claude.local.md", "agents.md", "gemini.md", ".cursorrules")
_HIDDEN_INSTRUCTIONS = (".claude/CLAUDE.md", ".claude/rules", ".cursor/rules", ".cursorrules")
_IN_AGENT_FOLDER = re.compile(r"/\.(?:claude|codex|cursor|gemini)/(?:rules/.*|(?i:claude|agents|gemini)\.md)$")
_KEPT_FIELDS = ("project", "kind", "importance", "tags", "cues", "paths", "created", "updated")
_AUTO_KINDS = {"user": Kind.PREFERENCE, "feedback": Kind.PREFERENCE, "project": Kind.FACT, "reference": Kind.FACT}
_INDEX_LINE = re.compile(r"(?m)^[-*] +\[[^\]\n]*\]\([^)\n]*\.md\).*\n?")
_RETIRED = re.compile("deprecat|retired|inactive|outdated|archived|obsolete|supersed|rejected|withdrawn|废弃")
_SENTENCE = re.compile(r"\w\W+\w|[\u4e00-\u9fff]{5}")  # and not a label such as "TODO"
# Lines that may say nothing to the agent. The fence comes first, so that what is inside one stays.
_UNSAID = re.compile(
    r"(?ms)^[ \t]*(?P<fence>`{3,}(?![^\n]*`)|~{3,}).*?(?:^[ \t]*(?P=fence)|\Z)"
    r"|^ {0,3}(?P<comment><!--(?:(?!<!--|-->).)*-->)[ \t]*$"
    r"|^[ \t]*(?:[-*] +)?@(?P<include>\S+)[ \t]*$"
)
_SURELY_A_FILE = re.compile(r"^[~.]*/|\.(?:mdc?|txt|json)$")

_parser = MarkdownIt(options_update={"inline_definitions": True}).disable(["inline", "html_block"])


@dataclass
class _Section:
    level: int
    heading: str
    parts: list[str]


def read_folder(folder: Path, guard: Guard, *, leaving_out: Path | None = None) -> Iterator[Note | Skipped]:
    """Yield the notes of every text file under a folder, and the reason for each file that is skipped."""
    paths = sorted(folder.glob("[!.]*"))
    is_a_vault = (folder / vault_files.NOTES).is_dir() and bool({folder / "_index.md", folder / "playbooks"} & {*paths})
    for name in _HIDDEN_INSTRUCTIONS:
        paths += folder.glob(name)
    for path in paths:
        if path == leaving_out:
            continue
        if is_a_vault and path.name != vault_files.NOTES:
            yield Skipped(str(path), "memem generated it from the notes beside it")
        elif reason := _reason_to_skip(path, guard):
            yield Skipped(str(path), reason)
        elif path.is_dir():
            yield from read_folder(path, guard)
        else:
            yield from read_file(path)


def _reason_to_skip(path: Path, guard: Guard) -> str:
    if vault_files.root().resolve() in Path(os.path.realpath(path)).parents:
        return "it is in memem's own part of the vault"
    if vault_files.is_ignored(path.name.removeprefix(".")) or path.name == "node_modules":
        return "it is a template, a temporary file or a package folder"
    if path.is_dir():
        return "it is a link to a folder; import that by itself" if path.is_symlink() else ""
    is_text = path.name.lower().endswith((*SUFFIXES, ".cursorrules")) and path.is_file()
    return guard(path) if is_text else "it is not a Markdown or text file"


def read_file(file: Path) -> list[Note | Skipped]:
    try:
        with file.open("rb") as opened:
            front, body = reading.read_parts(opened.read(reading.MAX_NOTE_BYTES + 1))
        return list(_notes(file, front, body)) or [Skipped(str(file), "it has no text of its own")]
    except UnreadableNoteError as error:
        return [Skipped(str(file), str(error))]
    except OSError as error:
        return [Skipped(str(file), f"it cannot be read: {error.strerror}")]


def _notes(file: Path, front: dict[str, object], body: str) -> Iterator[Note | Skipped]:
    """Yield the file as one note if it is short and has a title or an id, and else a note for each section."""
    whole = _as_one_note(file, front, _INDEX_LINE.sub("", body) if file.name == "MEMORY.md" else body)
    if whole.status != Status.ACTIVE:
        yield Skipped(str(file), f"it is {whole.status}")
        return
    if private.is_unclosed(body):
        yield Skipped(str(file), private.UNCLOSED)
    text = clean(whole.content)  # as a whole, since a private passage or a key may span several parts
    for found in _UNSAID.finditer(text):
        if reason := _why_unsaid(found, file):
            yield Skipped(f"{file}: {' '.join(found[0].split())[:60]}", reason)
    text = _UNSAID.sub(lambda found: "" if _why_unsaid(found, file) else found[0], text)
    is_a_note = (whole.title or "id" in front) and file.name.lower() not in _INSTRUCTION_FILES
    parts = [("", text)] if is_a_note and text.strip() and len(text) <= _WHOLE_NOTE_CHARS else list(_parts(text))
    title = whole.title or reading.title_in_name(file.name)
    fields = {key: getattr(whole, key) for key in _KEPT_FIELDS}
    counts = Counter(part for _, part in set(parts))
    for heading, part in parts:
        # The same words under "Staging" and under "Production" are two facts.
        content = f"{heading}: {part}" if counts[part] > 1 and heading else part
        yield as_note(str(file), content, title=heading or title, **fields)


def _why_unsaid(found: re.Match[str], file: Path) -> str:
    """Return why these lines of the file are left out, or nothing. `@scope/package` and `@ada` include no file."""
    if found["comment"]:
        return "it is commented out"
    name = found["include"]
    if name and (_SURELY_A_FILE.search(name) or os.path.lexists(file.parent / name)):
        return "it only includes that file; import it by itself"
    return ""


def _as_one_note(file: Path, front: dict[str, object], body: str) -> Note:
    """Read the file with what its front matter and its place say. Its title and project are empty if they do not."""
    # Other tools use memem's keys otherwise, as in `status: accepted` or a list of projects.
    status = str(front.get("status")).lower()
    keys = front | {"id": "", "status": Status.DEPRECATED if _RETIRED.search(status) else ""}
    try:
        project = values.word(keys.pop("project", ""))
    except ValueError:
        project = ""
    modified = date.fromtimestamp(file.stat().st_mtime)  # noqa: DTZ012
    note = reading.from_parts(keys, body, path=file.name, modified=modified).note
    note = replace(note, title=note.title if "title" in front else "", project=project)
    if status == Status.HELD:
        return replace(note, status=status)
    for folder in file.parents:
        if folder.name == "memory" and (folder.parent.parent.name == "projects" or (folder / "MEMORY.md").exists()):
            return _as_auto_memory(note, front, folder.parent)
    if inside := _IN_AGENT_FOLDER.search(str(file)):
        return _as_instructions(note, front, Path(str(file)[: inside.start()] or "/"))
    if file.name.lower() in _INSTRUCTION_FILES:
        return _as_instructions(note, front, file.parent)
    return note


def _as_auto_memory(note: Note, front: dict[str, object], transcripts: Path) -> Note:
    metadata = front.get("metadata")
    keys = front | metadata if isinstance(metadata, dict) else front
    return replace(
        note,
        kind=str(_AUTO_KINDS.get(str(keys.get("type")), "")),
        title=str(front.get("description") or front.get("name") or note.title),
        project=note.project or _project_of_transcripts(transcripts),
    )


def _project_of_transcripts(folder: Path) -> str:
    """Return the project of a folder of transcripts. Its name cannot be turned back into a path, but they hold one."""
    for transcript in folder.glob("*.jsonl"):
        with suppress(OSError, ValueError), transcript.open("rb") as file:
            if cwd := re.search(rb'"cwd": ?("(?:[^"\\]|\\.)*+")', file.read(1_000_000)):
                return projects.scope_of(json.loads(cwd[1])).project
    return projects.for_slug(folder.name) if folder.parent.name == "projects" else ""


def _as_instructions(note: Note, front: dict[str, object], folder: Path) -> Note:
    """Give a folder's rules its project, and Claude Code's `paths` or Cursor's `globs` from the repository's top."""
    paths = note.paths
    with suppress(ValueError):
        paths = paths or [glob.strip(" \"'") for glob in values.items(front.get("globs"))]
    if (below := projects.relative(str(folder), projects.root_of(str(folder)))) != ".":
        paths = [path_entries.under(below, glob) for glob in paths]
    project = GENERAL if folder.resolve() == Path.home().resolve() else projects.scope_of(str(folder)).project
    title = note.title or str(front.get("description") or "")
    return replace(note, title=title, paths=paths, project=note.project or project)


def _parts(text: str) -> Iterator[tuple[str, str]]:
    """Yield each part's title, made from the headings above it, and its text."""
    sections, trail = _sections(text), ["", "", "", ""]  # the heading of each level
    for section, following in zip(sections, [*sections[1:], sections[0]], strict=True):
        trail[section.level :] = [section.heading, "", "", ""]
        # The first-level heading is usually the document's name, which says little about a part.
        title = ": ".join(filter(None, trail[2:4])) if section.level > 1 else section.heading
        parts = [part.strip("\n").rstrip() for part in section.parts if re.search(r"\w", part)]
        if not parts and following.level <= section.level and _SENTENCE.search(section.heading):
            parts = [section.heading]  # a rule that is written as a heading
        for part in parts:
            yield title, part


def _sections(text: str) -> list[_Section]:
    """Split the text at its headings, and each section between its blocks into parts of about PART_CHARS."""
    lines, tokens = text.split("\n"), _parser.parse(text)
    sections, end = [_Section(0, "", [""])], 0
    for number, token in enumerate(tokens):
        is_list = token.type.endswith("list_open")  # its items are the blocks
        if not token.map or is_list or token.level > int(token.type == "list_item_open"):
            continue
        block, end = "\n".join(lines[end : token.map[1]]) + "\n", token.map[1]
        parts = sections[-1].parts
        if token.tag in ("h1", "h2", "h3"):
            sections.append(_Section(int(token.tag[1]), tokens[number + 1].content, [""]))
        # Code belongs to the sentence before it, and a colon to what follows.
        elif len(parts[-1] + block) <= PART_CHARS or token.type == "fence" or parts[-1].rstrip().endswith((":", "：")):
            parts[-1] += block
        else:
            parts.append(block)
    return sections

"""Reads what an agent has put in the context by itself: its files of instructions, and what they include.

In doubt a text counts as not loaded, since a note that is given twice costs less than one that is never given.
"""

import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from wcmatch import glob

from memories import projects
from memories.errors import MememError
from memories.models import Memory, Repeat, RepeatCause
from memories.notes import reading
from memories.system import git
from memories.system.files import decode, read_json, stamp_of
from mining import profiles

_NAMES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_INCLUDE = re.compile(r"(?:^|[\s(])@((?:[\w~./-]|\\ )*\w)")
_CODE_BLOCK = re.compile(r"(?ms)^```.*?^```")
_COMMENT = re.compile(r"(?s)<!--.*?(?:-->|\Z)")
_FOR_SOME_PATHS = re.compile(r"---\s*\n(?:(?!---).*\n)*?paths:")
_COMMA = re.compile(r",(?![^{}]*\})")  # and not one in *.{yaml,yml}
_EMPHASIS = re.compile(r"[*`](?!\s)|(?<=\S)[*`]")
_HEADING = re.compile(r"(?m)^(?:#+ |(?=---))(.*)")
# Punctuation, a list item's mark, or an empty line.
_SENTENCE_END = re.compile(r"(?m)[.!?;:](?=\s|$)|[。！？；：]|^[ \t]*(?:[-*+>]|\d+\.)\s|\n[ \t\r]*\n")
_GLOB = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
_MAX_BYTES = 1_000_000
_MAX_FILES = 200
_MAX_HOPS = 4  # Claude Code follows includes no further
_INDEX_LINES, _INDEX_BYTES = 200, 25_000  # and loads no more of MEMORY.md


@dataclass(frozen=True)
class InstructionFile:
    """As much of a file as an agent loads."""

    sentences: frozenset[str] = frozenset()
    includes: tuple[Path, ...] = ()
    modified: float = 0
    globs: tuple[str, ...] | None = None  # if it has them, it is loaded only once the agent reads a file that fits one


class LoadedInstructions:
    """What a context has of these files. It was filled at `since`, and the agent has `read` these others in it."""

    def __init__(
        self, files: Iterable[InstructionFile], since: datetime | None = None, read: Collection[str] = ()
    ) -> None:
        self._files = [file for file in files if file.sentences]
        self._since, self._read = since, read

    def contain(self, memory: Memory) -> bool:
        """Return whether each of the note's sentences is there word for word, and that has been enough so far."""
        if memory.contradicts or not self._files:  # a disputed note has more to say
            return False
        sentences = _sentences(memory.content)
        holders = [file for file in self._files if sentences & file.sentences and self._is_loaded(file)]
        if not holders or sentences.difference(*(file.sentences for file in holders)):
            return False
        return not _had_to_be_repeated(memory, max(file.modified for file in holders))

    def _is_loaded(self, file: InstructionFile) -> bool:
        if file.globs is not None:
            return bool(glob.globfilter(list(self._read), file.globs, flags=_GLOB))
        return not self._since or file.modified <= self._since.timestamp()


def _had_to_be_repeated(memory: Memory, written: float) -> bool:
    """Return whether the user has had to say it in several sessions, or while the file said it already."""
    if memory.sessions or (memory.said_by == "user" and memory.said_at and memory.said_at.timestamp() > written):
        return True
    return Repeat.objects.filter(memory_id=memory.id, cause=RepeatCause.SAID_AGAIN).exists()


def claude_files(folder: Path, transcript: str = "", *, with_memory: bool = True) -> list[InstructionFile]:
    """Return the files that Claude Code loads in a folder, with the profile of this `transcript`'s session."""
    profile = profiles.folder_of(transcript) or profiles.own()
    repository = git.repository_at(folder)
    folders = [folder, *folder.parents]
    files = [each / name for each in folders for name in _NAMES if each / name != profile / "CLAUDE.md"]
    if not any(map(os.path.isfile, files)):  # only then does it read AGENTS.md unasked
        files = [each / "AGENTS.md" for each in folders]
    files.append(profile / "CLAUDE.md")
    for rules in [*(each / ".claude" / "rules" for each in folders), profile / "rules"]:
        files += itertools.islice(_markdown_under(rules), _MAX_FILES)

    # The session may have started in any of these folders, so the settings of each count.
    layers = [each / ".claude" / name for each in folders for name in ("settings.json", "settings.local.json")]
    settings = [read_json(file) for file in [profile / "settings.json", *layers]]
    excluded = [pattern for each in settings for pattern in _texts(each.get("claudeMdExcludes"))]
    loaded = list(with_includes(files, excluded))
    if with_memory and all(each.get("autoMemoryEnabled", True) for each in settings):
        slug = projects.slug_of(repository.common_dir.parent if repository else folder)
        loaded.append(read(profile / "projects" / slug / "memory" / "MEMORY.md", _INDEX_BYTES, _INDEX_LINES))
    return loaded


def with_includes(files: Iterable[Path], excluded: Collection[str] = ()) -> Iterator[InstructionFile]:
    """Yield these files and those that they name with `@`, but for any whose full path fits an `excluded` glob."""
    patterns = [pattern.lstrip("/") for pattern in excluded]
    done: set[Path] = set()
    for _ in range(1 + _MAX_HOPS):
        included: list[Path] = []
        for path in files:
            if path not in done and not glob.globmatch(os.path.normpath(path).lstrip("/"), patterns, flags=_GLOB):
                done.add(path)
                yield (file := read(path))
                if file.globs is None:
                    included += file.includes
        files = included[:_MAX_FILES]


def read(path: Path, most_bytes: int = _MAX_BYTES, most_lines: int | None = None) -> InstructionFile:
    """Return the whole lines at the start of a file that fit these limits. One that cannot be read is empty."""
    try:
        return _parsed(path, stamp_of(path.stat()), most_bytes, most_lines) if path.is_file() else InstructionFile()
    except (OSError, ValueError, MememError):
        return InstructionFile()


@lru_cache(maxsize=_MAX_FILES)
def _parsed(path: Path, stamp: str, most_bytes: int, most_lines: int | None) -> InstructionFile:
    stat = path.stat()
    whole = decode(path.read_bytes()) if stat.st_size <= _MAX_BYTES else ""
    lines = f"{whole}\n".encode()[: most_bytes + 1].split(b"\n")[:-1]
    text = _COMMENT.sub("", b"\n".join(lines[:most_lines]).decode())
    names = [name.replace("\\ ", " ") for name in _INCLUDE.findall(_CODE_BLOCK.sub("", text))]
    includes = tuple(path.parent / os.path.expanduser(name) for name in names)  # noqa: PTH111
    globs = _globs(path) if _FOR_SOME_PATHS.match(text) else None
    return InstructionFile(_sentences(text), includes, stat.st_mtime, globs)


def _globs(rule: Path) -> tuple[str, ...]:
    """Return a rule's `paths` as globs for full paths. Claude Code reads them as git does, with `[id]` as a class."""
    front, _ = reading.read_parts(rule.read_bytes())
    top = next((each.parent for each in rule.parents if each.name == ".claude"), rule.parent)
    globs = []
    for entry in _COMMA.split(",".join(_texts(front.get("paths")))):
        entry = entry.strip().rstrip("/")
        pattern = f"{glob.escape(str(top))}/{entry.lstrip('/') if '/' in entry else f'**/{entry}'}"
        globs += [pattern, f"{pattern}/**"] if entry else []
    return tuple(globs)


def _texts(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def _markdown_under(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder, followlinks=True):
        yield from (Path(parent, name) for name in names if name.endswith(".md"))


def _sentences(text: str) -> frozenset[str]:
    """Return the sentences without their markup, case and line breaks."""
    prose = _HEADING.sub(r"\n\n\1\n\n", _EMPHASIS.sub("", text.casefold()))
    return frozenset(" ".join(part.split()) for part in _SENTENCE_END.split(prose) if part.strip())

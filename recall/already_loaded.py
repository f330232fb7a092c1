"""Reads what an agent has put in the context by itself: its files of instructions, and what they include."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from memories import projects
from memories.models import Memory
from memories.system import git
from memories.system.files import decode, stamp_of
from mining import profiles

_NAMES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_INCLUDE = re.compile(r"(?:^|[\s(])@((?:[\w~./-]|\\ )*\w)")
_CODE_BLOCK = re.compile(r"(?ms)^```.*?^```")
_FOR_SOME_PATHS = re.compile(r"---\s*\n(?:(?!---).*\n)*?paths:")
_EMPHASIS = re.compile(r"[*`](?!\s)|(?<=\S)[*`]")
_HEADING = re.compile(r"(?m)^(?:#+ |(?=---))(.*)")
# Punctuation, a list item's mark, or an empty line.
_SENTENCE_END = re.compile(r"(?m)[.!?;:](?=\s|$)|[。！？；：]|^[ \t]*(?:[-*+>]|\d+\.)\s|\n[ \t\r]*\n")
_MAX_BYTES = 1_000_000
_MAX_FILES = 200
_MAX_HOPS = 5  # Claude Code follows includes no further
_INDEX_LINES = 200  # and loads no more of MEMORY.md


@dataclass(frozen=True)
class _File:
    sentences: frozenset[str] = frozenset()
    includes: tuple[str, ...] = ()
    for_some_paths: bool = False  # it is loaded only once the agent works on those


class LoadedInstructions:
    """The sentences of some files of instructions, and of the files that they include."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._files = [file for file in _with_includes(files) if file.sentences]

    def contain(self, memory: Memory) -> bool:
        """Return whether each of the note's sentences is there word for word. A disputed note has more to say."""
        if memory.contradicts:
            return False
        files = [file for file in self._files if memory.paths or not file.for_some_paths]
        sentences = _sentences(memory.content) if files else frozenset()
        return bool(sentences) and all(any(each in file.sentences for file in files) for each in sentences)


def claude_files(folder: Path, transcript: str = "") -> list[Path]:
    """Return the files that Claude Code loads in a folder, with the profile of this `transcript`'s session."""
    profile = profiles.folder_of(transcript) or profiles.own()
    repository = git.repository_at(folder)
    slug = projects.slug_of(repository.common_dir.parent if repository else folder)
    folders = [folder, *folder.parents]
    files = [each / name for each in folders for name in _NAMES if each / name != profile / "CLAUDE.md"]
    if not any(map(os.path.isfile, files)):  # only then does it read AGENTS.md unasked
        files = [each / "AGENTS.md" for each in folders]
    files += [profile / "CLAUDE.md", profile / "projects" / slug / "memory" / "MEMORY.md"]
    for rules in [*(each / ".claude" / "rules" for each in folders), profile / "rules"]:
        files += itertools.islice(_markdown_under(rules), _MAX_FILES)
    return files


def _markdown_under(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder, followlinks=True):
        yield from (Path(parent, name) for name in names if name.endswith(".md"))


def _with_includes(files: Iterable[Path]) -> Iterator[_File]:
    done: set[Path] = set()
    for _ in range(1 + _MAX_HOPS):
        included = []
        for path in files:
            if path not in done:
                done.add(path)
                yield (file := _read(path))
                included += [path.parent / os.path.expanduser(name) for name in file.includes]  # noqa: PTH111
        files = included[:_MAX_FILES]


def _read(path: Path) -> _File:
    try:
        return _parsed(path, stamp_of(path.stat())) if path.is_file() else _File()
    except (OSError, ValueError):
        return _File()


@lru_cache(maxsize=_MAX_FILES)
def _parsed(path: Path, stamp: str) -> _File:
    text = decode(path.read_bytes()) if path.stat().st_size <= _MAX_BYTES else ""
    if path.name == "MEMORY.md":
        text = "\n".join(text.splitlines()[:_INDEX_LINES])
    includes = [name.replace("\\ ", " ") for name in _INCLUDE.findall(_CODE_BLOCK.sub("", text))]
    return _File(_sentences(text), tuple(includes), bool(_FOR_SOME_PATHS.match(text)))


def _sentences(text: str) -> frozenset[str]:
    """Return the sentences without their markup, case and line breaks."""
    prose = _HEADING.sub(r"\n\n\1\n\n", _EMPHASIS.sub("", text.casefold()))
    return frozenset(" ".join(part.split()) for part in _SENTENCE_END.split(prose) if part.strip())

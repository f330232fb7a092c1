"""What Claude Code has already put in the context: CLAUDE.md files and its own memory index."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from memories import projects
from memories.models import Memory
from memories.system import git
from memories.system.files import decode, stamp_of
from mining.environment import claude_dir

_NAMES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_INCLUDE = re.compile(r"(?m)(?:^|\s)@([\w~./-]+\.md)\b")
_MARKUP = re.compile(r"(?m)^\s*(?:[-*+]|#+|\d+\.)\s|[*`]|[.。]\s*$")
_MAX_BYTES = 1_000_000
_INDEX_LINES = 200  # Claude Code loads no more of MEMORY.md


def without_loaded(memories: Sequence[Memory], folder: str) -> list[Memory]:
    """Leave out what those files say word for word."""
    if not (memories and folder):
        return list(memories)
    loaded = " ".join(_texts(Path(folder)))
    return [memory for memory in memories if _plain(memory.content) not in loaded]


def claude_files(folder: Path) -> list[Path]:
    repository = git.repository_at(folder)
    slug = projects.slug_of(repository.common_dir.parent if repository else folder)
    files = [each / name for each in (folder, *folder.parents) for name in _NAMES]
    return [*files, claude_dir() / "CLAUDE.md", claude_dir() / "projects" / slug / "memory" / "MEMORY.md"]


def _texts(folder: Path) -> Iterator[str]:
    for file in claude_files(folder):
        text, included = _read(file)
        yield text
        yield from (_read(file.parent / name.replace("~", str(Path.home())))[0] for name in included)


def _read(file: Path) -> tuple[str, list[str]]:
    try:
        return _parsed(file, stamp_of(file.stat())) if file.is_file() else ("", [])
    except (OSError, ValueError):
        return "", []


@lru_cache(maxsize=32)
def _parsed(file: Path, stamp: str) -> tuple[str, list[str]]:
    text = decode(file.read_bytes()) if file.stat().st_size <= _MAX_BYTES else ""
    if file.name == "MEMORY.md":
        text = "\n".join(text.splitlines()[:_INDEX_LINES])
    return _plain(text), _INCLUDE.findall(text)[:20]


def _plain(text: str) -> str:
    lines = (_MARKUP.sub("", line.strip()) for line in text.casefold().splitlines())
    return " ".join(" ".join(lines).replace(". ", " ").split())

"""Claude Code as a Source: where it keeps its sessions."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from memories.system.files import encodable
from mining import control, profiles
from mining.models import CLAUDE_CODE
from mining.sources.claude.transcript import ClaudeReader
from mining.sources.reader import Reader
from mining.sources.source import Transcript


class ClaudeCode:
    agent = CLAUDE_CODE
    name = "Claude Code"
    speaker = "Claude"

    def transcripts(self) -> Iterator[Transcript]:
        for profile in profiles.known():
            for path, stat in _walk(str(profile / "projects"), depth=1):
                yield Transcript(_session_id(path), path, stat, self.agent, str(profile))
        # Each of these may be a project's folder, a `projects` folder, or the one above that.
        for folder in settings.MEMEM.extra_session_dirs:
            for path, stat in _walk(str(folder / "projects" if (folder / "projects").is_dir() else folder), depth=2):
                yield Transcript(_session_id(path), path, stat, self.agent)

    def recognise(self, path: Path) -> Transcript | None:
        if path.suffix.lower() != ".jsonl":
            return None
        profile = next((str(each) for each in profiles.known() if _is_within(path, each / "projects")), "")
        return Transcript(_session_id(str(path)), str(path.absolute()), path.stat(), self.agent, profile)

    def watches(self, path: Path) -> bool:
        return any(_is_within(path, folder) for folder in folders())

    def watched_since(self) -> float:
        return control.installed_at()

    def reader(self, path: Path, position: int = 0) -> Reader:
        return ClaudeReader(path, position)


def folders() -> list[Path]:
    return [*(profile / "projects" for profile in profiles.known()), *settings.MEMEM.extra_session_dirs]


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(folder.resolve())


def _walk(folder: str, depth: int) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(OSError), os.scandir(folder) as items:
        for item in items:
            with suppress(OSError):  # deleted while we were looking
                if item.name.endswith(".jsonl") and not item.name.startswith((".", "agent-")):
                    yield encodable(item.path), item.stat()
                elif depth and item.is_dir() and item.name != "subagents":
                    yield from _walk(item.path, depth - 1)


def _session_id(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".jsonl")

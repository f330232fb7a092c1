"""The seam between memem and an agent's files: a Source finds its sessions, and gives a Reader for each."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

from memories.system import agents
from memories.system.files import encodable
from mining.sources.reader import Reader


@dataclass(frozen=True)
class Transcript:
    id: str  # of its session
    path: str
    stat: os.stat_result
    agent: str
    profile: str = ""  # the agent's configuration folder that it lies in


class Folder(NamedTuple):
    """Where to look for transcripts."""

    path: Path
    pattern: str
    profile: str = ""


class Source(ABC):
    """An agent whose sessions memem can read. Unless it says otherwise, that begins with `memem connect`."""

    agent: str  # as sessions store it
    name: str  # the program, as the user knows it
    speaker: str  # what its turns are labelled with
    patterns: tuple[str, ...]  # of its transcripts, under one of its homes

    @abstractmethod
    def wrote(self, path: Path) -> bool:
        """Return whether a file outside the agent's folders is one of its transcripts."""

    @abstractmethod
    def session_id(self, path: Path) -> str:
        """Return the id that its hooks send, or "" for a file that is not the user's session, such as a subagent's."""

    @abstractmethod
    def rank(self, path: Path) -> tuple[object, ...]:
        """Return a key that is highest for the file in which a session that has several goes on."""

    @abstractmethod
    def reader(self, path: Path, position: int = 0) -> Reader: ...

    def files_with(self, path: Path) -> list[Path]:
        """Return all the files of this one's session, itself included."""
        return [path]

    def folders(self) -> Iterator[Folder]:
        connection = agents.connection(self.agent)
        for home, pattern in product(connection.homes if connection else [], self.patterns):
            folder, _, rest = pattern.partition("/")
            yield Folder(home / folder, rest)

    def watched_since(self) -> float:
        """Return the moment before which a session that ended is history."""
        connection = agents.connection(self.agent)
        return connection.since if connection else time.time()

    def transcripts(self) -> Iterator[Transcript]:
        """Find the agent's sessions without reading them."""
        found: dict[str, Transcript] = {}
        for folder in self.folders():
            for path in folder.path.glob(folder.pattern):
                with suppress(OSError):  # deleted while we were looking
                    stat = path.stat()
                    id = _session_id(self, path, stat.st_size)
                    if id and (id not in found or self.rank(path) > self.rank(Path(found[id].path))):
                        found[id] = Transcript(id, encodable(str(path)), stat, self.agent, folder.profile)
        return iter(found.values())

    def recognise(self, path: Path) -> Transcript | None:
        """Return the transcript at a path, wherever that is, if it is of this agent."""
        folder = self._folder_of(path)
        if not (folder or self.wrote(path)):
            return None
        path, profile = max(self.files_with(path.absolute()), key=self.rank), folder.profile if folder else ""
        return Transcript(self.session_id(path) or path.stem, str(path), path.stat(), self.agent, profile)

    def watches(self, path: Path) -> bool:
        """Return whether a path is a session's in the folders that `transcripts` looks through."""
        return bool(self._folder_of(path) and self.session_id(path))

    def _folder_of(self, path: Path) -> Folder | None:
        real = Path(os.path.realpath(path))
        for folder in self.folders():
            if real.is_relative_to(folder.path.resolve()) and real.match(folder.pattern):
                return folder
        return None


@lru_cache(maxsize=20_000)
def _session_id(source: Source, path: Path, size: int) -> str:
    """Remember each file's session, so that a scan opens only the files that have grown."""
    return source.session_id(path)


def matching(folder: Path, patterns: Iterable[str]) -> Iterator[Path]:
    return chain.from_iterable(map(folder.glob, patterns))

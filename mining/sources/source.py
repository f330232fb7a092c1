"""The seam between memem and an agent's files. A new agent is one Source, listed in `registry`."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Protocol

from memories.system import agents
from memories.system.files import encodable
from mining.sources.reader import Reader
from mining.sources.records import open_transcript, read_lines


@dataclass(frozen=True)
class Transcript:
    id: str  # of its session
    path: str
    stat: os.stat_result
    agent: str
    profile: str = ""  # the agent's configuration folder that it lies in


class Source(Protocol):
    agent: str  # as sessions store it
    name: str  # the program, as the user knows it
    speaker: str  # what its turns are labelled with

    def transcripts(self) -> Iterator[Transcript]:
        """Find the agent's sessions without reading them. There are none while the agent is not connected."""

    def recognise(self, path: Path) -> Transcript | None:
        """Return the transcript at a path, wherever that is, if it is of this agent."""

    def watches(self, path: Path) -> bool:
        """Return whether a path lies in the folders that `transcripts` looks through."""

    def watched_since(self) -> float:
        """Return the moment before which a session that ended is history."""

    def reader(self, path: Path, position: int = 0) -> Reader: ...


class ConnectedSource(ABC):
    """The base of the Sources whose folders are looked into only after `memem connect`."""

    agent: str
    patterns: tuple[str, ...]  # of its transcripts, under one of its homes

    @abstractmethod
    def is_header(self, fields: Mapping[str, object]) -> bool:
        """Return whether a file that starts with this record is this agent's."""

    @abstractmethod
    def session_id(self, path: Path) -> str:
        """Return the id that its hooks send, or "" for a file that is not the user's session, such as a subagent's."""

    @abstractmethod
    def files_with(self, path: Path) -> list[Path]:
        """Return all the files of this one's session, itself included."""

    @abstractmethod
    def present_file(self, files: list[Path]) -> Path:
        """Choose, among a session's files, the one that it goes on in."""

    def transcripts(self) -> Iterator[Transcript]:
        for home in self._connection().homes:
            files: dict[str, list[Path]] = {}
            for path in matching(home, self.patterns):
                with suppress(OSError):  # deleted while we were looking
                    if size := path.stat().st_size:
                        files.setdefault(_session_id(self, path, size), []).append(path)
            files.pop("", None)
            for id, paths in files.items():
                with suppress(OSError):
                    path = self.present_file(paths)
                    yield Transcript(id, encodable(str(path)), path.stat(), self.agent)

    def recognise(self, path: Path) -> Transcript | None:
        if not (self._is_in_a_home(path) or self.is_header(header_of(path))):
            return None
        path = self.present_file(self.files_with(path.absolute()))
        return Transcript(self.session_id(path) or path.stem, str(path), path.stat(), self.agent)

    def watches(self, path: Path) -> bool:
        return self._is_in_a_home(path) and bool(self.session_id(path))

    def watched_since(self) -> float:
        return self._connection().since

    def _connection(self) -> agents.Connection:
        """Return the agent's connection. One that is not connected has no homes."""
        return agents.connection(self.agent) or agents.Connection(since=time.time(), homes=[])

    def _is_in_a_home(self, path: Path) -> bool:
        for home in self._connection().homes:
            for pattern in self.patterns:
                folder, _, rest = pattern.partition("/")
                if is_within(path, home / folder) and Path(os.path.realpath(path)).match(rest):
                    return True
        return False


def is_within(path: Path, folder: Path) -> bool:
    """Return whether a path lies in a folder, once the links in both are followed."""
    return Path(os.path.realpath(path)).is_relative_to(folder.resolve())


def matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern)]


def header_of(path: Path) -> Mapping[str, object]:
    """Return a file's first record, which is empty if it has none or cannot be read."""
    with suppress(OSError), open_transcript(path) as file:
        for line in islice(read_lines(file), 10):
            if line.records:
                return line.first
    return {}


@lru_cache(maxsize=20_000)
def _session_id(source: ConnectedSource, path: Path, size: int) -> str:
    """Remember each file's session, so that a scan opens only the files that have grown."""
    return source.session_id(path)

"""What the Sources of connected agents share: their folders are looked into only after `memem connect`."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from memories.system import agents
from memories.system.files import encodable, encoding_of
from mining.sources.records import Record, records_in
from mining.sources.source import Transcript

_MAX_HEADER_BYTES = 1_000_000


class ConnectedSource(ABC):
    agent: str
    patterns: tuple[str, ...]  # of its transcripts, under one of its homes

    @abstractmethod
    def is_header(self, record: Record) -> bool:
        """Whether a file that starts with this record is this agent's."""

    @abstractmethod
    def session_id(self, path: Path) -> str:
        """As its hooks send it. Empty for a file that is no session of the user's, such as a subagent's."""

    @abstractmethod
    def files_with(self, path: Path) -> list[Path]:
        """All the files of this one's session, itself included."""

    @abstractmethod
    def present_file(self, files: list[Path]) -> Path:
        """Of a session's files, the one that it goes on in."""

    def transcripts(self) -> Iterator[Transcript]:
        for home in self._homes():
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
        connection = agents.connection(self.agent)
        return connection.since if connection else time.time()

    def _homes(self) -> list[Path]:
        connection = agents.connection(self.agent)
        return connection.homes if connection else []

    def _is_in_a_home(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        for home in self._homes():
            for pattern in self.patterns:
                folder, _, rest = pattern.partition("/")
                if real.is_relative_to((home / folder).resolve()) and real.match(rest):
                    return True
        return False


def matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern)]


def header_of(path: Path) -> Record:
    """A file's first record. Empty if it has none, or cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        for line in islice(iter(lambda: file.readline(_MAX_HEADER_BYTES), b""), 10):
            if text := line.decode(encoding_of(line), "replace").strip("\ufeff\0 \t\r\n"):
                return next(iter(records_in(text)[0]), {})
    return {}


@lru_cache(maxsize=20_000)
def _session_id(source: ConnectedSource, path: Path, size: int) -> str:
    """So that a scan opens only the files that have grown."""
    return source.session_id(path)

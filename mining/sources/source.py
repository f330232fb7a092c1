"""The seam between memem and an agent's files. A new agent is one Source, listed in `registry`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mining.sources.reader import Reader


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
        """The agent's sessions, found without reading them. None while the agent is not connected."""

    def recognise(self, path: Path) -> Transcript | None:
        """The transcript at a path, wherever that is, if it is of this agent."""

    def watches(self, path: Path) -> bool:
        """Whether a path lies in the folders that `transcripts` looks through."""

    def watched_since(self) -> float:
        """Sessions that ended before this moment are history."""

    def reader(self, path: Path, position: int = 0) -> Reader: ...

"""Streaming a JSONL transcript into turns. Each agent's reader says only what one record means."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from mining.sources import jsonl
from mining.sources.failed_commands import FailedCommands
from mining.sources.records import Record, digest, records_in
from mining.sources.turns import Speech, Turn

LOOK_BACK_BYTES = 4_000_000
_MAX_FILES = 20
_MAX_EDITED = 200
_MAX_RECALLED = 200
_MAX_SKIPPED_KINDS = 8
_OPENS_PULL_REQUEST = re.compile(r"\b(?:gh pr|glab mr) create\b")
_PULL_REQUEST = re.compile(r"https?://\S{1,200}/(?:pull|merge_requests)/\d+")


class Reader(ABC):
    """Iterate for the turns after `position`. The attributes tell what else was seen on the way.

    A reader that starts in the middle is first shown the file's first line and the stretch before `position`, so
    that a result still finds its call, and a cure its failure. It need keep nothing between two reads.
    """

    def __init__(self, path: Path, position: int = 0) -> None:
        self.path, self.position = path, position
        self.cwd = ""  # where the session started
        self.title = ""
        self.pull_request = ""
        self.automated = False  # a program wrote the prompts
        self.attended = False  # a person typed one, which outweighs that
        self.is_observer = False  # another memory tool's own session
        self.edited: dict[str, None] = {}
        self.recalled: list[str] = []  # what memem told the agent
        self.abandoned: set[str] = set()  # the uuids of turns that the user took back, earlier reads' included
        self.needs_whole_file = False  # what was read depends on something further back than the reader looked
        self.is_fork = False  # it begins with copies of another session's turns
        self.forked_from: set[str] = set()  # the ids of those sessions, where the copies tell them
        self.skipped: Counter[str] = Counter()
        self.unfinished = False
        self._files: dict[str, None] = {}
        self._commands = FailedCommands()

    @abstractmethod
    def read(self, record: Record) -> Iterator[Turn]:
        """The turns in one record, made with `turns`."""

    def held_back(self) -> Iterator[Turn]:
        """The turns that were still waiting for a later record when the file ended."""
        return iter(())

    def __iter__(self) -> Iterator[Turn]:
        with self.path.open("rb") as file:
            if self.position:
                self._look_back(file)
            for line in jsonl.read_lines(file, self.position):
                records, is_whole = records_in(line.text or "")
                if not line.finished and (line.text is None or not is_whole):
                    self.unfinished = True
                    break
                self.position = line.end
                if line.text is None:
                    self.skip(f"over {jsonl.MAX_LINE_BYTES // 10**6} MB")
                elif not is_whole:
                    self.skip("broken")
                for record in records:
                    yield from self.read(record)
        yield from self.held_back()

    def turns(
        self, speeches: Iterable[Speech], *, uuid: str, said_at: datetime | None, branch: str = "", cwd: str = ""
    ) -> Iterator[Turn]:
        """Give the speeches of one record their place."""
        spoken = [speech for speech in speeches if speech.text.strip()]
        for number, speech in enumerate(spoken):
            name = uuid or self._name_for(speech)
            files, self._files = list(self._files), {}
            yield Turn(
                role=speech.role,
                text=speech.text,
                uuid=f"{name}+{number}" if number else name,
                position=self.position,
                said_at=said_at,
                branch=branch,
                cwd=cwd,
                files=files,
                kind=speech.kind,
                about=speech.about,
            )

    def ran(self, command: str, output: str, *, failed: bool) -> list[Speech]:
        """Report every shell command that ran to its end. What comes back is a failure, a cure, or nothing."""
        if _OPENS_PULL_REQUEST.search(command) and (link := _PULL_REQUEST.search(output)):
            self.pull_request = link[0]
        return self._commands.ran(command, output, failed=failed)

    def touched(self, path: str, *, edited: bool) -> None:
        """Report a file that the agent read or changed."""
        path = path[:500]
        if len(self._files) < _MAX_FILES:
            self._files[path] = None
        if edited:
            self._commands.edited(path)
            if len(self.edited) < _MAX_EDITED:
                self.edited[path] = None

    def was_told(self, texts: list[str]) -> None:
        """Report what memem told the agent, so that its echo is not mined."""
        self.recalled = list(dict.fromkeys(self.recalled + [text[:50_000] for text in texts]))[-_MAX_RECALLED:]

    def skip(self, why: str) -> None:
        """Count a line that could not be read. `why` completes "skipped 2 lines (…)"."""
        has_room = why in self.skipped or len(self.skipped) < _MAX_SKIPPED_KINDS
        self.skipped[why if has_room else "of other types"] += 1

    def _name_for(self, speech: Speech) -> str:
        """For a record with no id of its own."""
        return f"{self.path.stem}@{self.position}:{digest(speech.text)}"

    def _look_back(self, file: BinaryIO) -> None:
        end = self.position
        start = max(0, end - LOOK_BACK_BYTES)
        if start:
            self._replay(islice(jsonl.read_lines(file, 0), 1), end)
        self._replay(jsonl.read_lines(file, start), end)
        self.position, self.needs_whole_file = end, False
        self.skipped.clear()
        self.abandoned.clear()
        self.recalled.clear()

    def _replay(self, lines: Iterable[jsonl.Line], end: int) -> None:
        for line in lines:
            if line.end > end:
                return
            self.position = line.end
            for record in records_in(line.text or "")[0]:
                for _ in self.read(record):
                    pass  # stored by an earlier read

"""Streaming a JSONL transcript into turns. Each agent's reader says only what one record means."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import BinaryIO

from memories.safety.redaction import without_credentials_of
from mining.models import Role, TurnKind
from mining.sources.failed_commands import CommandLine, FailedCommands
from mining.sources.records import JsonLine, digest, open_transcript, read_lines
from mining.sources.turns import Speech, Turn

LOOK_BACK_BYTES = 4_000_000
_MAX_FILES = 20
_MAX_EDITED = 200
_MAX_RECALLED = 200
_MAX_SKIPPED_KINDS = 8
_DIALOGUE_KEYS = {"message", "messages", "content", "text", "parts", "prompt", "command"}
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
        self._record: Mapping[str, object] = {}
        self._files: dict[str, None] = {}
        self._commands = FailedCommands()

    @abstractmethod
    def read(self, fields: Mapping[str, object]) -> Iterator[Turn]:
        """Yield the turns in one record, made with `turns`."""

    def held_back(self) -> Iterator[Turn]:
        """Yield the turns that were still waiting for a later record when the file ended."""
        return iter(())

    def __iter__(self) -> Iterator[Turn]:
        with open_transcript(self.path) as file:
            if self.position:
                self._look_back(file)
            for line in read_lines(file, self.position):
                if line.problem and not line.is_finished:
                    self.unfinished = True
                    break
                yield from self._read_line(line)
        yield from self.held_back()

    def turns(
        self, speeches: Iterable[Speech], *, uuid: str, said_at: datetime | None, branch: str = "", cwd: str = ""
    ) -> Iterator[Turn]:
        """Make turns of the speeches of one record, by giving them their place in the session."""
        spoken = [speech for speech in speeches if speech.text.strip()]
        for number, speech in enumerate(spoken):
            name = uuid or f"{self.path.stem}@{self.position}:{digest(speech.text)}"
            files, self._files = list(self._files), {}
            ran, self._commands.worked = self._commands.worked, []
            yield Turn(
                role=speech.role,
                text=speech.text,
                uuid=f"{name}+{number}" if number else name,
                position=self.position,
                said_at=said_at,
                branch=branch,
                cwd=cwd,
                files=files,
                ran=ran,
                kind=speech.kind,
                about=speech.about,
            )

    def ran(self, command: str, output: str, *, failed: bool) -> list[Speech]:
        """Report every shell command that ran to its end. What comes back is a failure, a cure, or nothing."""
        if _OPENS_PULL_REQUEST.search(command) and (link := _PULL_REQUEST.search(output)):
            self.pull_request = link[0]
        return self._commands.ran(command, without_credentials_of(command, output), failed=failed)

    def tool_failed(self, tool: str, subject: str, error: str) -> list[Speech]:
        """Report the error of a tool other than the shell. memem's own are no lesson."""
        return [] if "memem" in tool else self._commands.tool_failed(tool, subject, error)

    def touched(self, path: str, *, edited: bool) -> None:
        """Report a file that the agent read or changed."""
        path = path[:500]
        if len(self._files) < _MAX_FILES:
            self._files[path] = None
        if edited:
            self._commands.edited(path)
            if len(self.edited) < _MAX_EDITED:
                self.edited[path] = None

    def was_told(self, texts: Iterable[str]) -> None:
        """Report what memem told the agent, so that its echo is not mined."""
        self.recalled = list(dict.fromkeys(self.recalled + [text[:50_000] for text in texts]))[-_MAX_RECALLED:]

    def skip(self, why: str) -> None:
        """Count a line that could not be read. `why` completes "skipped 2 lines (…)"."""
        has_room = why in self.skipped or len(self.skipped) < _MAX_SKIPPED_KINDS
        self.skipped[why if has_room else "of other types"] += 1

    def skip_unknown(self, kind: str) -> None:
        """Count the record in hand, which the reader does not know, unless it plainly holds no dialogue."""
        if _holds_dialogue(self._record):
            self.skip(f"of unknown type or form {kind[:30]!r}")

    def _read_line(self, line: JsonLine) -> Iterator[Turn]:
        self.position = line.end
        if line.problem:
            self.skip(line.problem)
        for fields in line.records:
            self._record = fields
            yield from self.read(fields)

    def _look_back(self, file: BinaryIO) -> None:
        """Read the first line and the stretch before `position` again, for the state that they leave."""
        end = self.position
        start = max(0, end - LOOK_BACK_BYTES)
        lines = read_lines(file, start)
        if start:
            lines = chain(islice(read_lines(file), 1), lines)
        for line in takewhile(lambda line: line.end <= end, lines):
            list(self._read_line(line))  # an earlier read has stored these turns
        self.position, self.needs_whole_file = end, False
        self.skipped.clear()
        self.abandoned.clear()
        self.recalled.clear()


class ConnectedReader(Reader):
    """The base of Codex's and Gemini's readers. Both agents record refusals and rewinds apart from the words."""

    def __init__(self, path: Path, position: int = 0) -> None:
        super().__init__(path, position)
        self.refused = ""  # the call that the user has just refused
        self.has_spoken = position > LOOK_BACK_BYTES  # in the part that is not looked at again
        self._uuids: list[str] = []  # of the turns that stand, in order
        self.prompt_places: list[int] = []  # where among those each prompt begins

    def turns(
        self, speeches: Iterable[Speech], *, uuid: str, said_at: datetime | None, branch: str = "", cwd: str = ""
    ) -> Iterator[Turn]:
        for turn in super().turns(speeches, uuid=uuid, said_at=said_at, branch=branch, cwd=cwd):
            self._uuids.append(turn.uuid)
            self.has_spoken = True
            yield turn

    def prompted(self, speeches: list[Speech]) -> list[Speech]:
        """Report each prompt. Refusing a call ends the agent's turn, so the reason is the prompt that follows."""
        self.prompt_places.append(len(self._uuids))
        match speeches:
            case [Speech(role=Role.USER, kind=TurnKind.TEXT) as reason, *others] if self.refused:
                call, self.refused = self.refused, ""
                return [replace(reason, kind=TurnKind.REFUSAL, about=call), *others]
        return speeches

    def refuse_command(self, line: str) -> None:
        self.refused = f"Shell: {CommandLine(line).shown}"

    def take_back_prompts(self, count: int) -> None:
        """Abandon the last prompts, and all that came of them."""
        if count > len(self.prompt_places):
            self.needs_whole_file = True
        if count > 0 and self.prompt_places:
            place = self.prompt_places[-count:][0]
            self.abandoned.update(self._uuids[place:])
            del self._uuids[place:], self.prompt_places[-count:]
            self.refused = ""


def _holds_dialogue(fields: Mapping[str, object], depth: int = 3) -> bool:
    for key, value in fields.items():
        if key in _DIALOGUE_KEYS and value:
            return True
        if depth and isinstance(value, dict) and _holds_dialogue(value, depth - 1):
            return True
    return False

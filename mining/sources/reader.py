"""Streaming a transcript into turns. Each agent's Reader says only what one record means."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, islice, takewhile
from pathlib import Path

from mining.models import Role, TurnKind
from mining.sources.failed_commands import FailedCommands
from mining.sources.records import Json, JsonLine, digest, read_lines
from mining.sources.turns import Turn

LOOK_BACK_BYTES = 4_000_000
_MAX_FILES = 20
_MAX_RECALLED = 200
_DIALOGUE_KEYS = ("message", "messages", "content", "text", "parts", "prompt", "command")
_OPENS_PULL_REQUEST = re.compile(r"\b(?:gh pr|glab mr) create\b")
_PULL_REQUEST = re.compile(r"https?://\S{1,200}/(?:pull|merge_requests)/\d+")


@dataclass(eq=False)
class PromptExchange:
    """A prompt, and all that follows from it up to the next."""

    earlier: "PromptExchange | None" = None
    uuids: list[str] = field(default_factory=list)

    def and_earlier(self) -> list["PromptExchange"]:
        thread = [self]
        while earlier := thread[-1].earlier:
            thread.append(earlier)
        return thread


class Reader(ABC):
    """Iterate for the turns after `position`. The attributes tell what else was seen on the way.

    A reader that starts in the middle is first shown the file's first line and the stretch before `position`, so
    that a result still finds its call, and a cure its failure. It need keep nothing between two reads.
    """

    def __init__(self, path: Path, position: int = 0) -> None:
        self.path, self.position = path, position
        self._read_before = position
        self.earlier_files: list[Path] = []  # of the same session, whose turns come first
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
        self.skipped: Counter[str] = Counter()  # lines, by what completes "skipped 2 lines (…)"
        self.unfinished = False
        # Where the session is at the record in hand:
        self._branch = self._folder = ""
        self._exchange = PromptExchange()
        self._refused = ""  # the call that the user has just refused
        self._files: dict[str, None] = {}
        self._commands = FailedCommands()

    @abstractmethod
    def read(self, record: Json) -> Iterator[Turn]:
        """Yield the turns in one record, by way of `placed`."""

    def __iter__(self) -> Iterator[Turn]:
        if self.position:
            self._look_back()
        for line in read_lines(self.path, self.position):
            if line.problem and not line.is_finished:
                self.unfinished = True
                return
            yield from self._read_line(line)

    def placed(self, said: Iterable[Turn], uuid: str, said_at: datetime | None) -> Iterator[Turn]:
        """Give the turns of one record their place in the session, and leave out the empty ones."""
        for number, turn in enumerate(each for each in said if each.text.strip()):
            name = uuid or f"{self.path.stem}@{self.position}:{digest(turn.text)}"
            self._exchange.uuids.append(f"{name}+{number}" if number else name)
            files, self._files = list(self._files), {}
            worked = self._commands.take_worked()
            if self.position <= self._read_before:  # an earlier read has stored it
                continue
            yield replace(
                turn,
                uuid=self._exchange.uuids[-1],
                position=self.position,
                said_at=said_at,
                branch=self._branch,
                cwd=self._folder,
                files=files[:_MAX_FILES],
                ran=[line.shown for line in worked],
            )

    def prompted(self, said: list[Turn]) -> list[Turn]:
        """Begin an exchange. Where refusing a call ends the agent's turn, the next prompt is the reason."""
        self._exchange = PromptExchange(self._exchange)
        match said:
            case [Turn(role=Role.USER, kind=TurnKind.TEXT) as reason, *others] if self._refused:
                call, self._refused = self._refused, ""
                return [replace(reason, kind=TurnKind.REFUSAL, about=call), *others]
        return said

    def go_back_to(self, target: PromptExchange) -> None:
        """Abandon the exchanges after this one. On another branch, the session is open in two terminals: both hold."""
        standing = self._exchange.and_earlier()
        if target in standing:
            for exchange in standing[: standing.index(target)]:
                self.abandoned.update(exchange.uuids)
        else:
            for exchange in target.and_earlier():
                self.abandoned.difference_update(exchange.uuids)
        self._exchange, self._refused, self.needs_whole_file = target, "", True

    def take_back(self, prompts: int) -> None:
        """Abandon the last prompts, and all that came of them."""
        standing = self._exchange.and_earlier()
        self.go_back_to(standing[min(prompts, len(standing) - 1)])

    def turns_of(self, earlier: "Reader", kept_bytes: float) -> Iterator[Turn]:
        """Yield the turns of an earlier file of the same session, and abandon those after `kept_bytes`."""
        for turn in earlier:
            if turn.position <= kept_bytes:
                yield replace(turn, position=self.position)
            else:
                self.abandoned.add(turn.uuid)
        self.abandoned |= earlier.abandoned
        self.edited |= earlier.edited
        self.was_told(*earlier.recalled)

    def ran(self, command: str, output: str, *, failed: bool) -> list[Turn]:
        """Report every shell command that ran to its end. What comes back is a failure, a cure, or nothing."""
        if _OPENS_PULL_REQUEST.search(command) and (link := _PULL_REQUEST.search(output)):
            self.pull_request = link[0]
        return self._commands.ran(command, output, failed=failed)

    def touched(self, path: str, *, edited: bool) -> None:
        """Report a file that the agent read or changed."""
        self._files[path[:500]] = None
        if edited:
            self._commands.edited(path)
            self.edited[path[:500]] = None

    def was_told(self, *texts: str) -> None:
        """Report what memem told the agent, so that its echo is not mined."""
        self.recalled = list(dict.fromkeys([*self.recalled, *texts]))[-_MAX_RECALLED:]

    def skip_unknown(self, record: Json, kind: str) -> None:
        """Count a record that the reader does not know, unless it plainly holds no dialogue."""
        if _holds_dialogue(record):
            self.skip_unreadable(kind)

    def skip_unreadable(self, kind: str) -> None:
        """Count a record whose dialogue cannot be found."""
        self.skipped[f"of unknown type or form {kind[:30]!r}"] += 1

    def _read_line(self, line: JsonLine) -> Iterator[Turn]:
        self.position = line.end
        if line.problem:
            self.skipped[line.problem] += 1
        for record in line.records:
            yield from self.read(record)

    def _look_back(self) -> None:
        """Read the first line and the stretch before `position` again, for the state that they leave."""
        end = self.position
        lines = read_lines(self.path)
        if end > LOOK_BACK_BYTES:
            lines = chain(islice(lines, 1), read_lines(self.path, end - LOOK_BACK_BYTES))
        for line in takewhile(lambda line: line.end <= end, lines):
            list(self._read_line(line))
        self.position, self.needs_whole_file = end, False
        self.skipped.clear()
        self.abandoned.clear()
        self.recalled.clear()


def _holds_dialogue(record: Json, depth: int = 3) -> bool:
    for key, value in record.items():
        if (key in _DIALOGUE_KEYS and value) or (depth and _holds_dialogue(value, depth - 1)):
            return True
    return False

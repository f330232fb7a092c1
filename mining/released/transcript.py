"""mining.transcript as it was released, when a transcript was only what the user and Claude wrote to each other."""

from collections.abc import Iterator

from mining.models import Role, TurnKind
from mining.sources.claude.prompts import MACHINE_TEXT
from mining.sources.claude.transcript import ClaudeReader
from mining.sources.records import Record, parse_time
from mining.sources.turns import Turn

__all__ = ["MACHINE_TEXT", "Reader", "Record", "Turn", "parse_time"]


class Reader(ClaudeReader):
    def __iter__(self) -> Iterator[Turn]:
        return (turn for turn in super().__iter__() if turn.role != Role.TOOL and turn.kind != TurnKind.REPORT)

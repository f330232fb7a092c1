"""Finding the turns that /rewind abandoned. It leaves no record: the next prompt's parent is an earlier turn.

Only whole exchanges are compared, because parallel tool calls branch the chain within one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mining.models import Role
from mining.sources.reader import Reader
from mining.sources.records import Record, object_at, string_at
from mining.sources.turns import Turn


@dataclass(eq=False)
class Exchange:
    """A prompt, and all that follows from it up to the next."""

    parent: "Exchange | None" = None
    uuids: list[str] = field(default_factory=list)
    was_answered: bool = False

    def add(self, turn: Turn) -> None:
        self.uuids.append(turn.uuid)
        if turn.role != Role.USER:
            self.was_answered = True

    def and_earlier(self) -> Iterator["Exchange"]:
        exchange: Exchange | None = self
        while exchange:
            yield exchange
            exchange = exchange.parent


class Rewinds:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._start = self.latest = Exchange()
        self._exchanges: dict[str, Exchange] = {}

    def place(self, record: Record, *, is_prompt: bool) -> Exchange:
        """The exchange that a record belongs to."""
        parent = string_at(record, "parentUuid")
        # A compaction starts a chain with no parent, and the conversation goes on from where it was.
        exchange = self._exchanges.get(parent, self.latest)
        if is_prompt:
            if not parent and object_at(record, "turnPosition").get("promptIndex") == 1:
                exchange = self._start
            if exchange is not self.latest or (parent and parent not in self._exchanges):
                self._reader.needs_whole_file = True
                self._go_back_to(exchange)
            exchange = self.latest = Exchange(exchange)
        if uuid := string_at(record, "uuid"):
            self._exchanges[uuid] = exchange
        return exchange

    def _go_back_to(self, target: Exchange) -> None:
        left: list[Exchange] = []
        for exchange in self.latest.and_earlier():
            if exchange is target:
                # A prompt that was cancelled before any answer is still something that the user said.
                if any(each.was_answered for each in left):
                    self._reader.abandoned.update(uuid for each in left for uuid in each.uuids)
                return
            left.append(exchange)
        # A branch goes on after another began: one session is open in two terminals, and both hold.
        for exchange in target.and_earlier():
            self._reader.abandoned.difference_update(exchange.uuids)

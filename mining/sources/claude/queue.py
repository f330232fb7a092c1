"""Messages typed while Claude works. In older files, the queue's own records are their only trace."""

import re
from dataclasses import dataclass
from datetime import datetime

from mining.sources.reader import Reader
from mining.sources.records import Record, digest, parse_time, string_at, texts_in

_COMMAND = re.compile(r"!|/[\w:-]+(?:\s|$)")  # it waits for the turn to end, and then gets a record of its own


@dataclass(eq=False)
class Queued:
    uuid: str
    text: str
    said_at: datetime | None
    has_left: bool = False


class Queue:
    """Holds each message until a proper record of it turns up, or plainly will not."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._held: list[Queued] = []

    def follow(self, record: Record) -> None:
        operation = record.get("operation")
        text = "\n".join(texts_in(record.get("content"))).strip()
        waiting = [each for each in self._held if not each.has_left]
        if operation == "enqueue":
            uuid = f"{self._reader.path.stem}@{string_at(record, 'timestamp')[:40]}:{digest(text)}"
            self._held.append(Queued(uuid, text, parse_time(record.get("timestamp"))))
        elif operation == "popAll":  # the user took them back into the input box
            self._drop(waiting)
        elif operation == "remove":  # into the running turn; `dequeue` starts a new one, which has a record
            for each in [each for each in waiting if text in ("", each.text)][:1]:
                each.has_left = True

    def recorded(self, content: object) -> None:
        """A prompt has a record of its own, which may join several messages."""
        if self._held:
            prompt = "\n".join(texts_in(content)).strip()
            self._drop([each for each in self._held if f"\n{each.text}\n" in f"\n{prompt}\n"])

    def release(self, *, all: bool) -> list[Queued]:
        """Those that went to Claude with no record, or with `all` the waiting ones too."""
        released = [each for each in self._held if all or each.has_left]
        self._held = [each for each in self._held if each not in released]
        return [each for each in released if not _COMMAND.match(each.text)]

    def _drop(self, dropped: list[Queued]) -> None:
        self._held = [each for each in self._held if each not in dropped]
        self._reader.abandoned.update(each.uuid for each in dropped)  # a read that ended meanwhile has stored it

"""Change sets: all the writes of one action are one entry in the history, and one undo."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from django.dispatch import Signal

# Sent once, with `changes`, after an action that wrote anything.
finished = Signal()


@dataclass
class ChangeSet:
    id: str
    label: str = ""  # what the history calls it, such as "the mining of session 1a2b3c4d"
    wrote: bool = False
    read_vault: bool = False  # it took in files that were changed outside memem
    retracted: bool = False  # memem retired, removed or rewrote a note, so a page that shows it is now wrong


_open: ContextVar[ChangeSet | None] = ContextVar("change_set", default=None)


@contextmanager
def action(label: str = "", *, name: str = "") -> Iterator[ChangeSet]:
    """Make all the writes inside one change set. It holds no lock, and inside another action it joins that one.

    Actions of the same `name` are one set, in whatever task or process they run.
    """
    if outer := _open.get():
        yield outer
        return
    changes = ChangeSet(_id_for(name), label)
    token = _open.set(changes)
    try:
        yield changes
    finally:
        _open.reset(token)
        if changes.wrote:
            finished.send(ChangeSet, changes=changes)


def current() -> ChangeSet:
    """The open action's set. A write outside any action is a set of its own."""
    return _open.get() or ChangeSet(_id_for(""))


def _id_for(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32] if name else uuid.uuid4().hex

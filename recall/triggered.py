"""The notes, of any project, whose `commands`, `errors` or `paths` fit a tool call. Finding none costs one query."""

import re
import sys
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Q

from memories.models import Memory, Revision
from memories.note import Status
from memories.search import triggers
from memories.system import path_entries, shell

_WORD = re.compile(r"[A-Za-z0-9]+")
_BETWEEN_WORDS = bytes(byte if bytes([byte]).isalnum() else ord(" ") for byte in range(256))
_EVERY_OUTPUT = b""


class Entry(NamedTuple):
    """As much of a note as choosing among thousands needs."""

    key: int
    id: str
    project: str
    importance: int
    updated: date
    guard: bool
    commands: tuple[str, ...]
    errors: tuple[str, ...]
    paths: tuple[str, ...]


class Hit(NamedTuple):
    note: Entry
    trigger: str


def by_command(line: str) -> list[Hit]:
    index, commands = _current(), shell.commands_in(line)
    starts = {_start(words[0], word) for words in commands for word in ("", *words[1:])}
    notes = index.notes(index.by_start, starts)
    hits = (Hit(note, trigger) for note in notes for trigger in note.commands)
    return _best_first(hit for hit in hits if triggers.begins_any(commands, _split(hit.trigger)))


def by_error(output: str) -> list[Hit]:
    index = _current()
    if not (index.by_word and output):
        return []
    text = triggers.plain(output)
    words = {_EVERY_OUTPUT, *text.encode(errors="replace").translate(_BETWEEN_WORDS).split()}
    notes = index.notes(index.by_word, words)
    return _best_first(Hit(note, fragment) for note in notes for fragment in note.errors if fragment in text)


def by_file(spellings: Collection[Path]) -> list[Hit]:
    """A file is spelled both in full and from its checkout. An entry of `paths` is a file, a folder or a glob."""
    index = _current()
    names = {path.as_posix() for path in spellings}
    starts = {start.as_posix() for path in spellings for start in (path, *path.parents)}
    notes = index.notes(index.by_folder, starts)
    wanted = {path for note in notes for path in note.paths}
    fitting = {path for path in wanted if path in starts or any(path_entries.fits_glob(name, path) for name in names)}
    return _best_first(Hit(note, path) for note in notes for path in note.paths if path in fitting)


def prepare() -> None:
    """Read the triggers ahead of need. In a large vault that takes longer than a tool's hook waits."""
    _current()


def memories_of(hits: Iterable[Hit]) -> list[Memory]:
    """In order, and without those that have been deleted since."""
    keys = list(dict.fromkeys(hit.note.key for hit in hits))
    rows = Memory.objects.active().in_bulk(keys)
    return [rows[key] for key in keys if key in rows]


class _Index:
    """The tables only narrow a search, so a key that no longer belongs in one can stay there."""

    def __init__(self) -> None:
        self.revision = -1
        self.lock = threading.Lock()
        self.entries: dict[int, Entry] = {}
        self.by_start: dict[str, list[int]] = defaultdict(list)
        self.by_word: dict[bytes, list[int]] = defaultdict(list)
        self.by_folder: dict[str, list[int]] = defaultdict(list)  # or by the file itself

    def catch_up(self) -> None:
        with self.lock:
            revision = Revision.current()
            if revision == self.revision:
                return
            changed = Memory.objects.filter(revision__gt=self.revision)
            if not self.entries:
                changed = changed.filter(Q(has_paths=True) | ~Q(commands=[]) | ~Q(errors=[]))
            for row in changed.values("status", *Entry._fields).iterator():
                self.entries.pop(row["key"], None)
                if row.pop("status") == Status.ACTIVE and (row["commands"] or row["errors"] or row["paths"]):
                    self._add(_entry(row))
            self.revision = revision

    def notes(self, table: dict[Any, list[int]], names: Iterable[Any]) -> list[Entry]:
        with self.lock:
            keys = {key for name in table.keys() & names for key in table[name]}
            return [note for key in keys if (note := self.entries.get(key))]

    def _add(self, note: Entry) -> None:
        self.entries[note.key] = note
        for trigger in note.commands:
            for words in _split(trigger)[:1]:
                self.by_start[_start(*words[:2])].append(note.key)
        for fragment in note.errors:
            self.by_word[_whole_word(fragment)].append(note.key)
        for path in note.paths:
            self.by_folder[_fixed_part(path)].append(note.key)


def _current() -> _Index:
    index = _index(settings.MEMEM.dir)
    index.catch_up()
    return index


@lru_cache(maxsize=1)
def _index(state_dir: Path) -> _Index:
    return _Index()


def _entry(row: dict[str, Any]) -> Entry:
    paths = (each for entry in row["paths"] for each in path_entries.alternatives(entry))
    row["paths"] = tuple(path for path in paths if path not in ("", "."))
    row["errors"] = tuple(filter(None, map(triggers.plain, row["errors"])))
    row["commands"] = tuple(row["commands"])
    row["project"] = sys.intern(row["project"])
    return Entry(**row)


_split = lru_cache(maxsize=5000)(shell.split)


def _start(program: str, word: str = "") -> str:
    """A program, and the letters that one of its words begins with. A command that fits a trigger shares its start."""
    return f"{program} {''.join(takewhile(str.isalpha, word))}"


def _whole_word(fragment: str) -> bytes:
    """A word that any output with this fragment has. Those at its ends may be parts of longer ones."""
    inner = [word[0] for word in _WORD.finditer(fragment) if word.start() > 0 and word.end() < len(fragment)]
    return max(inner, key=len).encode() if inner else _EVERY_OUTPUT


def _fixed_part(path: str) -> str:
    """The folder in which a glob starts to vary."""
    return PurePosixPath(path.partition("*")[0] + "x").parent.as_posix() if "*" in path else path


def _best_first(hits: Iterator[Hit]) -> list[Hit]:
    def worth(hit: Hit) -> tuple[int, int, date, int]:
        return hit.note.importance, len(hit.trigger), hit.note.updated, hit.note.key

    return sorted(hits, key=worth, reverse=True)

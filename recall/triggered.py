"""Finds the notes, of any project, whose `commands`, `errors` or `paths` fit a tool call.

The triggers are kept in memory, so a call that fits none costs one query.
"""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from functools import lru_cache
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q

from memories.checks import steps, triggers
from memories.models import Memory, Revision
from memories.notes.note import Status
from memories.system import git, path_entries

_WORD_BREAK = re.compile(r"[^A-Za-z0-9]+")
_ONLY_WORDS = bytes(byte if bytes([byte]).isalnum() else ord(" ") for byte in range(256))


class NoteTriggers(NamedTuple):
    """A note's triggers, and as much else of it as choosing among thousands needs."""

    key: int
    id: str
    project: str
    importance: int
    updated: date
    guard: bool
    commands: list[str]
    errors: list[str]
    paths: list[str]


class Hit(NamedTuple):
    note: NoteTriggers
    trigger: str


def by_command(line: str) -> list[Hit]:
    commands = triggers.programs_of(line)
    terms = {_command_term(words[0], word) for words in commands for word in ("", *words[1:])}
    return _hits(terms, lambda text: triggers.begins_any(commands, triggers.parsed(text)))


def by_error(output: str) -> list[Hit]:
    text = triggers.plain(output)
    words = set(text.encode(errors="replace").translate(_ONLY_WORDS).decode().split())
    return _hits({"", *words}, lambda fragment: fragment in text)


def by_file(file: Path, root: Path) -> list[Hit]:
    """Return the hits for an absolute path, in a session whose checkout is `root`."""
    spellings = _spellings(file, root)
    terms = {f"{path.as_posix()}/" for spelling in spellings for path in (spelling, *spelling.parents)}
    return _hits(terms, lambda path: any(path_entries.matches(path, each.as_posix()) for each in spellings))


def prepare() -> None:
    """Read the triggers ahead of need. In a large vault that takes longer than a tool's hook waits."""
    _index(settings.MEMEM.dir).filed_under(set())


def last_revision() -> int:
    """Return the vault's revision as the latest match found it, with no query."""
    return _index(settings.MEMEM.dir).revision


def memories_of(hits: Iterable[Hit]) -> list[Memory]:
    """Return the hits' memories in order, without those that have been deleted since."""
    keys = list(dict.fromkeys(hit.note.key for hit in hits))
    rows = Memory.objects.active().in_bulk(keys)
    return [rows[key] for key in keys if key in rows]


def _spellings(file: Path, root: Path) -> set[Path]:
    """Return the ways in which `paths` may name a file: in full, and from the top of its checkout."""
    found = {file}
    if file.is_relative_to(root):
        found.add(file.relative_to(root))
    # It may be in another worktree of the same repository, or be reached through a symlink.
    folder = next((each for each in file.parents if os.path.isdir(each)), root)  # noqa: PTH112  is_dir can raise
    theirs = git.repository_at(folder)
    if theirs and theirs.root != root and (ours := git.repository_at(root)) and ours.common_dir == theirs.common_dir:
        found.add((folder.resolve() / file.relative_to(folder)).relative_to(theirs.root))
    return found


def _hits(terms: set[str], fits: Callable[[str], bool]) -> list[Hit]:
    """Return the triggers that are filed under these terms and fit, the best first."""
    hits = [hit for hit in _index(settings.MEMEM.dir).filed_under(terms) if fits(hit.trigger)]
    hits.sort(key=lambda hit: (hit.note.importance, len(hit.trigger), hit.note.updated, hit.note.key), reverse=True)
    return hits


class _TriggerIndex:
    """Files each trigger under a term that any call that fits it must have. The three kinds share no term."""

    def __init__(self) -> None:
        self.revision = -1
        self._lock = threading.Lock()
        self._notes: dict[int, NoteTriggers] = {}  # as they are now, so that an edited note's old hits are passed over
        self._hits: dict[str, list[Hit]] = defaultdict(list)

    def filed_under(self, terms: set[str]) -> list[Hit]:
        with self._lock:
            if (revision := Revision.current()) != self.revision:
                self._catch_up()
                self.revision = revision
            filed = [hit for term in self._hits.keys() & terms for hit in self._hits[term]]
            return [hit for hit in filed if self._notes[hit.note.key] is hit.note]

    def _catch_up(self) -> None:
        changed = Memory.objects.filter(revision__gt=self.revision)
        if not self._notes:
            changed = changed.filter(Q(has_paths=True) | ~Q(commands=[]) | ~Q(errors=[]))
        for status, *fields in changed.values_list("status", *NoteTriggers._fields).iterator():
            note = NoteTriggers(*fields)
            note = note._replace(paths=list(chain.from_iterable(map(path_entries.alternatives, note.paths))))
            self._notes[note.key] = note
            if status == Status.ACTIVE:
                self._file(note)

    def _file(self, note: NoteTriggers) -> None:
        for text in note.commands:
            for words in triggers.parsed(text)[:1]:
                self._hits[_command_term(*words[:2])].append(Hit(note, text))
        for fragment in filter(None, map(triggers.plain, note.errors)):
            # The words at its ends may be parts of others.
            self._hits[max(_WORD_BREAK.split(fragment)[1:-1], key=len, default="")].append(Hit(note, fragment))
        for path in set(note.paths) - {"", "."}:
            self._hits[f"{path_entries.fixed_part(path)}/"].append(Hit(note, path))


@lru_cache(maxsize=1)
def _index(state_dir: Path) -> _TriggerIndex:
    return _TriggerIndex()


def _command_term(program: str, word: str = "") -> str:
    """Return a program with the letters that one of its words begins with, as `npm test` for `npm test:unit`."""
    return f"{steps.unversioned(program)} {''.join(takewhile(str.isalpha, word))}"

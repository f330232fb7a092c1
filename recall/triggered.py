"""Finds the notes, of any project, whose `commands`, `errors` or `paths` fit a tool call.

The triggers are kept in memory, so a call that fits none costs one query.
"""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q

from memories.checks import steps, triggers
from memories.models import Memory, Revision
from memories.notes.note import Status
from memories.system import git, path_entries, shell

_WORD = re.compile(r"[A-Za-z0-9]+")
_ONLY_WORDS = bytes(byte if bytes([byte]).isalnum() else ord(" ") for byte in range(256))


class NoteTriggers(NamedTuple):
    """A note's triggers, and as much else of it as choosing among thousands needs."""

    key: int
    id: str
    project: str
    importance: int
    updated: date
    guard: bool
    commands: dict[str, list[shell.Words]]  # each as it is written, and parsed
    errors: list[str]
    paths: list[str]


class Hit(NamedTuple):
    note: NoteTriggers
    trigger: str


def by_command(line: str) -> list[Hit]:
    commands = triggers.programs_of(line)
    terms = {_command_term(words[0], word) for words in commands for word in ("", *words[1:])}
    hits = []
    for note in _current_index().notes_under(terms):
        hits += [Hit(note, text) for text, wanted in note.commands.items() if triggers.begins_any(commands, wanted)]
    return _best_first(hits)


def by_error(output: str) -> list[Hit]:
    text = triggers.plain(output)
    words = text.encode(errors="replace").translate(_ONLY_WORDS).decode().split()
    hits = []
    for note in _current_index().notes_under({"", *words}):
        hits += [Hit(note, fragment) for fragment in note.errors if fragment in text]
    return _best_first(hits)


def by_file(file: Path, root: Path) -> list[Hit]:
    """Return the hits for an absolute path, in a session whose checkout is `root`."""
    index = _current_index()
    hits = []
    for spelling in _spellings(file, root):
        name = spelling.as_posix()
        terms = {_path_term(path.as_posix()) for path in (spelling, *spelling.parents)}
        for note in index.notes_under(terms):
            hits += [Hit(note, path) for path in note.paths if path_entries.matches(path, name)]
    return _best_first(hits)


def prepare() -> None:
    """Read the triggers ahead of need. In a large vault that takes longer than a tool's hook waits."""
    _current_index()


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


def _best_first(hits: list[Hit]) -> list[Hit]:
    def worth(hit: Hit) -> tuple[int, int, date, int]:
        return hit.note.importance, len(hit.trigger), hit.note.updated, hit.note.key

    return sorted(hits, key=worth, reverse=True)


class _TriggerIndex:
    """Files each note under terms, one of which any call that fits it must have.

    The terms only narrow a search, so a note can stay under one that no longer fits it.
    """

    def __init__(self) -> None:
        self.revision = -1
        self._lock = threading.Lock()
        self._notes: dict[int, NoteTriggers] = {}
        self._keys_by_term: dict[str, list[int]] = defaultdict(list)

    def catch_up(self) -> None:
        with self._lock:
            revision = Revision.current()
            if revision == self.revision:
                return
            changed = Memory.objects.filter(revision__gt=self.revision)
            if not self._notes:
                changed = changed.filter(Q(has_paths=True) | ~Q(commands=[]) | ~Q(errors=[]))
            for status, *fields in changed.values_list("status", *NoteTriggers._fields).iterator():
                note = _parsed(NoteTriggers(*fields))
                self._notes.pop(note.key, None)
                if status == Status.ACTIVE:
                    for term in _terms_of(note):
                        self._notes[note.key] = note
                        self._keys_by_term[term].append(note.key)
            self.revision = revision

    def notes_under(self, terms: Collection[str]) -> list[NoteTriggers]:
        with self._lock:
            keys = {key for term in self._keys_by_term.keys() & terms for key in self._keys_by_term[term]}
            return [self._notes[key] for key in keys if key in self._notes]


def _current_index() -> _TriggerIndex:
    index = _index(settings.MEMEM.dir)
    index.catch_up()
    return index


@lru_cache(maxsize=1)
def _index(state_dir: Path) -> _TriggerIndex:
    return _TriggerIndex()


def _parsed(stored: NoteTriggers) -> NoteTriggers:
    """Return the note with its triggers in the form in which they are matched."""
    paths = [path for entry in stored.paths for path in path_entries.alternatives(entry)]
    return stored._replace(
        commands={text: triggers.parsed(text) for text in stored.commands},
        errors=list(filter(None, map(triggers.plain, stored.errors))),
        paths=[path for path in paths if path not in ("", ".")],
    )


def _terms_of(note: NoteTriggers) -> Iterator[str]:
    for commands in filter(None, note.commands.values()):
        yield _command_term(*commands[0][:2])
    for fragment in note.errors:
        yield _error_term(fragment)
    for path in note.paths:
        yield _path_term(path_entries.fixed_part(path))


def _command_term(program: str, word: str = "") -> str:
    """Return a program with the letters that one of its words begins with, as `npm test` for `npm test:unit`."""
    return f"{steps.unversioned(program)} {''.join(takewhile(str.isalpha, word))}"


def _error_term(fragment: str) -> str:
    """Return a word that any output with this fragment has, or "". The words at its ends may be parts of others."""
    inner = [word[0] for word in _WORD.finditer(fragment) if word.start() > 0 and word.end() < len(fragment)]
    return max(inner, key=len, default="")


def _path_term(path: str) -> str:
    return f"{path}/"

"""The excluded folders. Once a setting, a session or a command has stated one, it holds until it is lifted.

Each statement is a file in the state folder, named after its text, so that a hook can leave one with no server.
"""

import fnmatch
import glob
import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from django.conf import settings

from memories.errors import MememError
from memories.notes.note import folded
from memories.system import folder_lists, state
from memories.system.files import write_atomically

FOLDER = "exclude"


@dataclass(frozen=True)
class ExcludedFolders:
    entries: list[str]  # as they were written
    mistakes: dict[str, str]  # why, by each entry that cannot be understood; nothing is read or sent meanwhile

    def patterns(self) -> set[str]:
        """Worked out anew each time, as an entry may lead through a symlink that has changed."""
        return {pattern for entry in self.entries for pattern in folder_lists.patterns(entry)}


def current() -> ExcludedFolders:
    return _parsed(_statements(), tuple(settings.MEMEM.exclude))


def is_covered(folder: Path) -> bool:
    """Return whether this folder or one above it is excluded, by path or name, in any case and form."""
    if not (patterns := current().patterns()):
        return False
    paths = {folder, Path(os.path.realpath(folder))} if folder.is_absolute() else {folder}
    names = {folded(name) for path in paths for each in (path, *path.parents) for name in (str(each), each.name)}
    return any(fnmatch.filter(names, folded(pattern)) for pattern in patterns)


def covers_folder_named(name: str) -> bool:
    """For a project with no known checkout: whether a folder called so is excluded, or one that holds it."""
    for pattern in current().patterns():
        last = Path(pattern).name
        if last.strip("*") and fnmatch.fnmatchcase(folded(name), folded(last)):
            return True
        if pattern.startswith("/"):
            folders = glob.glob(pattern) + glob.glob(f"{pattern}/*")  # noqa: PTH207  Path.glob takes no absolute glob
            if any(folded(Path(each).name) == folded(name) for each in folders):
                return True
    return False


def keep(entries: Iterable[str]) -> None:
    """Exclude these folders from now on."""
    for entry in entries:
        text = f'["{entry}"]'.encode(errors="replace")  # an array's quoted item is never split again
        file = state.path(FOLDER) / hashlib.sha256(text).hexdigest()[:32]
        if not file.exists():
            file.parent.mkdir(mode=0o700, exist_ok=True)
            write_atomically(file, text)


def keep_those_in_settings() -> None:
    """Have this process's exclusions outlast it. A mistake is not kept, so that correcting the setting is enough."""
    keep(entry for entry in settings.MEMEM.exclude if not folder_lists.mistake_in(entry))


def lift(entries: Iterable[str]) -> None:
    """End the exclusion of these folders, however their entries were spelled."""
    lifted = set(map(folder_lists.plain, entries))
    if stated := lifted.intersection(map(folder_lists.plain, settings.MEMEM.exclude)):
        raise MememError(f"MEMEM_EXCLUDE or config.toml still excludes {min(stated)}. Take it out there first.")
    now = current()
    if lifted.isdisjoint(map(folder_lists.plain, [*now.entries, *now.mistakes])):
        raise MememError(f"{min(lifted)} is not among the excluded folders; `memem exclude` lists them.")
    for file in map(Path, _statements()):
        listed = _entries_in(file)
        others = [entry for entry in listed if folder_lists.plain(entry) not in lifted]
        if others != listed:
            keep(others)
            file.unlink(missing_ok=True)


def _statements() -> tuple[str, ...]:
    folder = f"{settings.MEMEM.dir}/{FOLDER}"  # every hook asks, and text is faster than a Path
    try:
        return tuple(f"{folder}/{name}" for name in sorted(os.listdir(folder)) if not name.startswith("."))  # noqa: PTH208
    except FileNotFoundError:
        return ()


def _entries_in(file: Path) -> list[str]:
    try:
        return folder_lists.entries(file.read_text("utf-8", "replace").replace("\0", "\ufffd") or "\ufffd")
    except FileNotFoundError:  # it was lifted just now
        return []


@lru_cache(maxsize=1)  # every hook asks
def _parsed(statements: tuple[str, ...], in_settings: tuple[str, ...]) -> ExcludedFolders:
    stated = sorted({*in_settings, *(entry for file in statements for entry in _entries_in(Path(file)))})
    mistakes = {entry: why for entry in stated if (why := folder_lists.mistake_in(entry))}
    entries = list({folder_lists.plain(entry): entry for entry in stated if entry not in mistakes}.values())
    return ExcludedFolders(entries, mistakes)

"""The vault's folders and files. Paths of notes are relative to its memem/ folder."""

import glob
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from django.conf import settings
from django.utils import timezone
from pydantic import BaseModel

from memories.errors import UnreadableNoteError, VaultUnavailableError
from memories.notes import reading
from memories.notes.note import Note
from memories.system import state
from memories.system.files import encodable, stamp_at, stamp_of
from memories.system.state import NOTES as NOTES
from memories.system.state import StateFile

root = state.vault_root
is_available = state.is_vault_available

_UNREADABLE = "unreadable"  # in place of a stamp
_OFFLOADED = "offloaded"
_PLACEHOLDER = re.compile(r"\.(.+\.md)\.icloud", re.IGNORECASE)  # what iCloud leaves of a file
_IGNORED = re.compile(r"[.~]|#.*#$|_?templates?$|模板$", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """One file as it was just read. It has a note, a problem, both, or (when it is empty) neither."""

    path: str
    stamp: str = ""
    data: bytes = b""
    note: Note | None = None
    has_id: bool = False
    problem: str = ""
    dated: bool = True

    @property
    def offloaded(self) -> bool:
        """The note exists, but only in the cloud."""
        return self.stamp == _OFFLOADED

    @property
    def file_hash(self) -> str:
        return hash_of(self.data)


def hash_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def file(path: str) -> Path:
    return root() / path


def require() -> None:
    """Raise if the vault is missing."""
    if not is_available():
        raise VaultUnavailableError(f"The vault is unavailable: {file(NOTES)} is missing")


class VaultInUse(BaseModel):
    path: str = ""
    mirrored: str = ""  # the vault that the rows were read from
    from_environment: bool = False  # so that a terminal without the variable finds the same vault


_IN_USE = StateFile("vault.json", VaultInUse)


def create(*, again: bool = False) -> None:
    """Make the folders on first use. A vault that was here before may be unmounted, so it is left missing."""
    path = str(settings.MEMEM.obsidian_vault)
    was = _IN_USE.read_or(VaultInUse())
    now = was.model_copy()
    if was.path != path:
        now = VaultInUse(path=path, mirrored=was.mirrored or was.path or path)
    if os.environ.get("MEMEM_OBSIDIAN_VAULT"):
        now.from_environment = True
    if again or was.path != path:
        with writing():
            file(NOTES).mkdir(parents=True, exist_ok=True)
    if now != was:
        _IN_USE.write(now)


def is_mirrored() -> bool:
    """Return whether the rows are this vault's, which they are not from a change of vault until the next sync."""
    return _IN_USE.read_or(VaultInUse()).mirrored in ("", str(settings.MEMEM.obsidian_vault))


def mark_mirrored() -> None:
    if not is_mirrored():
        with _IN_USE.editing() as record:
            record.mirrored = str(settings.MEMEM.obsidian_vault)


@contextmanager
def writing() -> Iterator[None]:
    """Report an OSError inside as a vault that cannot be written."""
    try:
        yield
    except OSError as error:
        raise VaultUnavailableError(f"The vault ({root()}) cannot be written: {error.strerror}") from None


def is_ignored(name: str) -> bool:
    """Return whether this names a hidden or temporary file, Obsidian's trash, or templates."""
    return bool(_IGNORED.match(name))


def real_name(name: str) -> str:
    """Return the name of the note that an iCloud placeholder stands for. Any other name is its own."""
    placeholder = _PLACEHOLDER.fullmatch(name)
    return placeholder[1] if placeholder else name


def is_note_path(path: str) -> bool:
    folder, *names = path.split("/")
    return folder == NOTES and path.lower().endswith(".md") and not any(map(is_ignored, names))


def scan() -> dict[str, str]:
    """Return the stamp of every note, without opening one."""
    require()
    try:
        return dict(_stamps_in(file(NOTES), NOTES, set()))
    except OSError as error:
        raise VaultUnavailableError(f"{error.filename} cannot be read: {error.strerror}") from None


def _stamps_in(folder: Path, prefix: str, visited: set[Path]) -> Iterator[tuple[str, str]]:
    if (real := folder.resolve()) in visited:  # symlinks can form a loop
        return
    visited.add(real)
    for item in list(os.scandir(folder)):
        name = real_name(item.name)
        path = encodable(f"{prefix}/{name}")
        try:
            if is_ignored(name) or not (item.is_dir() or name.lower().endswith(".md")):
                continue
            if name != item.name:
                yield path, stamp_at(file(path)) or _OFFLOADED
            elif encodable(name) != name:
                yield path, _UNREADABLE
            elif item.is_dir():
                yield from _stamps_in(Path(item.path), path, visited)
            elif item.is_file():
                yield path, stamp_of(os.stat(item))  # noqa: PTH116  `item.stat()` would keep each result
        except FileNotFoundError:
            continue  # removed while we were looking
        except OSError:
            yield path, _UNREADABLE


def stamp(path: str) -> str:
    return stamp_at(file(path))


def read(path: str) -> Entry | None:
    """Read the file at this path. Returns None if there is none."""
    found = file(path)
    try:
        if found.is_file():
            with found.open("rb") as opened:
                stat = os.fstat(opened.fileno())
                return entry_of(path, opened.read(reading.MAX_NOTE_BYTES + 1), stat)
        os.scandir(found).close()  # which names the cause, for a broken link or a folder that cannot be read
    except (FileNotFoundError, NotADirectoryError):
        if os.path.lexists(found.with_name(f".{found.name}.icloud")):
            return Entry(
                path, _OFFLOADED, problem="iCloud has taken it off this disk; choose Keep Downloaded in Finder"
            )
        # In a name that is not UTF-8, `scan` put a ? for each bad byte.
        if "?" in found.name and found.name in (encodable(each.name) for each in found.parent.glob("*")):
            return Entry(path, _UNREADABLE, problem="its name is not UTF-8; rename it")
    except OSError as error:
        return Entry(path, _UNREADABLE, problem=f"it cannot be read: {error.strerror}")
    return None


def entry_of(path: str, data: bytes, stat: os.stat_result) -> Entry:
    modified = timezone.localdate(datetime.fromtimestamp(stat.st_mtime, UTC))
    try:
        parsed = reading.parse(data, path=path, modified=modified)
    except UnreadableNoteError as error:
        return Entry(path, stamp_of(stat), data, problem=str(error))
    note = parsed.note if parsed.note.content else None
    return Entry(path, stamp_of(stat), data, note, parsed.has_id, "; ".join(parsed.warnings), parsed.dated)


def move_to_trash(path: str) -> None:
    """Move a file to Obsidian's own trash, from which the user can take it back."""
    source = file(path)
    with writing():
        _trash().mkdir(exist_ok=True)
        target, number = _trash() / source.name, 1
        while target.exists():
            number += 1
            target = _trash() / f"{source.stem} {number}.md"
        shutil.move(source, target)


def restore_from_trash(path: str, file_hash: str) -> bool:
    """Move the file with this content back from the trash. Returns whether it was still there."""
    target = file(path)
    with writing():
        for candidate in _trash().rglob(f"{glob.escape(target.stem)}*"):
            if candidate.is_file() and hash_of(candidate.read_bytes()) == file_hash:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(candidate, target)
                return True
    return False


def trashed_files() -> list[Path]:
    return list(filter(Path.is_file, _trash().rglob("*.md")))


def _trash() -> Path:
    return Path(settings.MEMEM.obsidian_vault, ".trash")

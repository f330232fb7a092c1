"""Where memem keeps things: its part of the vault, and the state folder with its typed files and locks."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

from django.conf import settings
from filelock import FileLock
from pydantic import BaseModel, ValidationError

from memories.errors import DamagedStateError
from memories.system.files import write_atomically

Content = TypeVar("Content", bound=BaseModel)

NOTES = "memories"  # their folder in the vault


def vault_root() -> Path:
    vault: Path = settings.MEMEM.obsidian_vault
    ours, former = vault / "memem", vault / "cortex"  # the original memem's first name
    return former if not os.path.exists(ours) and os.path.isdir(former / NOTES) else ours  # noqa: PTH110, PTH112


def is_vault_available() -> bool:
    return os.path.isdir(vault_root() / NOTES)  # noqa: PTH112  Path.is_dir raises when a parent is unreadable


def path(name: str) -> Path:
    return settings.MEMEM.dir / name


def lock(name: str) -> FileLock:
    """A lock across threads and processes. It is re-entrant, and the system frees it on kill -9."""
    return _lock_at(path(f"{name}.lock"))


@cache
def _lock_at(file: Path) -> FileLock:
    return FileLock(file, mode=0o600, poll_interval=0.01)


def is_held(name: str) -> bool:
    """Whether any process, this one included, holds a lock."""
    try:
        with path(f"{name}.lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def first_error(error: ValidationError) -> str:
    """Say in one line what is wrong, and where."""
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"]), first["msg"]])


@dataclass(frozen=True)
class StateFile(Generic[Content]):
    """A typed JSON file for what must outlive the database: the user's consent, and money spent."""

    name: str
    model: type[Content]
    must_stay: bool = False  # once it has been here, its absence is damage: its defaults would withdraw a user's "no"

    def read(self) -> Content:
        """Return the file's content, or the defaults if there is no file. Damage raises DamagedStateError."""
        file, mark = path(self.name), self._mark()
        was_seen = self.must_stay and mark.exists()
        try:
            content = self.model.model_validate_json(file.read_bytes(), strict=True)
            if self.must_stay and not was_seen:
                mark.touch(mode=0o600)
            return content
        except FileNotFoundError:
            if was_seen:
                raise DamagedStateError(file, "it was deleted") from None
            return self.model()
        except OSError as error:
            raise DamagedStateError(file, str(error.strerror)) from None
        except ValidationError as error:
            raise DamagedStateError(file, first_error(error)) from None

    def _mark(self) -> Path:
        """Return the empty file which shows that this one has been here."""
        return path(f".{self.name}.seen")

    def read_or(self, safe: Content) -> Content:
        """Return the file's content, or `safe` if it is damaged. For code that must answer, such as a hook's."""
        try:
            return self.read()
        except DamagedStateError:
            return safe

    def damage(self) -> str:
        """Return why the file cannot be read, or an empty string."""
        try:
            self.read()
        except DamagedStateError as error:
            return error.cause
        return ""

    def write(self, content: Content) -> None:
        """Replace the file, whatever it held."""
        with lock(self.name):
            write_atomically(path(self.name), content.model_dump_json(indent=1).encode())
            if self.must_stay:
                self._mark().touch(mode=0o600)

    @contextmanager
    def editing(self) -> Iterator[Content]:
        """Yield the content under the file's lock, and write it back if it was changed."""
        with lock(self.name):
            before = self.read()
            content = before.model_copy(deep=True)
            yield content
            if content != before:
                self.write(content)

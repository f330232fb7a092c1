"""The state folder, and the locks that processes share through it."""

import fcntl
from functools import cache
from pathlib import Path

from django.conf import settings
from filelock import FileLock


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

"""Reading and writing files so that no encoding surprises us and no crash tears them."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

TEMPORARY_PREFIX = ".memem-tmp-"
PRIVATE = 0o600
BY_UMASK = 0o666  # for the vault and repositories, which a sync client may read as another user


def encoding_of(data: bytes) -> str:
    """Return which of Unicode's encodings these bytes are in. The codec drops a byte-order mark when decoding."""
    return json.detect_encoding(data)


def decode(data: bytes) -> str:
    """Text with plain line ends. Raises ValueError rather than guess at a legacy code page."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not UTF-8 or UTF-16 text (byte {error.start}); save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON can carry but no file or database can."""
    return text.encode("utf-8", "replace").decode("utf-8")


def write_atomically(path: Path, data: bytes, *, check: Callable[[], None] | None = None, mode: int = PRIVATE) -> None:
    """Replace a file in one step. `check` runs at the last moment and may raise to call it off.

    `mode` is for a new file; one that exists keeps its own.
    """
    path = path.resolve()  # a symlink stays a symlink
    temporary = path.with_name(TEMPORARY_PREFIX + os.urandom(8).hex())
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE if path.exists() else mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        if check:
            check()
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def read_json(path: Path) -> dict[str, Any]:
    """Return a JSON file's object, or an empty one if it is missing or damaged.

    It is for the agents' own files, and for those read before Django starts. All other state is a StateFile or a row.
    """
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def append_line(path: Path, text: str, *, rotate_at: int | None = None) -> None:
    """Add one line. Past `rotate_at` bytes the file becomes NAME.1, replacing the one before it."""
    if rotate_at and path.exists() and path.stat().st_size >= rotate_at:
        path.replace(path.with_name(f"{path.name}.1"))
    with os.fdopen(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, PRIVATE), "ab") as file:
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            text = f"\n{text}"  # a crash cut the last line short
        file.write(f"{text}\n".encode(errors="replace"))


def stamp_of(stat: os.stat_result) -> str:
    """Changes whenever the file does, so that unchanged files need not be opened."""
    return f"{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_size}"


def stamp_at(path: Path | str) -> str:
    """The stamp of a file or folder; empty if there is none."""
    try:
        return stamp_of(os.stat(path))  # noqa: PTH116  hooks ask often, and a Path costs more than the call
    except OSError:
        return ""

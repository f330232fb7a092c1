"""What Django's settings need to learn from this machine."""

import secrets
from pathlib import Path
from zoneinfo import ZoneInfoNotFoundError

import tzlocal
from filelock import FileLock

from memories.errors import MememError
from memories.system.files import write_atomically


def secret_key(state_dir: Path) -> str:
    """This installation's key, made on first use along with the private state folder."""
    file = state_dir / "secret_key"
    try:
        if not (file.exists() and file.stat().st_size):
            state_dir.mkdir(parents=True, exist_ok=True)
            state_dir.chmod(0o700)
            with FileLock(state_dir / "setup.lock", mode=0o600):
                if not (file.exists() and file.stat().st_size):
                    write_atomically(file, secrets.token_urlsafe(48).encode())
        return file.read_text("latin-1")
    except OSError as error:
        raise MememError(f"MEMEM_DIR ({state_dir}) cannot be used: {error.strerror}") from None


def local_time_zone() -> str:
    """The machine's zone, so that dates and the daily cap follow the user's day."""
    try:
        return tzlocal.get_localzone_name() or "UTC"
    except ZoneInfoNotFoundError:  # the system's files name different zones
        return "UTC"

"""Creating and migrating the database, and replacing one that is lost or damaged."""

import shutil
import sqlite3
import time
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import django
import django_q
from django.apps import apps
from django.core.management import call_command
from django.db import DatabaseError, connection

from hooks import __version__, launch
from hooks.connection import find_server
from memories.errors import MememError, VaultUnavailableError
from memories.importers import original
from memories.search import rebuilding
from memories.storage import rescan, vault
from memories.system import backup, state
from memories.system.files import read_json, write_json
from mining import control
from mining.conversations import dialogue_index, discovery

RECORD = "database.json"  # its presence tells a lost database from a first use
_MARK = ".database-damaged"
_REPORT_SECONDS = 3 * backup.DAY
_SIDE_FILES = ("", "-wal", "-shm")


def file() -> Path:
    return Path(connection.settings_dict["NAME"])


def run_with(command: Callable[[], None]) -> None:
    """Run a command on a ready database. If that turns out to be damaged, replace it and run again."""
    try:
        try:
            prepare()
            command()
        except (DatabaseError, sqlite3.DatabaseError):
            if not repair():
                raise
            command()
    except (DatabaseError, sqlite3.DatabaseError) as error:
        raise MememError(f"The database ({file()}) failed: {error}. Try `memem doctor --fix`.") from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MememError(f"{error.filename or 'A file'} cannot be used: {error.strerror or error}") from None


def prepare() -> None:
    if not is_current():
        with state.lock("database"):
            version = None if state.path(_MARK).exists() else _stored_version()
            if version is None or (version == 0 and read_json(state.path(RECORD))):
                _replace("was damaged" if file().exists() else "was missing")
            elif version != _schema_version():
                _migrate()
    control.installed_at()
    with suppress(VaultUnavailableError):  # `status` and `doctor` must still run, to say so
        vault.create()


def repair() -> bool:
    """Check every page, and replace the database if one is bad. Returns whether it did."""
    with state.lock("database"):
        if is_current() and backup.is_sound(file()):
            return False
        _replace("was damaged")
        return True


def is_current() -> bool:
    return _stored_version() == _schema_version() and not state.path(_MARK).exists()


def is_damaged() -> bool:
    """A quick look, which a running server takes whenever the file changes."""
    return not _stored_version()


def mark_damaged() -> None:
    """For a process that cannot replace the database under its own threads. The next start will."""
    state.path(_MARK).touch(mode=0o600)


def was_replaced() -> bool:
    return "replaced_at" in read_json(state.path(RECORD))


def problems() -> list[dict[str, str]]:
    record = read_json(state.path(RECORD))
    recent = time.time() - record.get("replaced_at", 0) < _REPORT_SECONDS
    return [{"path": str(file()), "message": record["message"]}] if recent else []


def _schema_version() -> int:
    """Changes with any migration. Comparing it takes far less time than asking `migrate`."""
    ours = [Path(apps.get_app_config(name).path, "migrations") for name in ("memories", "mining", "recall")]
    names = sorted(f"{folder.parent.name}/{each.name}" for folder in ours for each in folder.glob("0*.py"))
    return zlib.crc32(repr([names, django.VERSION[:2], django_q.VERSION, rebuilding.VERSION]).encode()) >> 1 or 1


def _stored_version() -> int | None:
    """0 for no database or an empty one, and None for one that cannot be read."""
    if not file().exists():
        return 0
    try:
        with closing(sqlite3.connect(file(), timeout=30)) as opened:
            opened.execute("SELECT count(*) FROM sqlite_master")
            return int(opened.execute("PRAGMA user_version").fetchone()[0])
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return None
        raise


def _migrate() -> None:
    if not file().exists():
        file().touch(mode=0o600)
    if (server := find_server()) and server.is_older_than(__version__):
        launch.stop()  # it could not write to the new tables; the next hook starts this version
    call_command("migrate", verbosity=0, skip_checks=True)
    rebuilding.rebuild_index()
    dialogue_index.rebuild()
    with connection.cursor() as cursor:
        cursor.execute(f"PRAGMA user_version = {_schema_version()}")
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    write_json(state.path(RECORD), {"in_use": True} | read_json(state.path(RECORD)))


def _replace(cause: str) -> None:
    connection.close()
    aside = f"{file().name}.damaged"
    steps = [f"set aside as {aside}"] if file().exists() else []
    for suffix in _SIDE_FILES:
        with suppress(FileNotFoundError):
            Path(f"{file()}{suffix}").replace(file().with_name(aside + suffix))
    state.path(_MARK).unlink(missing_ok=True)
    if backup.file().exists() and backup.is_sound(backup.file()):
        partial = file().with_suffix(".partial")
        shutil.copy(backup.file(), partial)
        partial.replace(file())
        steps.append("restored from the daily backup")
    steps.append("rebuilt from the vault" if vault.is_available() else "left to be rebuilt when the vault is back")
    message = f"the database {cause}; it was {', '.join(steps)}"
    write_json(state.path(RECORD), {"replaced_at": time.time(), "message": message})
    _migrate()
    discovery.restore_positions()
    with suppress(VaultUnavailableError):
        rescan.sync()
        original.adopt_state()

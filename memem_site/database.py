"""Creating and migrating the database, and replacing one that is lost or damaged."""

import shutil
import sqlite3
import time
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import django
import django_q
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from pydantic import BaseModel

from hooks import __version__
from hooks.client import launch
from hooks.client.connection import find_server
from memem_site import recleaning
from memories.errors import DamagedStateError, MememError, Problem, VaultUnavailableError
from memories.exchange import original, syncing
from memories.models import Memory, NoteFile
from memories.notes.note import GENERAL
from memories.projects import excluded_folders
from memories.safety import redaction
from memories.search import indexing
from memories.system import backup, state
from memories.system.state import StateFile
from memories.vault import rescan, vault_files
from mining import control
from mining.sessions import discovery, messages, upgrades

RECORD = "database.json"  # its presence tells a lost database from a first use
_MARK = ".database-damaged"
_REPORT_SECONDS = 3 * backup.DAY
_SIDE_FILES = ("", "-wal", "-shm")
_OUR_APPS = ("memories", "mining", "recall")


class LastReplacement(BaseModel):
    replaced_at: float = 0  # 0 if the database was never replaced
    message: str = ""


_RECORD_FILE = StateFile(RECORD, LastReplacement)


def file() -> Path:
    return Path(connection.settings_dict["NAME"])


def run_with(command: Callable[[], None], *, name: str = "") -> None:
    """Run the command of this name on a ready database. If that turns out to be damaged, replace it and run again."""
    if name == "stop":  # it must work whatever else is wrong
        command()
        return
    if settings.CONFIG_ERROR and name not in ("status", "doctor"):
        raise MememError(settings.CONFIG_ERROR)
    try:
        try:
            excluded_folders.keep_those_in_settings()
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
    """Create, migrate or replace the database as needed, and on first use create the vault."""
    _refuse_if_newer(file())
    if not is_current():
        with state.lock("database"):
            version = None if state.path(_MARK).exists() else _stored_version()
            if version is None or (version == 0 and state.path(RECORD).exists()):
                _replace("was damaged" if file().exists() else "was missing")
            elif version != _schema_version():
                _migrate()
            connection.close()  # `qcluster` forks, and an SQLite connection must not cross that
    # `status` and `doctor` must still run, to say what is wrong.
    with suppress(DamagedStateError):
        control.installed_at()
    if not settings.CONFIG_ERROR:
        with suppress(VaultUnavailableError):
            vault_files.create()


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
    """Return whether the database is lost, damaged or taken over by a newer memem. It is a quick look."""
    return not _stored_version() or bool(_unknown_migrations(file()))


def mark_damaged() -> None:
    """Have the next start replace the database, which a process cannot do under its own threads."""
    state.path(_MARK).touch(mode=0o600)


def was_replaced() -> bool:
    return bool(_RECORD_FILE.read_or(LastReplacement()).replaced_at)


def problems() -> list[Problem]:
    last = _RECORD_FILE.read_or(LastReplacement())
    return [Problem(str(file()), last.message)] if time.time() - last.replaced_at < _REPORT_SECONDS else []


def _refuse_if_newer(database: Path) -> None:
    if unknown := _unknown_migrations(database):
        raise MememError(
            f"This memem ({__version__}) is older than its database, so it changed nothing. Update memem. "
            f"({database} has the migration {unknown[-1]}.)"
        )


def _unknown_migrations(database: Path) -> list[str]:
    """Return the migrations that were applied to the database and that this memem does not have."""
    if not database.exists():
        return []
    try:
        with closing(sqlite3.connect(database, timeout=30)) as opened:
            applied = opened.execute("SELECT app, name FROM django_migrations").fetchall()
    except sqlite3.DatabaseError:  # it is empty or damaged, which `prepare` deals with
        return []
    return sorted({f"{app}/{name}" for app, name in applied if app in _OUR_APPS} - _migrations())


@cache  # a running server compares with the code that it has loaded
def _migrations() -> frozenset[str]:
    folders = {app: Path(apps.get_app_config(app).path, "migrations") for app in _OUR_APPS}
    return frozenset(f"{app}/{each.stem}" for app, folder in folders.items() for each in folder.glob("0*.py"))


def _schema_version() -> int:
    """Return a number that changes with any migration. Comparing it takes far less time than asking `migrate`."""
    parts = [sorted(_migrations()), django.VERSION[:2], django_q.VERSION, indexing.VERSION, redaction.VERSION]
    return zlib.crc32(repr(parts).encode()) >> 1 or 1


def _stored_version() -> int | None:
    """Return the schema's version: 0 for no database or an empty one, and None for one that cannot be read."""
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
    from mining import tasks  # most commands need none of the miner

    tasks.schedule()
    indexing.rebuild_index()
    recleaning.run()
    messages.rebuild_index()
    _screen_general_again()
    upgrades.correct_authors()
    with suppress(MememError):  # the vault may be away; the server does it then
        upgrades.separate_namesakes()
    with connection.cursor() as cursor:
        cursor.execute(f"PRAGMA user_version = {_schema_version()}")
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    if backup.file().exists():
        backup.make()  # the earlier one holds what has just been masked
    _RECORD_FILE.write(_RECORD_FILE.read_or(LastReplacement()))
    syncing.configure_git()  # the vault's git configuration names a module and a folder of the version before


def _screen_general_again() -> None:
    """Read the notes that were mined into `general` again, now or when the vault is back, to hold those too wide."""
    paths = list(Memory.objects.filter(project=GENERAL, by_human=False).values_list("path", flat=True))
    NoteFile.objects.filter(path__in=paths).update(stamp="")
    with suppress(VaultUnavailableError, DamagedStateError):
        rescan.refresh(paths)


def _replace(cause: str) -> None:
    _refuse_if_newer(backup.file())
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
    steps.append(
        "rebuilt from the vault" if vault_files.is_available() else "left to be rebuilt when the vault is back"
    )
    message = f"the database {cause}; it was {', '.join(steps)}"
    _RECORD_FILE.write(LastReplacement(replaced_at=time.time(), message=message))
    _migrate()
    with suppress(DamagedStateError):  # `doctor --fix` does it, once it has mended the log
        discovery.restore_positions()
    with suppress(VaultUnavailableError):
        rescan.sync()
        original.adopt_state()

"""The daily copy of the database. It holds what the vault does not: dialogue, versions, use, the ledger."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from django.db import connection

from memories.system import state

DAY = 86_400


def file() -> Path:
    return state.path("backup.db")


def is_due() -> bool:
    return not file().exists() or not 0 <= time.time() - file().stat().st_mtime < DAY


def make() -> None:
    """Damage raises DatabaseError here, so a bad copy never replaces a good one."""
    partial = state.path("backup.partial")
    with state.lock("backup"):
        try:
            partial.unlink(missing_ok=True)
            partial.touch(mode=0o600)
            with connection.cursor() as cursor:
                cursor.execute("VACUUM INTO %s", [str(partial)])
            partial.replace(file())
        finally:
            partial.unlink(missing_ok=True)


def is_sound(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(database, timeout=30)) as opened:
            return bool(opened.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode & 0xFF not in (
            sqlite3.SQLITE_CORRUPT,
            sqlite3.SQLITE_NOTADB,
            sqlite3.SQLITE_ERROR,
        )

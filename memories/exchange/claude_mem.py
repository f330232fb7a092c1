"""Reading claude-mem's database, or its JSON export."""

import json
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path

from django.utils import timezone

from memories.errors import MememError
from memories.exchange.imports import Found, Item, Skipped
from memories.notes import values
from memories.notes.note import Kind

_KINDS = {"bugfix": Kind.FIX, "decision": Kind.DECISION, "discovery": Kind.FACT, "security_alert": Kind.ISSUE}


def read_database(file: Path) -> Iterator[Found]:
    # Even a read-only connection writes beside a database that has a log, so a copy is opened.
    with tempfile.TemporaryDirectory(prefix="memem-") as folder:
        copy = Path(shutil.copyfile(file, Path(folder, "copy.db")))
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{file}-wal", f"{copy}-wal")
        try:
            with closing(sqlite3.connect(copy)) as database:
                tables = {
                    "observations": _rows(database, "observations"),
                    "summaries": _rows(database, "session_summaries"),
                }
        except sqlite3.DatabaseError as error:
            raise MememError(f"{file} cannot be read: {error}") from None
    if tables["observations"] is None:
        raise MememError(f"{file} is not a claude-mem database: it has no table `observations`")
    return read_export(tables)


def read_export(export: Mapping[str, object]) -> Iterator[Found]:
    for name, rows in (("observation", export.get("observations")), ("summary", export.get("summaries"))):
        for row in rows if isinstance(rows, list) else []:
            yield (_found(f"{name} {row.get('id')}", row) if isinstance(row, dict) else Skipped(name, "it is broken"))


def _rows(database: sqlite3.Connection, table: str) -> list[Mapping[str, object]] | None:
    """Return a table's rows with whatever columns it has, since real databases often lack the later ones."""
    database.row_factory = sqlite3.Row
    database.text_factory = lambda data: data.decode(errors="replace")
    if not database.execute("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", [table]).fetchone():
        return None
    return [dict(row) for row in database.execute(f"SELECT * FROM {table}")]


def _found(source: str, row: Mapping[str, object]) -> Found:
    project = _text(row, "merged_into_project") or _text(row, "project").partition("/")[0]  # parent/worktree
    if project == "observer-sessions":
        return Skipped(source, "it is claude-mem observing itself")
    if row.get("type") == "sensitive":
        return Skipped(source, "claude-mem marked it as sensitive")
    story = _text(row, "narrative") or _text(row, "text") or _text(row, "learned") or _text(row, "subtitle")
    content = "\n\n".join(filter(None, [story, "\n".join(f"- {fact}" for fact in _list(row, "facts"))]))
    if not (content := content or _text(row, "title")):
        return Skipped(source, "it records nothing that was learned")
    kind = _KINDS.get(_text(row, "type"))
    day = None
    with suppress(ValueError):
        day = values.day(_text(row, "created_at") or str(row.get("created_at_epoch") or ""))
    day = day or timezone.localdate()
    return Item(
        source=source,
        content=content,
        title=_text(row, "title") or _text(row, "request"),
        project=project,
        kind=str(kind or ""),
        importance=3 if kind else 2,  # the other types mostly say what a session did
        tags=["claude-mem", *_list(row, "concepts")],
        paths=_list(row, "files_modified")[:12] if kind else [],
        created=day,
        updated=day,
    )


def _text(row: Mapping[str, object], column: str) -> str:
    return value.strip() if isinstance(value := row.get(column), str) else ""


def _list(row: Mapping[str, object], column: str) -> list[str]:
    value = row.get(column)
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            value = [value]
    return [item for item in value if isinstance(item, str) and item.strip()] if isinstance(value, list) else []

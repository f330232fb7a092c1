"""Reading claude-mem's database, or its JSON export."""

import json
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path

from django.utils import timezone

from memories.exchange.imports import Skipped, as_note
from memories.notes import values
from memories.notes.note import Kind, Note

Row = dict[str, object]  # with whatever columns it has, since real databases often lack the later ones
_KINDS = {"bugfix": Kind.FIX, "decision": Kind.DECISION, "discovery": Kind.FACT, "security_alert": Kind.ISSUE}


def read_database(file: Path) -> Iterator[Note | Skipped]:
    # Even a read-only connection writes beside a database that has a log, so a copy is opened.
    with tempfile.TemporaryDirectory(prefix="memem-") as folder:
        copy = shutil.copyfile(file, Path(folder, "copy.db"))
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{file}-wal", f"{copy}-wal")
        with closing(sqlite3.connect(copy)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda data: data.decode(errors="replace")
            tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master")}
            if "observations" not in tables:
                raise ValueError("it is not a claude-mem database, as it has no table `observations`")
            export = {"observations": list(map(dict, database.execute("SELECT * FROM observations")))}
            if "session_summaries" in tables:  # early versions have none
                export["summaries"] = list(map(dict, database.execute("SELECT * FROM session_summaries")))
    return read_export(export)


def read_export(export: Mapping[str, object]) -> Iterator[Note | Skipped]:
    for name, key in (("observation", "observations"), ("summary", "summaries")):
        rows = export.get(key) or []
        if not isinstance(rows, list):
            raise ValueError(f"its `{key}` is not a list")
        for number, row in enumerate(rows, 1):
            if isinstance(row, dict):
                yield _note_of_row(f"{name} {row.get('id')}", row)
            else:
                yield Skipped(f"item {number} of `{key}`", "it is not a record")


def _note_of_row(source: str, row: Row) -> Note | Skipped:
    text = defaultdict(str, {column: str(value).strip() for column, value in row.items() if value})
    project = text["merged_into_project"] or text["project"].partition("/")[0]  # parent/worktree
    if project == "observer-sessions":
        return Skipped(source, "it is claude-mem observing itself")
    if text["type"] == "sensitive":
        return Skipped(source, "claude-mem marked it as sensitive")
    story = text["narrative"] or text["text"] or text["learned"] or text["subtitle"]
    facts = "\n".join(f"- {fact}" for fact in _list(row.get("facts")))
    kind = _KINDS.get(text["type"], "")
    day = timezone.localdate()
    with suppress(ValueError):
        day = values.day(text["created_at"] or text["created_at_epoch"]) or day
    return as_note(
        source,
        f"{story}\n\n{facts}".strip() or text["title"],
        title=text["title"] or text["request"],
        project=project,
        kind=str(kind),
        importance=3 if kind else 2,  # the other types mostly say what a session did
        tags=["claude-mem", *_list(row.get("concepts"))],
        paths=_list(row.get("files_modified"))[:12] if kind else [],
        created=day,
        updated=day,
    )


def _list(value: object) -> list[str]:
    """Read a list, which the database holds as JSON."""
    with suppress(ValueError, TypeError, RecursionError):
        value = json.loads(value)  # type: ignore[arg-type]
    return [item for item in (value if isinstance(value, list) else [value]) if item and isinstance(item, str)]

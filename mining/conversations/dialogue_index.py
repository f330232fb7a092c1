"""The full-text index of the stored dialogue."""

from collections.abc import Sequence
from datetime import datetime

from django.db import connection, transaction

from memories.search import languages
from memories.search.terms import any_of, indexed, terms
from mining.models import Message

_BATCH = 200
_LONG_CHARS = 200


def entry_for(message: Message) -> str:
    text = f"{message.about} {message.text}"
    # With no word of another language in it, a long text is English, code or a log. Other stems would be slow noise.
    if len(text) > _LONG_CHARS and text.isascii() and not languages.guess(text).evident:
        return " ".join(terms(text))
    return indexed(text)


def add(entries: dict[int, str]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany("INSERT INTO dialogue_terms (rowid, text) VALUES (%s, %s)", list(entries.items()))


def remove(keys: Sequence[int]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany("DELETE FROM dialogue_terms WHERE rowid = %s", [(key,) for key in keys])


def refresh(keys: Sequence[int]) -> None:
    """These messages' text has changed. No trace of the old text is left."""
    entries = {key: entry_for(message) for key, message in Message.objects.in_bulk(keys).items()}
    with transaction.atomic():
        remove(keys)
        add(entries)
    purge()


@transaction.atomic
def rebuild() -> None:
    """For an upgrade, which may have changed how text is read."""
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM dialogue_terms")
    keys = list(Message.objects.exclude(text="").values_list("pk", flat=True))
    for start in range(0, len(keys), _BATCH):
        add({key: entry_for(each) for key, each in Message.objects.in_bulk(keys[start : start + _BATCH]).items()})


def purge() -> None:
    """FTS5 only marks a row as deleted until its segments are merged, and the write-ahead log keeps old pages."""
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO dialogue_terms (dialogue_terms) VALUES ('optimize')")
        if not connection.in_atomic_block:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def search(
    wanted: Sequence[str], projects: Sequence[str] | None, since: datetime | None, before: datetime | None, limit: int
) -> list[int]:
    """The keys of the messages that match best."""
    conditions: list[str] = ["dialogue_terms MATCH %s"]
    values: list[str | None] = [any_of(wanted)]
    if projects is not None:
        conditions.append(f"COALESCE(NULLIF(m.project, ''), s.project) IN ({', '.join('%s' for _ in projects)})")
        values += projects
    for condition, moment in (("m.said_at >= %s", since), ("m.said_at < %s", before)):
        if moment:
            conditions.append(condition)
            values.append(connection.ops.adapt_datetimefield_value(moment))
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT t.rowid FROM dialogue_terms AS t CROSS JOIN mining_message AS m ON m.id = t.rowid"
            " CROSS JOIN mining_session AS s ON s.id = m.session_id"
            f" WHERE {' AND '.join(conditions)} ORDER BY bm25(dialogue_terms) LIMIT %s",
            [*values, limit],
        )
        return [key for (key,) in cursor.fetchall()]

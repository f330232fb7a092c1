"""The keyword index: an FTS5 table that holds each memory's terms."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models.expressions import RawSQL

from memories.models import Memory, Revision
from memories.notes.note import Status, folded
from memories.search import chains, languages
from memories.search.terms import any_of, indexed

SCHEMA = "CREATE VIRTUAL TABLE memory_terms USING fts5(title, body, cues, scope, tokenize='ascii')"
COMMON = 1000  # counting a term's notes stops here, which bounds the work in a large vault

_MATCHING = "SELECT rowid FROM memory_terms WHERE memory_terms MATCH %s"


class Standing(IntEnum):
    RETIRED = 0  # held, or deprecated with no successor
    ACTIVE = 1
    REPLACED = 2  # it stays searchable, because its words lead to its successor


@dataclass(frozen=True)
class Document:
    key: int
    title: list[str]
    body: list[str]
    cues: list[list[str]]


def put(memories: Sequence[Memory]) -> None:
    """Index these memories, replacing what was indexed for them."""
    drop([memory.key for memory in memories])
    with connection.cursor() as cursor:
        cursor.executemany(
            "INSERT INTO memory_terms (rowid, title, body, cues, scope) VALUES (%s, %s, %s, %s, %s)",
            [_row(memory) for memory in memories],
        )


def drop(keys: Sequence[int]) -> None:
    if keys:
        with connection.cursor() as cursor:
            cursor.executemany("DELETE FROM memory_terms WHERE rowid = %s", [(key,) for key in keys])


def purge() -> None:
    """Remove the words of dropped notes from the file. FTS5 only marks them as deleted until it merges its segments."""
    _rows("INSERT INTO memory_terms (memory_terms) VALUES ('optimize')")


def recreate() -> None:
    _rows("DROP TABLE IF EXISTS memory_terms")
    _rows(SCHEMA)


def size() -> int:
    return int(_rows("SELECT count(*) FROM memory_terms_docsize")[0][0])


def count_active(projects: Sequence[str] | None, most: int) -> int:
    return _count(settings.MEMEM.dir, Revision.current(), _scope(projects, [Standing.ACTIVE]), most)


def search(
    entries: Sequence[str], projects: Sequence[str] | None, *, retired: bool
) -> tuple[dict[str, int], Iterator[int]]:
    """Return how many notes of these projects have each entry, up to COMMON, and the notes' keys, likeliest first.

    A replaced note is found, but not counted. Rare entries choose the notes; common ones only fill up.
    """
    scope = _scope(projects, list(Standing) if retired else [Standing.ACTIVE, Standing.REPLACED])
    postings = dict(zip(entries, _postings(entries), strict=True))
    rare = [entry for entry, keys in postings.items() if 0 < len(keys) < COMMON]
    # Matching a scope means walking all its notes, so that is done once for all the rare entries together.
    in_scope = set(_keys(f"({any_of(rare)}) AND {scope}")) if rare else set()
    replaced = chains.last_versions()
    counts = {}
    scores: defaultdict[int, float] = defaultdict(float)
    for entry, keys in postings.items():
        if len(keys) == COMMON:
            counted = _scope(projects, [Standing.ACTIVE, Standing.RETIRED] if retired else [Standing.ACTIVE])
            counts[entry] = _count(settings.MEMEM.dir, Revision.current(), f"({any_of([entry])}) AND {counted}", COMMON)
            continue
        having = in_scope.intersection(keys)
        counts[entry] = len(having.difference(replaced))
        rarity = math.log(COMMON / (counts[entry] + 1)) + 1
        for key in having:
            scores[key] += rarity
    by_rare = sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)  # of equals, the newest
    common = [entry for entry in sorted(counts, key=counts.__getitem__) if counts[entry] and entry not in rare]
    return counts, chain(by_rare, _newest_with(common, scope))


def keys_with(wanted: Sequence[str]) -> RawSQL:
    """Return a subquery for the key of every note that has one of these terms."""
    return RawSQL(_MATCHING, [any_of(wanted)])


def documents(keys: Sequence[int], read: Callable[[str], list[str]]) -> list[Document]:
    """Return these notes' indexed terms. `read` makes terms of a stored text."""
    rows = _rows(
        "SELECT t.rowid, t.title, t.body, t.cues FROM json_each(%s) AS each"
        " CROSS JOIN memory_terms AS t ON t.rowid = each.value",
        [json.dumps(list(keys))],
    )
    return [
        Document(key, read(title), read(body), [read(cue) for cue in cues.splitlines()])
        for key, title, body, cues in rows
    ]


def standing_of(status: str, replaced_by: str) -> Standing:
    if status == Status.ACTIVE:
        return Standing.ACTIVE
    return Standing.REPLACED if status == Status.DEPRECATED and replaced_by else Standing.RETIRED


def _postings(wanted: Sequence[str]) -> list[list[int]]:
    """Return, for each term, the keys of up to COMMON notes that have it."""
    rows = _rows(
        "SELECT (SELECT json_group_array(rowid) FROM"
        " (SELECT rowid FROM memory_terms WHERE memory_terms MATCH each.value LIMIT %s)) FROM json_each(%s) AS each",
        [COMMON, json.dumps([any_of([term]) for term in wanted])],
    )
    return [json.loads(keys) for (keys,) in rows]


def _keys(expression: str, order: str = "") -> list[int]:
    """Return the keys that match. They are fetched as one value, which is several times faster than as rows."""
    return list(json.loads(_rows(f"SELECT json_group_array(rowid) FROM ({_MATCHING} {order})", [expression])[0][0]))


@lru_cache(maxsize=256)
def _count(state_dir: Path, revision: int, expression: str, most: int) -> int:
    """Count the matches, once for each state of the mirror. The words that are slow to count are in every prompt."""
    return int(_rows(f"SELECT count(*) FROM ({_MATCHING} LIMIT %s)", [expression, most])[0][0])


def _newest_with(common: list[str], scope: str) -> Iterator[int]:
    """Yield the newest notes that have several common entries at once, which is quick to ask in any vault."""
    for count in sorted({len(common[:most]) for most in (4, 2, 1)} - {0}, reverse=True):
        together = " AND ".join(f"({any_of([entry])})" for entry in common[:count])
        yield from _keys(f"{together} AND {scope}", f"ORDER BY rowid DESC LIMIT {COMMON}")


def _scope(projects: Sequence[str] | None, standings: Sequence[Standing]) -> str:
    wanted = [None] if projects is None else projects
    return f"({any_of(_scope_term(project, standing) for project in wanted for standing in standings)})"


def _scope_term(project: str | None, standing: Standing) -> str:
    """Return a term that no text produces, by which FTS5 itself can filter. None stands for any project."""
    if project is None:
        return f"{standing:d}p0any0project"
    return f"{standing:d}p{hashlib.sha256(folded(project).encode()).hexdigest()[:16]}"


def _row(memory: Memory) -> tuple[int, str, str, str, str]:
    tags = [tag for tag in memory.tags if tag not in ("mined", "imported", memory.project_id)]
    body = "\n".join([memory.content, *tags, *memory.paths])
    standing = standing_of(memory.status, memory.replaced_by)
    language = languages.guess(f"{memory.title}\n{memory.content}")
    cue_language = languages.guess("\n".join(memory.cues)) if memory.cues else language
    if not cue_language.evident:  # too few words to tell
        cue_language = language
    return (
        memory.key,
        indexed(memory.title, language),
        indexed(body, language),
        "\n".join(indexed(cue, cue_language) for cue in memory.cues),
        f"{_scope_term(memory.project_id, standing)} {_scope_term(None, standing)}",
    )


def _rows(query: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(query, parameters)
        return list(cursor.fetchall())

"""The keyword index: an FTS5 table that holds each memory's terms."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db import connection

from memories.models import Memory
from memories.note import Status
from memories.search.terms import any_of, terms

SCHEMA = "CREATE VIRTUAL TABLE memory_terms USING fts5(title, body, cues, scope, tokenize='ascii')"
COMMON = 1000  # counting a term's notes stops here, which bounds the work in a large vault
POSTINGS = 2500  # and so many notes are scored for one query

_RECALLABLE = "0recallable"


@dataclass(frozen=True)
class Document:
    key: int
    title: list[str]
    body: list[str]
    cues: list[list[str]]


def put(memories: Sequence[Memory]) -> None:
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


def recreate() -> None:
    _rows("DROP TABLE IF EXISTS memory_terms")
    _rows(SCHEMA)


def size() -> int:
    return int(_rows("SELECT count(*) FROM memory_terms_docsize")[0][0])


def frequencies(wanted: Sequence[str], projects: Sequence[str] | None, *, retired: bool) -> dict[str, int]:
    """In how many notes of these projects each term occurs, up to COMMON."""
    expressions = [_expression([term], projects, retired) for term in wanted]
    counts = _rows(
        "SELECT (SELECT count(*) FROM (SELECT 1 FROM memory_terms WHERE memory_terms MATCH each.value LIMIT %s))"
        " FROM json_each(%s) AS each",
        [COMMON, json.dumps(expressions)],
    )
    return {term: count for term, (count,) in zip(wanted, counts, strict=True)}


def best(counts: dict[str, int], projects: Sequence[str] | None, *, retired: bool, limit: int) -> list[int]:
    """The keys of the best notes by the rarest terms. Common terms only help to rank them, later."""
    present = sorted((term for term in counts if counts[term]), key=counts.__getitem__)
    chosen, postings = [], 0
    for term in present:
        postings += counts[term]
        if counts[term] == COMMON or postings > POSTINGS:
            break
        chosen.append(term)
    found = _ranked(any_of(chosen), _expression(chosen, projects, retired), limit) if chosen else []
    if len(found) < limit and (common := present[len(chosen) :]):
        found += _newest_with_most(common, projects, retired, limit)
    return found


def documents(keys: Sequence[int]) -> list[Document]:
    rows = _rows(
        "SELECT t.rowid, t.title, t.body, t.cues FROM json_each(%s) AS each"
        " CROSS JOIN memory_terms AS t ON t.rowid = each.value",
        [json.dumps(list(keys))],
    )
    return [
        Document(key, title.split(), body.split(), [cue.split() for cue in cues.splitlines()])
        for key, title, body, cues in rows
    ]


def _ranked(words: str, in_scope: str, limit: int) -> list[int]:
    """The scope stays out of the outer match, where bm25() would walk all of a project's notes to weigh it."""
    rows = _rows(
        "SELECT rowid FROM memory_terms WHERE memory_terms MATCH %s"
        " AND +rowid IN (SELECT rowid FROM memory_terms WHERE memory_terms MATCH %s)"
        " ORDER BY bm25(memory_terms, 2, 1, 1, 0) LIMIT %s",
        [words, in_scope, limit],
    )
    return [key for (key,) in rows]


def _newest_with_most(common: list[str], projects: Sequence[str] | None, retired: bool, limit: int) -> list[int]:
    """Notes that have several common terms at once, which is quick to ask however many there are."""
    found: list[int] = []
    query = "SELECT rowid FROM memory_terms WHERE memory_terms MATCH %s ORDER BY rowid DESC LIMIT %s"
    for count in sorted({min(len(common), most) for most in (4, 2, 1)}, reverse=True):
        expression = " AND ".join([_expression(common[:1], projects, retired), *(f'"{t}"' for t in common[1:count])])
        found += [key for (key,) in _rows(query, [expression, limit - len(found)])]
        if len(found) >= limit:
            break
    return found


def _expression(wanted: Sequence[str], projects: Sequence[str] | None, retired: bool) -> str:
    states = (True, False) if retired else (True,)
    scopes = [_scope(project, state) for project in projects or [] for state in states]
    if projects is None:
        scopes = [] if retired else [_RECALLABLE]
    return f"({any_of(wanted)}) AND ({any_of(scopes)})" if scopes else f"({any_of(wanted)})"


def _scope(project: str, recallable: bool) -> str:
    """A term that no text produces, so that FTS5 itself can filter by project."""
    return f"{int(recallable)}p{hashlib.sha256(project.encode()).hexdigest()[:16]}"


def _row(memory: Memory) -> tuple[int, str, str, str, str]:
    tags = [tag for tag in memory.tags if tag not in ("mined", "imported", memory.project)]
    body = "\n".join([memory.content, *tags, *memory.paths])
    recallable = leads_somewhere(memory.status, memory.replaced_by)
    return (
        memory.key,
        " ".join(terms(memory.title)),
        " ".join(terms(body)),
        "\n".join(" ".join(terms(cue)) for cue in memory.cues),
        _scope(memory.project, recallable) + f" {_RECALLABLE}" * recallable,
    )


def leads_somewhere(status: str, replaced_by: str) -> bool:
    """A replaced note stays searchable, because its words lead to its successor."""
    return status == Status.ACTIVE or (status == Status.DEPRECATED and bool(replaced_by))


def _rows(query: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(query, parameters)
        return list(cursor.fetchall())

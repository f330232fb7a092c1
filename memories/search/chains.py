"""Chains of versions. A fact that has changed many times counts as one note, whichever version a query matches."""

from collections.abc import Callable, Container, Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from django.db import connection

from memories.models import Revision
from memories.notes.note import Status

# From a note's key to the key of the note that its match counts for, or to None if it counts for none.
CountsFor = Callable[[int], int | None]

# `replaced_by` is a whole id, or its first eight characters or more, or the file name in a [[link]].
_SUCCESSORS = """
SELECT old.key, coalesce(
    (SELECT key FROM memories_memory WHERE id = old.replaced_by),
    (SELECT key FROM memories_memory WHERE path = 'memories/' || old.replaced_by || '.md'),
    (SELECT key FROM memories_memory
     WHERE length(old.replaced_by) >= 8 AND id > old.replaced_by AND id < old.replaced_by || char(1114111))
) FROM memories_memory AS old WHERE old.replaced_by > '' AND +old.status = %s
"""


def last_versions() -> Mapping[int, int]:
    """Map each replaced note's key to the key of the last note in its chain, which need not be active."""
    return _last_versions(settings.MEMEM.dir, Revision.current())


def as_one() -> CountsFor:
    """Return the rule by which each version of a note counts for its last."""
    last = last_versions()
    return lambda key: last.get(key, key)


def among(keys: Container[int | None]) -> CountsFor:
    """Return the rule by which only these notes count: each for itself, and their earlier versions for them."""
    last_of = as_one()
    return lambda key: next((each for each in (key, last_of(key)) if each in keys), None)


def first_of_each(keys: Iterable[int], counts_for: CountsFor, limit: int) -> list[int]:
    """Return the first `limit` keys that count for different notes."""
    firsts: dict[int, int] = {}
    for key in keys:
        if len(firsts) == limit:
            break
        note = counts_for(key)
        if note is not None:
            firsts.setdefault(note, key)
    return list(firsts.values())


@lru_cache(maxsize=1)
def _last_versions(state_dir: Path, revision: int) -> dict[int, int]:
    with connection.cursor() as cursor:
        cursor.execute(_SUCCESSORS, [Status.DEPRECATED.value])
        successors = {key: successor for key, successor in cursor.fetchall() if successor is not None}
    last: dict[int, int] = {}
    for key in successors:
        walked = set()
        while key in successors and key not in last and key not in walked:  # edits by hand can make a circle
            walked.add(key)
            key = successors[key]
        last |= dict.fromkeys(walked, last.get(key, key))
    return last

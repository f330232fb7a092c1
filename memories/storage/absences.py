"""Absence is not deletion: what only the row knew of a note is kept while its file is away."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from memories.models import Absence, Memory
from memories.note import Note, fingerprint

_PAID_FOR = ("cues", "kind", "commands", "errors", "triggers_checked")  # what a model call adds to a note
_KEPT = ("key", "title", "content", "status", "fingerprint", "paths", "missing_paths", "by_human", "pending")


def remember(rows: Sequence[Memory]) -> None:
    absences = [Absence(row.id, {name: getattr(row, name) for name in (*_KEPT, *_PAID_FOR)}) for row in rows]
    Absence.objects.bulk_create(absences, update_conflicts=True, unique_fields=["memory_id"], update_fields=["columns"])


def end(ids: Sequence[str]) -> dict[str, Memory]:
    """The earlier rows of those of these notes that have been away, by id."""
    absences = Absence.objects.filter(memory_id__in=ids)
    earlier = {each.memory_id: Memory(id=each.memory_id, **each.columns) for each in absences}
    if earlier:
        absences.delete()
    return earlier


def lost_enrichment(note: Note, earlier: Memory | None) -> dict[str, Any]:
    """What the model once added to this text and its file no longer has, as after a `git stash`."""
    if not (earlier and earlier.triggers_checked) or note.triggers_checked:
        return {}
    if earlier.fingerprint != fingerprint(note.content):
        return {}
    return {name: getattr(earlier, name) for name in _PAID_FOR if not getattr(note, name)}


def with_enrichment(note: Note, earlier: Memory | None) -> Note:
    lost = lost_enrichment(note, earlier)
    return replace(note, **lost) if lost else note

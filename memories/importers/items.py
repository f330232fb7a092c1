"""What an importer finds, and storing it."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from memories import services
from memories.models import Memory
from memories.note import GENERAL, Note, Source, fingerprint
from memories.storage import audit, screening, tombstones


@dataclass(frozen=True)
class Item:
    source: str
    content: str
    title: str = ""
    project: str = ""  # where the source names one
    fields: dict[str, Any] = field(default_factory=dict)  # more of a Note's


@dataclass(frozen=True)
class Skipped:
    source: str
    reason: str


Found = Item | Skipped
Progress = Callable[[int, int], None]


@dataclass
class Report:
    created: int = 0
    duplicates: int = 0
    held: int = 0  # of those created
    skipped: list[Skipped] = field(default_factory=list)


def store(
    found: Sequence[Found],
    *,
    project: str,
    fallback: str,
    dry_run: bool,
    progress: Progress,
) -> Report:
    """`project` overrides what the source says; `fallback` is for what says nothing."""
    report = Report()
    seen: set[str] = set()
    for done, each in enumerate(found, 1):
        if isinstance(each, Skipped):
            report.skipped.append(each)
        elif reason := services.refusal((note := _draft(each, project or each.project or fallback)).content):
            report.skipped.append(Skipped(each.source, reason))
        elif note.id in seen or _is_known(note):
            report.duplicates += 1
        else:
            seen.add(note.id)
            report.created += 1
            report.held += bool(screening.objection(note))
            if not dry_run:
                services.save_memory(note, actor=audit.IMPORT)
        progress(done, len(found))

    return report


def _draft(item: Item, project: str) -> Note:
    fields = item.fields | {"tags": list(dict.fromkeys(["imported", *item.fields.get("tags", [])]))}
    note = services.draft(
        item.content, title=item.title[:200], project=project, source_type=Source.IMPORT.value, **fields
    )
    # A stable id lets a second run recognise a note that has been edited or moved since.
    id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"import\n{note.project}\n{fingerprint(note.content)}"))
    return replace(note, id=id, said_at=None)


def _is_known(note: Note) -> bool:
    """What the user has since forgotten or deleted counts too."""
    text = fingerprint(note.content)
    same = Memory.objects.filter(fingerprint=text, project__in=[note.project, GENERAL])
    return Memory.objects.filter(id=note.id).exists() or same.exists() or tombstones.contains(text, note.project)

"""What every note passes through before it is written, and again before recall may show it."""

from dataclasses import replace
from typing import Any

from memories.note import Note, Status
from memories.safety.injection import revealed, steering
from memories.safety.redaction import clean

BLIND_GUARD = "it is a guard with no commands or paths, so it can match nothing"

_TEXTS = ("title", "content", "evidence", "reason", "branch", "only_on_branch")
_LISTS = ("tags", "cues", "paths", "commands", "errors")


def cleaned(note: Note) -> Note:
    """Without secrets or private passages."""
    changes: dict[str, Any] = {key: clean(text) for key in _TEXTS if (text := getattr(note, key))}
    changes |= {key: [clean(item) for item in getattr(note, key)] for key in _LISTS}
    return note if changes.items() <= vars(note).items() else replace(note, **changes)


def approval(note: Note) -> str:
    """The `reviewed` of a note that the user approves. Harmless cues and tags may change under it."""
    labels = "\n".join(_labels(note))
    return replace(note, title=f"{note.title}\n{labels}").digest if steering(labels) else note.digest


def objection(note: Note) -> str:
    """Why the note must wait for review, unless the user has approved this very text."""
    if note.reviewed and note.reviewed == approval(note):
        return ""
    return steering(scanned_text(note))


def scanned_text(note: Note) -> str:
    return "\n".join([note.title, note.content, *_labels(note)])


def as_scanned(note: Note) -> str:
    """All of a note that the scanner objects to, with invisible characters shown; empty if it does not object."""
    return revealed(scanned_text(note)) if objection(note) else ""


def _labels(note: Note) -> list[str]:
    return [*note.cues, *note.tags, *note.commands, *note.errors]


def is_blind_guard(note: Note) -> bool:
    return note.guard and not (note.commands or note.paths)


def held_if_steering(note: Note) -> Note:
    if note.status == Status.ACTIVE and (reason := objection(note)):
        return replace(note, status=Status.HELD.value, reason=reason)
    return note

"""The merge driver that git runs on a note that two machines both changed. It merges key by key.

It opens no database and takes no lock. Where it gives up, git merges the file line by line, as it would any other.
"""

import json
import re
import sys
from dataclasses import fields, replace
from datetime import date
from pathlib import Path
from typing import Any

from django.conf import settings

from memories.errors import MememError
from memories.notes import front_matter, reading, writing
from memories.notes.note import Note, Status
from memories.system.files import decode, write_atomically

CORRECTED_TWICE = "It was corrected on two machines, in different ways."

_KEYS = [field.name for field in fields(Note)]
_FIRMNESS: list[str] = [Status.ACTIVE, Status.HELD, Status.DEPRECATED]


class NoteVersion:
    def __init__(self, data: bytes, path: str) -> None:
        parsed = reading.parse(data, path=path, modified=date.min)
        if parsed.warnings:
            raise MememError(parsed.warnings[0])
        self.data, self.note = data, parsed.note
        front = front_matter.split(decode(data)).front
        others = {key: value for key, value in front_matter.load(front).items() if key not in (*_KEYS, "auto_title")}
        self.users_own = (others, re.findall(r"(?m)(?:^|\s)# .*", front))  # keys and comments


def merge(base: NoteVersion, ours: NoteVersion, theirs: NoteVersion, *, edited_by_memem: bool) -> bytes:
    """Return the note that has both sides' changes. Raises MememError where two people's own edits collide."""
    if ours.note.id != theirs.note.id:
        raise MememError("git has taken two notes for one")
    carrier = theirs if ours.users_own == base.users_own else ours
    if theirs.users_own not in (base.users_own, carrier.users_own):
        raise MememError("both sides changed the user's own keys")
    notes = (base.note, ours.note, theirs.note)
    merged = Note(**{key: _merged_value(key, *(getattr(each, key) for each in notes)) for key in _KEYS})
    _, *texts = dict.fromkeys(each.content for each in notes)  # those that differ from the base's
    successors = sorted({ours.note.replaced_by, theirs.note.replaced_by} - {"", base.note.replaced_by})
    if len(texts) > 1:
        if not edited_by_memem:
            raise MememError("both sides edited the text")
        merged = _held(replace(merged, content="\n\n".join(texts)), successors)
    elif len(successors) > 1:
        merged = replace(merged, replaced_by=successors[0], contradicts=successors[1:], reason=CORRECTED_TWICE)
    elif successors and any(each.content in texts and not each.replaced_by for each in notes):
        merged = _held(merged, successors)  # one machine edited it, and the other replaced it
    return writing.edit(carrier.data, carrier.note, merged)


def _held(note: Note, successors: list[str]) -> Note:
    return replace(
        note, status=Status.HELD.value, valid_to=None, replaced_by="", contradicts=successors, reason=CORRECTED_TWICE
    )


def _merged_value(key: str, base: Any, ours: Any, theirs: Any) -> Any:
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    if isinstance(base, list):
        return merged_list(base, ours, theirs)
    if key == "status":
        return max(ours, theirs, key=_FIRMNESS.index)
    return max(ours, theirs) if ours and theirs else ours or theirs


def merged_list(base: list[str], ours: list[str], theirs: list[str]) -> list[str]:
    """Return the list with the additions and the removals of both sides."""
    removed = set(base) - (set(ours) & set(theirs))
    return [item for item in dict.fromkeys([*ours, *theirs]) if item not in removed]


def _was_edited_by_memem(id: str, log: Path) -> bool:
    """Return whether the note's last change on this machine was an edit through memem, and not one of the file."""
    lines = log.read_text("utf-8", errors="replace").split("\n") if log.exists() else []
    last: dict[str, str] = next((json.loads(line) for line in reversed(lines) if json.dumps(id) in line), {})
    return last.get("op") not in (None, "save") and last.get("actor") != "vault"


def main(base: str, ours: str, theirs: str, path: str, log: str) -> int:
    settings.configure(TIME_ZONE="UTC")
    inside_vault = path[path.find("memories/") :]
    try:
        versions = [NoteVersion(Path(each).read_bytes(), inside_vault) for each in (base, ours, theirs)]
        merged = merge(*versions, edited_by_memem=_was_edited_by_memem(versions[1].note.id, Path(log)))
        reading.parse(merged, path=inside_vault, modified=date.min)
    except (MememError, ValueError):
        return 1
    write_atomically(Path(ours), merged)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

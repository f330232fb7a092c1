"""Keeping a session's private passages out of all of it, and cleaning what is stored already."""

import re
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

from django.db.models import Model

from memories.safety.echoes import Echoes
from memories.safety.redaction import each_text
from mining import sources
from mining.models import Role, Session
from mining.sessions import messages
from mining.sources.records import open_transcript

_PRIVATE_TAG = re.compile(rb"(?i)<private>|\\u003cprivate")
_QUEUED_BYTES = 1_000_000  # a message typed while the agent works becomes a turn some way after its line


def echoes_in(agent: str, transcript: str) -> Echoes:
    """Return what the user marked private in a session. It is stored nowhere, so the transcript is searched for it."""
    source, path = sources.named(agent), Path(transcript)
    if not source or not path.is_file():
        return Echoes()
    reader, last_tag = source.reader(path), _end_of_last_tag(path)
    if not (last_tag or any(map(_end_of_last_tag, reader.earlier_files))):
        return Echoes()
    typed = []
    for position, turns in groupby(reader, lambda turn: turn.position):
        typed += [turn.text for turn in turns if turn.role == Role.USER]
        if position > last_tag + _QUEUED_BYTES:
            break
    return Echoes(typed)


def _end_of_last_tag(transcript: Path) -> int:
    """Return the offset after the last line that opens a private passage, or 0."""
    with open_transcript(transcript) as file:
        return max((file.tell() for line in file if _PRIVATE_TAG.search(line)), default=0)


def clean_session(session: Session, cleaner: Callable[[str], str]) -> None:
    """Pass all the stored text of a session through the cleaner."""
    if changed := clean_rows(session.dialogue(), ("text", "about", "branch", "files", "ran"), cleaner):
        messages.reindex(changed)
    clean_rows(Session.objects.filter(id=session.id), ("title", "branch", "edited", "handoff", "extracted"), cleaner)


def clean_rows(rows: Iterable[Model], fields: tuple[str, ...], cleaner: Callable[[str], str]) -> list[int]:
    """Pass each text in these fields through the cleaner, and return the keys of the rows that changed."""
    changed = []
    for row in rows:
        stored = {name: getattr(row, name) for name in fields}
        cleaned = each_text(stored, cleaner)
        if cleaned != stored:
            type(row)._default_manager.filter(pk=row.pk).update(**cleaned)
            changed.append(row.pk)
    return changed

"""Keeping a session's private passages out of all of it, and cleaning what is stored already."""

import re
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path

from django.db.models import Model

from memories.safety.echoes import Echoes
from memories.safety.redaction import each_text
from mining.models import Role, Session
from mining.sessions import messages
from mining.sources import registry
from mining.sources.records import open_transcript

_PRIVATE_TAG = re.compile(rb"(?i)<private>|\\u003cprivate")


def echoes_in(agent: str, transcript: str) -> Echoes:
    """Return what the user marked private in a session. It is stored nowhere, so the transcript is searched for it."""
    source, path = registry.named(agent), Path(transcript)
    if not source or not path.is_file():
        return Echoes()
    with open_transcript(path) as file:
        last_tag = max((file.tell() for _ in filter(_PRIVATE_TAG.search, file)), default=0)
    turns = takewhile(lambda turn: turn.position <= last_tag, source.reader(path) if last_tag else [])
    return Echoes(turn.text for turn in turns if turn.role == Role.USER)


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

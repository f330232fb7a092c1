"""Keeping a session's private passages out of all of it, and cleaning what is stored already."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from django.db.models import Model

from memories.safety.echoes import Echoes
from memories.safety.redaction import each_text
from mining.models import Role, Session
from mining.sessions import messages
from mining.sources import registry
from mining.sources.turns import Turn


def echoes_in(agent: str, transcript: str) -> Echoes:
    """Return what the user marked private in a session. It is stored nowhere, so the transcript is searched for it."""
    source = registry.named(agent)
    if not source or not Path(transcript).is_file():
        return Echoes()
    position = last_tag = 0
    with Path(transcript).open("rb") as file:
        for line in file:
            position += len(line)
            lowered = line.lower()
            if b"<private>" in lowered or rb"\u003cprivate" in lowered:
                last_tag = position
    if not last_tag:
        return Echoes()
    return echoes_among(takewhile(lambda turn: turn.position <= last_tag, source.reader(Path(transcript))))


def echoes_among(turns: Iterable[Turn]) -> Echoes:
    return Echoes(turn.text for turn in turns if turn.role == Role.USER)


def hidden_in(turn: Turn, echoes: Echoes) -> Turn:
    """Return the turn without what it repeats of a private passage."""
    hide = echoes.hide
    files, ran = list(map(hide, turn.files)), list(map(hide, turn.ran))
    return replace(turn, text=hide(turn.text), about=hide(turn.about), branch=hide(turn.branch), files=files, ran=ran)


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

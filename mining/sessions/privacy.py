"""What is kept out: whole sessions that are excluded, and the private passages of the others."""

import os
import re
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

from django.db.models import Model

from memories import projects
from memories.projects import scope
from memories.safety.echoes import Echoes
from memories.safety.redaction import each_text
from memories.system import state
from mining import profiles, sources
from mining.models import CLAUDE_CODE, Bar, Role, Session
from mining.sessions import messages
from mining.sources.reader import Reader
from mining.sources.records import open_transcript

OFF = "off"  # a folder in the state folder, where the hook leaves a file for each session that has MEMEM_OFF=1

# Such tools run their model in a folder of their own. Claude Code turns each mark in a folder's name into a dash.
_OBSERVER = re.compile(r"[/\\-]observer-sessions(?:[/\\]|$)|[/\\]\.claude-mem(?:[/\\]|$)")
_PRIVATE_TAG = re.compile(rb"(?i)<private>|\\u003cprivate")
_QUEUED_BYTES = 1_000_000  # a message typed while the agent works becomes a turn some way after its line


def is_excluded(session: Session) -> bool:
    """Return whether the session is barred, or its project or folder is excluded now."""
    if session.barred or (session.project_id and projects.is_project_excluded(session.project_id)):
        return True
    return bool(session.cwd) and scope.as_it_was(session.id, session.cwd).excluded


def lacks_plugin(session: Session) -> bool:
    """Return whether it is a session of a Claude Code profile that has removed the plugin."""
    removed = profiles.uninstalled() if session.agent == CLAUDE_CODE else []
    return bool(removed) and profiles.resolve(session.profile) in removed


def bar_before_reading(session: Session) -> str:
    """Return why a session is barred, as far as its id and path tell, or an empty string."""
    if _is_off(session.id):
        return Bar.OFF
    return Bar.OBSERVER if _OBSERVER.search(session.path) else session.barred


def bar_found_by(reader: Reader) -> str:
    """Return why a session is barred, by what its transcript says, or an empty string."""
    if any(map(_is_off, reader.forked_from)):  # it holds a copy of all that was said there
        return Bar.OFF
    return Bar.OBSERVER if reader.is_observer or _OBSERVER.search(reader.cwd) else ""


def _is_off(id: str) -> bool:
    return os.path.isfile(state.path(OFF) / id)  # noqa: PTH113  Path.is_file raises on names that are too long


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

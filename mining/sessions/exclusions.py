"""Which sessions are kept out: by project, by MEMEM_OFF, by a removed plugin, or as another memory tool's own."""

import os
import re

from memories import projects
from memories.projects import scope
from memories.system import state
from mining import profiles
from mining.models import CLAUDE_CODE, Bar, Session
from mining.sources.reader import Reader

OFF = "off"  # a folder in the state folder, where the hook leaves a file for each session that has MEMEM_OFF=1

# Such tools run their model in a folder of their own. Claude Code turns each mark in a folder's name into a dash.
_OBSERVER = re.compile(r"[/\\-]observer-sessions(?:[/\\]|$)|[/\\]\.claude-mem(?:[/\\]|$)")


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

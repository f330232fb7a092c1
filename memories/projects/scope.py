"""Following a session from folder to folder. A folder may hold another repository by the time that it is mined."""

import os
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, partial
from pathlib import Path

from django.conf import settings

from memories.models import SessionLocation
from memories.projects import store
from memories.projects.excluded_folders import is_covered
from memories.projects.facts import digest
from memories.projects.folders import Scope, path_of, scope_of
from memories.system import clock, deferred, git

_FOLLOWED_SECONDS = 3600
_CLEAR_SECONDS = 10  # a session that starts so soon where another ended is that one, after `/clear`
_KEPT = timedelta(days=90)


@dataclass
class _LiveSessions:
    """What this process's hooks have seen, so that only a session's first one makes a query."""

    locations: dict[str, SessionLocation] = field(default_factory=dict)
    # By the folder that they started in: the session that was last heard from, and when.
    last_heard: dict[str, tuple[str, float]] = field(default_factory=dict)
    # By the folder that it was last in: where a session that ended had started, and when it ended.
    just_left: dict[Path, tuple[str, float]] = field(default_factory=dict)


@cache
def _live(state_dir: Path) -> _LiveSessions:
    return _LiveSessions()


def enter(session: str, cwd: str, file: str = "") -> Scope:
    """Return the scope of a running session's event, and note where it is. `file` is what the event is about."""
    scope = scope_of(cwd, claim=False)
    if not cwd:
        return scope
    location = _location(session)
    start = location.start or _inherited_start(scope.root) or cwd
    has_left_start = cwd != start and (scope.excluded or not Path(cwd).is_relative_to(start))
    if not scope.keys and not has_left_start:
        scope = scope_of(_folder_under_start(start, location.present, cwd, file))
    elif not scope.keys:
        scope = scope_of(cwd)
    if session:
        live = _live(settings.MEMEM.dir)
        live.locations[session] = location
        live.last_heard[start] = (session, time.monotonic())
        present = str(scope.root)
        keys = location.keys | {present: scope.keys[0]} if scope.keys else location.keys
        if (present, keys, False) != (location.present, location.keys, location.ended):
            location.start, location.present, location.keys, location.ended = start, present, keys, False
            deferred.submit(location.save)
    return scope


def leave(session: str) -> None:
    """Note that the session has ended. After `/clear`, its MCP server goes on to serve the next one under its id."""
    location = _location(session)
    if location.start:
        _live(settings.MEMEM.dir).just_left[Path(location.present)] = (location.start, time.monotonic())
        location.ended = True
        # Not `save`, which would bring back the row of a session that another process has forgotten.
        deferred.submit(partial(SessionLocation.objects.filter(id=location.id).update, ended=True))


def present_folder(launch_folder: str, session_id: str = "") -> str:
    """Return where the session that started in this folder is now. Without a live id, take the one last heard from."""
    location = _location(session_id)
    if location.present and not location.ended:
        return location.present
    last_heard = _live(settings.MEMEM.dir).last_heard
    real = os.path.realpath(path_of(launch_folder))
    session, heard = last_heard.get(launch_folder) or last_heard.get(real, ("", 0.0))
    if session and time.monotonic() - heard < _FOLLOWED_SECONDS:
        return _location(session).present or launch_folder
    return launch_folder


def as_it_was(session: str, folder: str, *, claim: bool = True) -> Scope:
    """Return a folder's scope when the session ran, if its hooks saw that, and otherwise as it is now."""
    now = scope_of(folder, claim=claim)
    path, keys = path_of(folder), _location(session).keys
    root = next((each for each in (path, *path.parents) if str(each) in keys), None)
    if not root:
        return now
    key = keys[str(root)]
    is_nested = now.keys and root.resolve() in now.root.resolve().parents
    project = store.current().directory.project_of([key])
    if key in now.keys or is_nested or not project:
        return now
    return Scope(project, root, "", is_covered(path) or store.is_project_excluded(project), in_repository=True)


def worked_in(session: str, start: str, folders: Iterable[str], files: Iterable[str] = ()) -> Scope:
    """Return the repository in which most of these turns' folders and files lie, or else the scope of the start.

    A file counts only under the start folder: to look into a library's checkout is not to work on it.
    """
    places = Counter(filter(None, folders))
    places.update(str(Path(file).parent) for file in files if start and Path(file).is_relative_to(start))
    votes: Counter[Scope] = Counter()
    for place, times in places.items():
        scope = as_it_was(session, place, claim=False)
        if scope.in_repository:
            votes[scope] += times
    return votes.most_common(1)[0][0] if votes else as_it_was(session, start)


def forget(session: str) -> None:
    _live(settings.MEMEM.dir).locations.pop(session, None)
    SessionLocation.objects.filter(id=digest(session)).delete()


def prune() -> None:
    """Drop the locations of old sessions."""
    SessionLocation.objects.filter(updated__lt=clock.confirmed_now() - _KEPT).delete()


def _location(session: str) -> SessionLocation:
    if location := _live(settings.MEMEM.dir).locations.get(session):
        return location
    return SessionLocation.objects.filter(id=digest(session)).first() or SessionLocation(id=digest(session))


def _inherited_start(root: Path) -> str:
    """Return where the session started that `/clear` has just ended in this checkout, if there is one."""
    start, ended = _live(settings.MEMEM.dir).just_left.pop(root, ("", 0.0))
    return start if time.monotonic() - ended < _CLEAR_SECONDS else ""


def _folder_under_start(start: str, present: str, cwd: str, file: str) -> str:
    """Outside git, a session is in the repository under its start that it last touched, or else still at its start."""
    path = Path(os.path.normpath(path_of(cwd) / path_of(file)))
    if file and path.is_relative_to(start):
        folder = next(filter(os.path.isdir, path.parents), path)
        if git.repository_at(folder):
            return str(folder)
    return present if Path(present).is_relative_to(start) else start

"""Where work happens. Callers ask here, and need not know how a folder becomes a project."""

import os
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from memories import projects
from memories.note import GENERAL
from memories.projects import exclusion, folders, globs, store, visits
from memories.projects.visits import Visit
from memories.system import git

_FOLLOWED_SECONDS = 3600
_CLEAR_SECONDS = 10  # a session that starts so soon where another ended is that one, after `/clear`

# By the folder that they started in: the session that was last heard from, and when.
_last_heard: dict[str, tuple[str, float]] = {}
# By the folder that it was last in: where a session that ended had started, and when it ended.
_just_left: dict[Path, tuple[str, float]] = {}


@dataclass(frozen=True)
class Scope:
    project: str
    root: Path  # the top of the checkout, or the folder itself outside git
    branch: str  # empty outside git, and on a detached HEAD
    excluded: bool
    in_repository: bool = False
    parents: tuple[str, ...] = ()  # for a submodule, the projects around it, whose notes hold here too

    @property
    def projects(self) -> tuple[str, ...]:
        return (self.project, *self.parents)


def scope_of(folder: str) -> Scope:
    """Reads a few small files. It starts git only when a repository's configuration is new or has changed."""
    return _scope(folder, _repository(folder))


def enter(session: str, cwd: str, file: str = "") -> Scope:
    """The scope of a running session's event. `file` is the file that the event is about, if any."""
    before = visits.load(session)
    start = before.start or _inherited_start(cwd) or cwd
    folder, repository = cwd, _repository(cwd)
    if not repository and cwd:
        folder = _folder_outside_git(start, before.present, cwd, file)
        repository = _repository(folder) if folder != cwd else None
    scope = _scope(folder, repository)
    if session and cwd:
        keys = {str(scope.root): folders.keys_of(repository)[0]} if repository else {}
        visit = Visit(start=start, present=str(scope.root), keys=before.keys | keys)
        _last_heard[start] = (session, time.monotonic())
        if visit != before:
            visits.save(session, visit)
    return scope


def leave(session: str) -> None:
    """The session has ended. After `/clear`, its MCP server goes on to serve the next one under the old id."""
    visit = visits.load(session)
    if visit.start:
        _just_left[Path(visit.present)] = (visit.start, time.monotonic())
        visits.save(session, visit.model_copy(update={"ended": True}))


def present_folder(launch_folder: str, session_id: str = "") -> str:
    """Where the session that started in this folder is now. Without a live id, it is the one last heard from."""
    visit = visits.load(session_id)
    if visit.present and not visit.ended:
        return visit.present
    real = os.path.realpath(folders.path_of(launch_folder))
    session, heard = _last_heard.get(launch_folder) or _last_heard.get(real, ("", 0.0))
    if session and time.monotonic() - heard < _FOLLOWED_SECONDS:
        return visits.load(session).present or launch_folder
    return launch_folder


def as_it_was(session: str, folder: str) -> Scope:
    """A folder's scope when the session ran, if its hooks saw that, and otherwise as it is now."""
    path, keys = folders.path_of(folder), visits.load(session).keys
    root = next((each for each in (path, *path.parents) if str(each) in keys), None)
    repository = _repository(folder)
    if not root:
        return _scope(folder, repository)
    key = keys[str(root)]
    is_unchanged = repository and key in folders.keys_of(repository)
    is_nested = repository and root.resolve() in repository.root.parents
    project = store.current().directory.project_of([key])
    if is_unchanged or is_nested or not project:
        return _scope(folder, repository)
    return Scope(project, root, "", globs.cover(path) or projects.is_project_excluded(project), in_repository=True)


def worked_in(session: str, start: str, folders: Iterable[str], files: Iterable[str] = ()) -> Scope:
    """The repository in which most of these turns' folders and files lie, or else the scope of the start.

    A file counts only under the start folder: to look into a library's checkout is not to work on it.
    """
    places = Counter(filter(None, folders))
    places.update(str(Path(file).parent) for file in files if start and Path(file).is_relative_to(start))
    votes: Counter[Scope] = Counter()
    for place, times in places.items():
        scope = as_it_was(session, place)
        if scope.in_repository:
            votes[scope] += times
    return votes.most_common(1)[0][0] if votes else as_it_was(session, start)


def forget(session: str) -> None:
    visits.forget(session)


def _inherited_start(cwd: str) -> str:
    start, ended = _just_left.pop(projects.root_of(cwd), ("", 0.0))
    return start if time.monotonic() - ended < _CLEAR_SECONDS else ""


def _repository(folder: str) -> git.Repository | None:
    return git.repository_at(folders.path_of(folder)) if folder else None


def _scope(folder: str, repository: git.Repository | None) -> Scope:
    if not folder:
        return Scope(GENERAL, projects.root_of(folder), "", projects.is_excluded(folder))
    path = folders.path_of(folder)
    if not repository:
        project, former_root = folders.outside_git(path), folders.former_root(path)
        return Scope(project, former_root or path, "", exclusion.applies(path, None, project), bool(former_root))
    project = folders.for_repository(repository)
    excluded = exclusion.applies(path, repository, project)
    parents = []
    outer = repository
    while around := git.superproject(outer):
        parents.append(folders.for_repository(around))
        excluded = excluded or exclusion.applies(around.root, around, parents[-1])
        outer = around
    root = folders.root_as_spelled(path, repository)
    return Scope(project, root, repository.branch, excluded, in_repository=True, parents=tuple(parents))


def _folder_outside_git(start: str, present: str, cwd: str, file: str) -> str:
    """Under the start folder, a session is in the repository that it last touched, or else still at its start."""
    if cwd != start and (not Path(cwd).is_relative_to(start) or projects.is_excluded(cwd)):
        return cwd
    if file and (path := Path(os.path.normpath(folders.path_of(cwd) / folders.path_of(file)))).is_relative_to(start):
        folder = next((each for each in path.parents if os.path.isdir(each)), path)  # noqa: PTH112
        if git.repository_at(folder):
            return str(folder)
    return present if Path(present).is_relative_to(start) else start

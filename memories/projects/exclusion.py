"""What memem must not read, and must not send to a model."""

from pathlib import Path

from memories.note import GENERAL, folded
from memories.projects import folders, globs, names, store
from memories.projects.facts import Exclusion, digest
from memories.system import git


def is_excluded(folder: str) -> bool:
    """By MEMEM_EXCLUDE, where a glob also covers what is under it and its worktrees, or by the project's switch."""
    if not (globs.patterns() or store.current().directory.digests):
        return False
    if not folder:
        return store.current().directory.is_excluded(GENERAL)
    path = folders.path_of(folder)
    return applies(path, git.repository_at(path), folders.for_folder(folder))


def applies(path: Path, repository: git.Repository | None, project: str) -> bool:
    """As `is_excluded`, for a caller that has found the folder's repository and project already."""
    return _is_covered(path, repository) or store.current().directory.is_excluded(project)


def is_project_excluded(project: str) -> bool:
    """By its switch, or because MEMEM_EXCLUDE covers every clone of it."""
    return store.current().is_excluded(names.canonical(project))


def excluded() -> set[str]:
    """The projects whose switch is set, among those that this machine knows by name."""
    record = store.current()
    known = {record.canonical(name) for name in (*record.directory.names, *record.spellings)}
    return {project for project in known if record.directory.is_excluded(project)}


def set_excluded(project: str, exclude: bool) -> None:
    project = names.canonical(project)
    with store.editing() as record:
        record.spellings.setdefault(folded(project), project)
        if exclude != record.directory.is_excluded(project):
            digests = tuple(map(digest, [project, *record.directory.addresses(project)]))
            record.add(Exclusion(at=record.now(), digests=digests, lifted=not exclude))


def _is_covered(path: Path, repository: git.Repository | None) -> bool:
    if not globs.patterns():
        return False
    if globs.cover(path):
        return True
    if repository:
        return globs.cover(repository.main_folder)
    root = folders.removed_root(path)
    return root is not None and globs.cover(store.current().checkouts[str(root)].main_folder)

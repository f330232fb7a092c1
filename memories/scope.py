"""Where work happens. Callers ask here, and need not know how a folder becomes a project."""

from dataclasses import dataclass
from pathlib import Path

from memories import projects
from memories.system import git


@dataclass(frozen=True)
class Scope:
    project: str
    root: Path  # the top of the checkout, or the folder itself outside git
    branch: str  # empty outside git, and on a detached HEAD
    excluded: bool
    in_repository: bool = False
    parents: tuple[str, ...] = ()  # for a submodule, the projects around it, whose notes hold here too


def scope_of(folder: str) -> Scope:
    """Reads a few small files. It starts git only when a repository's configuration is new or has changed."""
    root = projects.root_of(folder)
    repository = git.repository_at(root)
    return Scope(
        project=projects.for_folder(folder),
        root=root,
        branch=repository.branch if repository else "",
        excluded=projects.is_excluded(folder),
        in_repository=repository is not None,
    )

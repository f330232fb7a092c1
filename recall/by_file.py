"""The memories whose `paths` name a file."""

import os
from pathlib import Path

from memories.models import Memory
from memories.note import GENERAL
from memories.system import git
from recall import triggered

Entries = dict[str, list[tuple[str, int]]]  # a released name


def about_file(file: Path, root: Path, project: str) -> list[Memory]:
    """The most important first."""
    hits = [hit for hit in triggered.by_file(spellings(file, root)) if hit.note.project in (project, GENERAL)]
    return triggered.memories_of(hits[:50])


def spellings(file: Path, root: Path) -> list[Path]:
    """The ways in which `paths` may name a file, for a session whose checkout is `root`."""
    found = [file]
    if file.is_relative_to(root):
        found.append(file.relative_to(root))
    # It may be in another worktree of the same repository, or be reached through a symlink.
    folder = next((each for each in file.parents if os.path.isdir(each)), root)  # noqa: PTH112  is_dir can raise
    theirs = git.repository_at(folder)
    if theirs and theirs.root != root and (ours := git.repository_at(root)) and ours.common_dir == theirs.common_dir:
        found.append((folder.resolve() / file.relative_to(folder)).relative_to(theirs.root))
    return found

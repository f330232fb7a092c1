"""Checking the files that memories name against the repository. It labels; it never deletes."""

from pathlib import Path

from memories import projects
from memories.models import Memory


def check() -> None:
    with_paths = Memory.objects.filter(has_paths=True)
    for project in list(with_paths.values_list("project", flat=True).distinct()):
        # With no checkout to look at, nothing follows either way.
        if roots := projects.checkouts(project):
            for key, paths, was in list(
                with_paths.filter(project=project).values_list("key", "paths", "missing_paths")
            ):
                if (missing := [path for path in paths if _is_gone(path, roots)]) != was:
                    Memory.objects.filter(key=key).update(missing_paths=missing)


def plain(pattern: str) -> str:
    """One spelling for an entry of `paths`, which is a file, a folder or a glob."""
    return pattern.replace("\\", "/").removeprefix("./").rstrip("/")


def _is_gone(pattern: str, roots: list[Path]) -> bool:
    path = plain(pattern)
    if path.startswith(("/", "~")) or ".." in path.split("/"):
        return False  # outside the repository
    if path.rpartition("/")[2].startswith(".env"):
        return False  # never committed, so most checkouts lack it
    if "*" in path:  # walking a whole tree for a glob costs too much, so only its folder is checked
        path = path.partition("*")[0].rpartition("/")[0]
    try:
        return not any((root / path).exists() for root in roots)
    except (OSError, ValueError):
        return False

"""Checking the files that memories name against the repository. It labels; it never deletes."""

from pathlib import Path

from memories import projects
from memories.models import Memory
from memories.system.path_entries import alternatives, fixed_part


def check() -> None:
    """Record, for each memory, which of its `paths` no checkout of its project has."""
    with_paths = Memory.objects.filter(has_paths=True)
    for project in list(with_paths.values_list("project", flat=True).distinct()):
        # With no checkout to look at, nothing follows either way.
        roots = projects.checkouts(project)
        if not roots:
            continue
        for key, paths, was in list(with_paths.filter(project=project).values_list("key", "paths", "missing_paths")):
            missing = [entry for entry in paths if all(_is_gone(path, roots) for path in alternatives(entry))]
            if missing != was:
                Memory.objects.filter(key=key).update(missing_paths=missing)


def _is_gone(path: str, roots: list[Path]) -> bool:
    if path.startswith(("/", "~")) or ".." in path.split("/"):
        return False  # outside the repository
    if path.rpartition("/")[2].startswith(".env"):
        return False  # never committed, so most checkouts lack it
    path = fixed_part(path)  # walking a whole tree for a glob costs too much, so only its folder is checked
    try:
        return not any((root / path).exists() for root in roots)
    except (OSError, ValueError):
        return False

"""The folders that MEMEM_EXCLUDE names."""

import glob
import os
from fnmatch import fnmatchcase
from pathlib import Path

from django.conf import settings

from memories.note import folded


def patterns() -> list[str]:
    return [os.path.expanduser(each).removesuffix("/**").rstrip("/") for each in settings.MEMEM.exclude]  # noqa: PTH111


def cover(folder: Path) -> bool:
    """Whether a glob matches this folder or one above it, by path or by name, in any case or Unicode form."""
    globs = [folded(form) for each in patterns() for form in _with_real_path(each)]
    if not globs:
        return False
    paths = [Path(each) for each in _with_real_path(str(folder))]
    names = {folded(form) for path in paths for each in (path, *path.parents) for form in (str(each), each.name)}
    return any(fnmatchcase(name, each) for name in names for each in globs)


def cover_folder_named(name: str) -> bool:
    """For a project with no known checkout: whether a glob names a folder called so, or one that holds it."""
    for pattern in patterns():
        last = Path(pattern).name
        if last.strip("*") and fnmatchcase(folded(name), folded(last)):
            return True
        if pattern.startswith("/"):
            folders = glob.glob(pattern) + glob.glob(f"{pattern}/*")  # noqa: PTH207  Path.glob takes no absolute glob
            if any(folded(Path(each).name) == folded(name) for each in folders):
                return True
    return False


def _with_real_path(path: str) -> set[str]:
    return {path, os.path.realpath(path)} if path.startswith("/") else {path}

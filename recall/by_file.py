"""The memories whose `paths` name a file."""

from collections import defaultdict
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath

from django.conf import settings

from memories.models import Memory, Revision
from memories.note import GENERAL
from memories.staleness import plain

Entries = dict[str, list[tuple[str, int]]]  # by the folder or file that they start from: (glob or "", key)


def about_file(file: Path, root: Path, project: str) -> list[Memory]:
    """The most important first. An entry of `paths` is a file, a folder or a glob."""
    entries = _entries(settings.MEMEM.dir, Revision.current(), project)
    spellings = [file, file.relative_to(root)] if file.is_relative_to(root) else [file]
    keys = {
        key
        for path in spellings
        for start in (path, *path.parents)
        for glob, key in entries.get(start.as_posix(), ())
        if not glob or _fits(path.as_posix(), glob)
    }
    if not keys:
        return []
    return list(Memory.objects.active().filter(key__in=sorted(keys)[-500:]).order_by("-importance", "-updated")[:50])


def _fits(path: str, glob: str) -> bool:
    glob = glob.replace("[", "[[]")  # brackets are common in route folders, and rare as a glob
    return fnmatchcase(path, glob) or fnmatchcase(path, glob.replace("**/", ""))


@lru_cache(maxsize=16)
def _entries(state_dir: Path, revision: int, project: str) -> Entries:
    entries: Entries = defaultdict(list)
    with_paths = Memory.objects.filter(has_paths=True, project__in=[project, GENERAL])
    for key, paths in with_paths.values_list("key", "paths"):
        for path in map(plain, paths):
            if "*" in path:
                entries[PurePosixPath(path.partition("*")[0] + "x").parent.as_posix()].append((path, key))
            elif path != ".":
                entries[path].append(("", key))
    return entries

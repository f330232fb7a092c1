"""Which files git ignores, and which a glob reaches. A tool's hook asks, so this reads the disk and runs no git."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from pathspec import GitIgnoreSpec
from wcmatch import glob

from memories.system import git, path_entries
from memories.system.files import stamp_at

_MOST_FOLDERS = 500  # that are looked into for one glob


def is_ignored(file: Path) -> bool:
    """Return whether the file is no part of the work, as build output and a command's log are not."""
    if ".git" in file.parts or file.suffix == ".log":
        return True
    existing = next((folder for folder in file.parents if os.path.isdir(folder)), file)  # noqa: PTH112  is_dir can raise
    repository = git.repository_at(existing)
    if not repository:
        return False
    file = existing.resolve() / file.relative_to(existing)
    # Each list with the folder that it speaks for. The first that names the file decides.
    lists = [(folder / ".gitignore", folder) for folder in file.parents if folder.is_relative_to(repository.root)]
    lists.append((repository.common_dir / "info" / "exclude", repository.root))
    lists.append((Path.home() / ".config" / "git" / "ignore", repository.root))
    for source, folder in lists:
        if not os.path.isfile(source):  # noqa: PTH113
            continue
        patterns = _patterns_in(source, stamp_at(source))
        name = file.relative_to(folder).as_posix()
        for spelling in (name, f"{name}/"):  # a removed `dist` may have been a folder
            if (is_listed := patterns.check_file(spelling).include) is not None:
                return is_listed
    return False


def files_matching(pattern: Path) -> list[Path]:
    """Return the files that an absolute glob reaches in a repository, without those that are ignored."""
    top = Path(path_entries.fixed_part(str(pattern)))
    if not git.repository_at(top) or is_ignored(top):
        return []
    escaped = path_entries.with_routes_escaped(str(pattern))
    matcher = glob.compile(escaped, flags=glob.GLOBSTAR | glob.DOTGLOB)
    found = []
    for folder, subfolders, names in islice(os.walk(top), _MOST_FOLDERS):
        goes_deeper = "**" in pattern.parts or len(Path(folder).parts) + 1 < len(pattern.parts)
        subfolders[:] = [name for name in subfolders if goes_deeper and not is_ignored(Path(folder, name))]
        # Of a folder's files with one ending, one stands for all, as each is compared with every rule.
        by_ending = {name.partition(".")[2]: name for name in names if matcher.match(f"{folder}/{name}")}
        found += [Path(folder, name) for name in by_ending.values()]
    return [file for file in found if not is_ignored(file)]


@lru_cache(maxsize=1000)
def _patterns_in(source: Path, stamp: str) -> GitIgnoreSpec:
    patterns = GitIgnoreSpec([])
    with suppress(OSError):
        for line in source.read_text("utf-8-sig", "replace").splitlines():
            with suppress(ValueError, re.error):  # git passes over a broken line too
                patterns += GitIgnoreSpec.from_lines([line])
    return patterns

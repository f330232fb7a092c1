"""Matching files against the entries of a note's `paths`. An entry is a file, a folder, or a glob as git reads it."""

import re
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import PurePosixPath

import bracex
from wcmatch import glob

_MAX_ALTERNATIVES = 256  # each pair of braces multiplies them
_MAX_BRACES = 50  # bracex recurses for each
_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
# A web framework's route, such as `[id]/`, `[[...slug]]/` or `[id].tsx`, is a name. `[0-9].sql` and `*.[ch]` are globs.
_ROUTE = re.compile(r"(?<![^/])(?!\[(?:\w-\w)+\])\[\[?[\w.=-]+\]\]?(?![^/.])")


def alternatives(entry: str) -> list[str]:
    """Return a path or glob for each choice in the entry's braces, each spelled in the one way."""
    entry = entry.replace("\\", "/")
    if not 0 < entry.count("{") <= _MAX_BRACES:
        return [_normalised(entry)]
    choices = bracex.iexpand(re.sub(r", +", ",", entry), limit=0)
    return [_normalised(choice) for choice in islice(choices, _MAX_ALTERNATIVES)]


def covers(entry: str, file: str) -> bool:
    """Return whether the entry names this file or a folder above it."""
    return any(matches(path, file) for path in alternatives(entry))


def matches(path: str, file: str) -> bool:
    """Return whether one of an entry's `alternatives` names this file or a folder above it."""
    if path.startswith("/") != file.startswith("/"):
        return False  # or `**/build/**` would cover all of a repository that lies in a folder named build
    return file == path or file.startswith(f"{path}/") or (is_glob(path) and _matcher(path).match(file))


@lru_cache(maxsize=2000)
def is_glob(path: str) -> bool:
    return bool(re.search(r"[*?\[]", _ROUTE.sub("", path)))


def with_routes_escaped(path: str) -> str:
    """Return the path as a glob in which a route, such as `[id]`, is a name and no class of characters."""
    return _ROUTE.sub(lambda route: route[0].replace("[", r"\[").replace("]", r"\]"), path)


def fixed_part(path: str) -> str:
    """Return the folder in which a glob starts to vary, which is "." at the top, or the whole of any other path."""
    fixed = takewhile(lambda name: not is_glob(name), path.split("/"))
    return "/".join(fixed) or ("/" if path.startswith("/") else ".")


def from_root(path: str) -> str:
    """Return the entry for a path from the repository's top. There `*.py` is `./*.py`, or it would be at any depth."""
    return f"./{path}" if "/" not in path and is_glob(path) else path


def under(folder: str, entry: str) -> str:
    """Return an entry that was written for a subfolder as one from the top. `*.py` still covers any depth in it."""
    is_at_any_depth = "/" not in entry and is_glob(entry)
    return PurePosixPath(folder, "**" if is_at_any_depth else "", entry).as_posix()


def _normalised(path: str) -> str:
    path = path.rstrip("/")
    return from_root(path[2:]) if path.startswith("./") else path


@lru_cache(maxsize=2000)
def _matcher(path: str) -> glob.WcMatcher[str]:
    pattern = path.removeprefix("./") if "/" in path else f"**/{path}"
    brackets_as_names = pattern.replace("[", r"\[")
    brackets_as_classes = with_routes_escaped(pattern)
    patterns = {brackets_as_names, brackets_as_classes}
    return glob.compile([*patterns, *(f"{each}/**" for each in patterns)], flags=_FLAGS)

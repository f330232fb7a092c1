"""Paths as people write them, in a note's `paths` and in a list of folders such as MEMEM_EXCLUDE.

An entry is a file, a folder, or a glob as git reads it.
"""

import os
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


MAX_LIST_CHARS = 10_000

_LOOK_ALIKES = str.maketrans("\u201c\u201d\u2018\u2019\uff5e", "\"\"''~")
_ARRAY = re.compile(r"""(?s)[\[(]\s*((?:["'~/$*].*|[^\])]*[,/][^\])]*)?)[\])]""")
_QUOTED = re.compile(r"""(?<![^\s,:;])("[^"\n]*"|'[^'\n]*')(?![^\s,:;])""")
# Before the start of a path, or after the end of a glob, a comma or a space is no part of a name.
_SURE_BREAK = re.compile(r"""[\r\n]|[:;,\s]+(?=["']?[~$/])(?<!\\ )|(?<=[*/])[:;,\s]+(?![^{]*\})""")
_LIST_MARK = re.compile(r"[:;,]|\s[~/]")
_PATH_BREAK = re.compile(r"[:;\uff1a\uff1b]")
_COMMA = re.compile(r"[,\uff0c\u3001](?![^{]*\})")
_COMMA_OR_SPACE = re.compile(r"(?:[,\uff0c\u3001]|(?<!\\)\s)(?![^{]*\})")
_NOT_A_LOCAL_PATH = re.compile(r"(?<![^\s,:;])((?:[A-Za-z]:[\\/]|\w+://|git@)[^\s,;]*)")
_BRACKETED_NAME = re.compile(r"(?<![^/])\[(?=[^/\]]+\](?:/|$))(?!\w-\w\])")

_MISTAKES = {
    r"[\x00-\x1f\ufffd]": "it is damaged, or is not UTF-8",
    r"\u2026$": f"the list is too long; it may have {MAX_LIST_CHARS:,} characters",
    r"\$|%\w+%|`": "it has a variable that is not set",
    r"^[A-Za-z]:[\\/]|\\": "it is a Windows path; write it with /, as this system sees it",
    r"^\w+://|^git@": "it is an address, not a folder",
    r"^!": "a folder cannot be taken back out with !",
    r"^\^|\||/\.\*$": "it is a regular expression, not a glob",
    r"[:;,\s]~/|[:;,]/": "it is several folders in one pair of quotation marks",
    r"^~": "~ must be followed by /",
    r"^\.\.?(?:/\**)?$|^\.\./": "it is not known what it is relative to; start it with / or ~",
    r"^'|\{[^}]*$|^[^{]*\}": "a quotation mark or a brace is not closed",
}


def listed_folders(text: str, *, is_one_item: bool = False) -> list[str]:
    """Split a list into its entries. Text that could be one name or several gives both.

    `is_one_item` is for an array's item or an argument, in which a colon or a space is usually part of a name.
    """
    if len(text) > MAX_LIST_CHARS:
        return [f"{text[:40]}\u2026"]
    text = text.translate(_LOOK_ALIKES).strip("\ufeff \t\r\n")
    if array := _ARRAY.fullmatch(text):
        text = array[1]
    elif _QUOTED.fullmatch(text) and _LIST_MARK.search(text):  # the shell's quotes, copied into a settings file
        text = text[1:-1]
    found = []
    for place, part in enumerate(_QUOTED.split(_NOT_A_LOCAL_PATH.sub(r'"\1"', text))):
        if place % 2:
            found.append(part[1:-1])
            continue
        for piece in _SURE_BREAK.split(part):
            for each in [piece] if is_one_item else _PATH_BREAK.split(piece):
                found += _readings(each.replace('"', "").strip(", \t"), is_one_item=is_one_item)
    return list(dict.fromkeys(re.sub(r"\\([ \[\]()&',])", r"\1", each.strip()) for each in found if each.strip()))


def mistake_in_folder(entry: str) -> str:
    """Return why an entry cannot be understood, or an empty string."""
    path = os.path.expanduser(entry)  # noqa: PTH111  Path.expanduser raises on ~nobody
    if path.startswith("/") and os.path.isdir(path.rstrip("/*")):  # noqa: PTH112  however odd its name is
        return ""
    return next((why for mistake, why in _MISTAKES.items() if re.search(mistake, path)), "")


def plain_folder(entry: str) -> str:
    """Spell an entry in the one way."""
    return os.path.normpath(os.path.expanduser(entry)).removesuffix("/**")  # noqa: PTH111


def folder_patterns(entry: str) -> set[str]:
    """Return the fnmatch patterns that an entry stands for. Brackets and braces may be part of a folder's name."""
    globs = {plain_folder(each) for each in [entry, *alternatives(entry)]}
    globs |= {each.replace("/**/", "/") for each in globs}
    globs |= {os.path.realpath(each) for each in globs if each.startswith("/")}
    globs |= {f"*/{each}" for each in globs if "/" in each and not each.startswith(("/", "*"))}
    return {form for each in globs for form in (each.replace("[", "[[]"), _BRACKETED_NAME.sub("[[]", each))}


def _readings(text: str, *, is_one_item: bool) -> list[str]:
    """Return `~/Acme, Inc` or `acme globex` whole, and also in parts unless it is a folder that exists."""
    is_rooted = text.startswith(("/", "~"))
    if is_rooted and os.path.isdir(plain_folder(text).rstrip("/*")):  # noqa: PTH112
        return [text]
    return [text, *(_COMMA if is_rooted or is_one_item else _COMMA_OR_SPACE).split(text)]

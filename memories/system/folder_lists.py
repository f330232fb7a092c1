"""Reading a list of folders as people write one, such as MEMEM_EXCLUDE, and turning its entries into patterns."""

import os
import re

from memories.system.path_entries import alternatives

MAX_CHARS = 10_000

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
    r"\u2026$": f"the list is too long; it may have {MAX_CHARS:,} characters",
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


def entries(text: str, *, is_one_item: bool = False) -> list[str]:
    """Split a list into its entries. Text that could be one name or several gives both.

    `is_one_item` is for an array's item or an argument, in which a colon or a space is usually part of a name.
    """
    if len(text) > MAX_CHARS:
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


def mistake_in(entry: str) -> str:
    """Return why an entry cannot be understood, or an empty string."""
    path = os.path.expanduser(entry)  # noqa: PTH111  Path.expanduser raises on ~nobody
    if path.startswith("/") and os.path.isdir(path.rstrip("/*")):  # noqa: PTH112  however odd its name is
        return ""
    return next((why for mistake, why in _MISTAKES.items() if re.search(mistake, path)), "")


def plain(entry: str) -> str:
    """Spell an entry in the one way."""
    return os.path.normpath(os.path.expanduser(entry)).removesuffix("/**")  # noqa: PTH111


def patterns(entry: str) -> set[str]:
    """Return the fnmatch patterns that an entry stands for. Brackets and braces may be part of a folder's name."""
    globs = {plain(each) for each in [entry, *alternatives(entry)]}
    globs |= {each.replace("/**/", "/") for each in globs}
    globs |= {os.path.realpath(each) for each in globs if each.startswith("/")}
    globs |= {f"*/{each}" for each in globs if "/" in each and not each.startswith(("/", "*"))}
    return {form for each in globs for form in (each.replace("[", "[[]"), _BRACKETED_NAME.sub("[[]", each))}


def _readings(text: str, *, is_one_item: bool) -> list[str]:
    """Return `~/Acme, Inc` or `acme globex` whole, and also in parts unless it is a folder that exists."""
    is_rooted = text.startswith(("/", "~"))
    if is_rooted and os.path.isdir(plain(text).rstrip("/*")):  # noqa: PTH112
        return [text]
    return [text, *(_COMMA if is_rooted or is_one_item else _COMMA_OR_SPACE).split(text)]

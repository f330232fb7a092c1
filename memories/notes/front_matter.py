"""Finding a note's front matter, and loading it as people really write it."""

import re
from dataclasses import dataclass

import yaml
from frontmatter.default_handlers import YAMLHandler

from memories.errors import UnreadableNoteError

MAX_FRONT_MATTER_CHARS = 200_000
MAX_NESTING = 20

_LOADER = yaml.CBaseLoader  # every scalar stays a string, so ids keep their zeros
_OPENING = re.compile(r"\s*+---[ \t]*\r?\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*(?:\r?\n|\Z)", re.MULTILINE)
KEY_LINE = re.compile(r"""^["']?(?P<key>[^\s#:"'-][^:\n"']{0,80})["']?:(?=\s|$)""", re.MULTILINE)
_MISTYPED_KEY = re.compile(r"(?im)^(?:id|title|project|tags|status)[:：]")
_FREE_TEXT = re.compile(r"(?im)^((?:title|name|description|project|evidence|reason) *:)[ \t]+(\S.*)$")
_HAS_A_COLON = re.compile(r"(?m)^([\w-]++:)[ \t]++(\w[^#:\n]*+: .*)$")  # in any key, it would not be valid YAML
_LOOSE_LIST = re.compile(r"(?im)^((?:tags?|related|contradicts|see_also|paths|globs) *:)(.*(?:\n *- .*)*)")
_LOOSE_ITEM = re.compile(r"(?m)^( *- ++)((?:#\S|\[\[|\*).*)")
_QUOTED_OR_MAPPING = re.compile(r"""[\[, ]["']|\{[^{}:]*+: """)
_COMMA = re.compile(r",(?![^{}]{0,200}\})")  # not one inside a glob's braces
_QUOTED = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+')(?:\s+#.*)?\s*""")
_COMMENT = re.compile(r"(?:^|(?<=\s))#(?:\s.*)?$")


@dataclass(frozen=True)
class Layout:
    """Joined in order, the parts are the whole text."""

    opening: str
    front: str
    closing: str
    body: str


def split(text: str) -> Layout:
    """Find the front matter. A text without any is all body."""
    opening = _OPENING.match(text)
    if not opening:
        return Layout("", "", "", text)
    closing = _CLOSING.search(text, opening.end())
    front = text[opening.end() : closing.start() if closing else None]
    if front.strip() and not _has_keys(front):
        return Layout("", "", "", text)  # prose between two rules
    if not closing:
        raise UnreadableNoteError("its front matter has no closing ---")
    return Layout(opening[0], front, closing[0], text[closing.end() :])


def _has_keys(front: str) -> bool:
    """Return whether it has a key, even one that is mistyped, or begins with one that is indented."""
    uncommented = re.sub(r"(?m)^[ \t]*+#.*", "", front)
    return bool(KEY_LINE.search(uncommented.lstrip()) or _MISTYPED_KEY.search(front))


def key_name(key: str) -> str:
    return key.strip().lower().replace(" ", "_").replace("-", "_")


def load(front: str) -> dict[str, object]:
    """Parse front matter, and normalise its keys. Values are strings, lists and dicts."""
    if len(front) > MAX_FRONT_MATTER_CHARS:
        raise UnreadableNoteError(f"its front matter is over the limit of {MAX_FRONT_MATTER_CHARS:,} characters")
    front = re.sub(r"(?m)^\t+", "  ", front)
    front = _LOOSE_LIST.sub(_quote_list, _FREE_TEXT.sub(_quote_text, front))
    front = _HAS_A_COLON.sub(lambda line: f"{line[1]} {quote(line[2].rstrip())}", front)
    try:
        _check_shape(front)
        values = YAMLHandler().load(front, Loader=_LOADER) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 2}" if mark else ""
        cause = getattr(error, "problem", None) or getattr(error, "reason", "")
        raise UnreadableNoteError(f"its front matter is not valid YAML{where}: {cause}") from None
    if not isinstance(values, dict):
        raise UnreadableNoteError("its front matter has no `key: value` lines, with a plain colon and a space")
    return {key_name(key): value for key, value in values.items()}


def quote(text: str) -> str:
    """Return a YAML string that every parser reads back unchanged, on one line."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    unprintable = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
    return '"' + re.sub(unprintable, lambda char: f"\\u{ord(char[0]):04x}", escaped) + '"'


def _check_shape(front: str) -> None:
    """Refuse what would explode or overflow the stack when it is built."""
    depth = 0
    for event in yaml.parse(front, Loader=_LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent):
            raise UnreadableNoteError("its front matter uses a YAML alias (*name); write the value out")
        if depth > MAX_NESTING:
            raise UnreadableNoteError(f"its front matter is nested more than {MAX_NESTING} deep")


def _quote_text(line: re.Match[str]) -> str:
    """Quote a free-text value, since people write `title: Fix: see #12` and mean all of it."""
    value = line[2].rstrip()
    continues = re.compile(r"\n +[^\s#]").match(line.string, line.end())
    unclosed = value[0] in "\"'[{" and not re.search(r"""["'\]}]""", value[1:])
    if _QUOTED.fullmatch(value) or continues or unclosed or re.fullmatch(r"\[[^\[\]]*\]", value):
        return line[0]
    comment = r"(?:^|\s)#" if line[1].lower().startswith("project") else r"(?<=  )# |^# "
    return f"{line[1]} {quote(re.split(comment, value)[0].rstrip())}"


def _quote_list(entry: re.Match[str]) -> str:
    """Quote #tags, [[links]] and *.globs, which YAML would read as comments, lists and aliases."""
    first, newline, block = entry[2].partition("\n")
    value = _COMMENT.sub("", first).strip()
    if value.startswith("[") and not re.match(r"\[\[[^\[]", value):  # a list, and no [[link]]
        if value.endswith("]") and not _QUOTED_OR_MAPPING.search(value):
            first = f" [{', '.join(quote(item.strip()) for item in _COMMA.split(value[1:-1]))}]"
    elif value and value[0] not in "\"'|>{&":
        first = f" {quote(value)}"
    block = _LOOSE_ITEM.sub(lambda item: item[1] + quote(_COMMENT.sub("", item[2]).strip()), block)
    return entry[1] + first + newline + block

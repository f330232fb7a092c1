"""Finding a note's front matter, and reading it and its values as people really write them.

A reader of a value raises a ValueError that says what is wrong.
"""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime

import yaml
from django.utils import timezone
from frontmatter.default_handlers import YAMLHandler

from memories.errors import UnreadableNoteError
from memories.notes.note import Item, Status, distinct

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

_NOT_IN_A_TAG = re.compile(r"""[\s!"$%&'()*,.:;<=>?@\[\\\]^`{|}~\u2000-\u206f]+""")
_TIME_OF_DAY = re.compile(r"[ t]\d\d?:\d\d.*")
_DATE_PUNCTUATION = re.compile(r"[-/.,\s年月日]+|(?<=\d)(?:st|nd|rd|th)\b")
_DATE_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_IMPORTANCE = {"lowest": 1, "trivial": 1, "low": 2, "medium": 3, "normal": 3, "high": 4, "highest": 5}
_IMPORTANCE |= {"critical": 5, "低": 2, "中": 3, "高": 4, "": 3}
_SWITCH = dict.fromkeys(("true", "yes", "on", "1", "是"), True)
_SWITCH |= dict.fromkeys(("false", "no", "off", "0", "否", ""), False)
_STATUS = {status.value: status.value for status in Status} | {"": Status.ACTIVE.value}
_STATUS |= dict.fromkeys(("archived", "obsolete", "superseded", "已废弃", "废弃"), Status.DEPRECATED.value)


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


def text(value: object) -> str:
    if isinstance(value, list) and len(value) <= 1:  # Obsidian can turn any property into a list
        return text(value[0]) if value else ""
    if not isinstance(value, str):
        raise ValueError("it should be one value")
    return value.strip()


def word(value: object) -> str:
    """Read one value, taking YAML's spellings of null as empty."""
    return "" if (found := text(value)) in ("null", "~", "None") else found


def items(value: object) -> list[str]:
    """Read a list, or a string that is split at commas and semicolons outside a glob's braces."""
    if isinstance(value, str):
        value = re.split(r"[,，、;；](?![^{}]{0,200}\})", word(value))
    if not isinstance(value, list):
        raise ValueError("it should be a list")
    return distinct(item for item in _flatten(value) if item)


def literals(value: object) -> list[str]:
    """Read a list of commands or errors. One string is one item, as these have commas of their own."""
    return items([word(value)] if isinstance(value, str) else value)


def switch(value: object) -> bool:
    return _looked_up(value, _SWITCH, "true or false")


def importance(value: object) -> int:
    if number := re.fullmatch(r"([1-5])(?:[.,]0+| ?/ ?5)?", unicodedata.normalize("NFKC", word(value))):
        return int(number[1])
    return _looked_up(value, _IMPORTANCE, "1 to 5")


def status(value: object) -> str:
    return _looked_up(value, _STATUS, "active, deprecated or held")


def _looked_up(value: object, spellings: dict[str, Item], expected: str) -> Item:
    spelled = unicodedata.normalize("NFKC", word(value)).lower()
    if spelled not in spellings:
        raise ValueError(f"it should be {expected}")
    return spellings[spelled]


def tags(value: object) -> list[str]:
    """Read tags. Spaces part them too where they have a #, or are one string with no comma."""
    found = items(value)
    is_one_string = isinstance(value, str) and len(found) == 1
    names = []
    for tag in found:
        names += tag.split() if is_one_string or tag.startswith("#") else [tag]
    return items([name.lstrip("#") for name in names])


def obsidian_tag(tag: str) -> str:
    """Return the nearest spelling that Obsidian takes: no spaces, no punctuation but _ - /, and not digits alone."""
    spelled = tag.strip().lstrip("#").replace("+", "plus").replace("#", "sharp")
    spelled = _NOT_IN_A_TAG.sub("-", spelled).strip("-/")
    return f"_{spelled}" if spelled.isdecimal() else spelled


def ids(value: object) -> list[str]:
    """Read a list of ids, or the ids at the end of the file names that [[links]] point to."""
    links = re.findall(r"\[\[[^\[\]]+\]\]", value) if isinstance(value, str) else []
    return items([_linked_id(item) for item in links or items(value)])


def one_id(value: object) -> str:
    return next(iter(ids(value)), "")


def count(value: object) -> int:
    written = word(value)
    if not re.fullmatch(r"[0-9]{0,9}", written):
        raise ValueError("it must be a whole number")
    return int(written or 0)


def moment(value: object) -> datetime | None:
    if not (spelled := word(value)):
        return None
    found = datetime.fromisoformat(spelled)
    if found.year in (MINYEAR, MAXYEAR):  # a change of time zone could overflow
        raise ValueError("the year is out of range")
    return found if found.tzinfo else timezone.make_aware(found)


def day(value: object) -> date | None:
    """Read a date in one of the documented forms, or in seconds or milliseconds since 1970."""
    spelled = unicodedata.normalize("NFKC", word(value)).lower().strip("[]")
    if not spelled:
        return None
    if re.fullmatch(r"1\d{9}(?:\d{3})?", spelled):
        return datetime.fromtimestamp(int(spelled[:10]), UTC).date()
    spelled = _TIME_OF_DAY.sub("", spelled)
    with suppress(ValueError):
        return date.fromisoformat(spelled)
    spelled = _DATE_PUNCTUATION.sub(" ", spelled).strip()
    readings = set()
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            readings.add(datetime.strptime(spelled, date_format).date())  # noqa: DTZ007  only the day is used
    if not readings:
        raise ValueError("it is not a date; write it as YYYY-MM-DD")
    if len(readings) > 1:
        raise ValueError("the day and month could be either way round; write it as YYYY-MM-DD")
    return readings.pop()


def _flatten(item: object) -> list[str]:
    if isinstance(item, dict):  # the original memem left `a: b` unquoted
        return [f"{key}: {value}" for key, value in item.items()]
    if isinstance(item, list):
        return [flat for inner in item for flat in _flatten(inner)]
    return [str(item).strip()]


def _linked_id(item: str) -> str:
    target = re.split(r"[|#]", item.strip("[]"))[0].removesuffix(".md").strip()
    if re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", target):
        return target
    return suffix[1] if (suffix := re.search(r"-([0-9a-f]{8})$", target)) else target

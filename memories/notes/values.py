"""Readers for front-matter values, as people spell them. Each raises a ValueError that says what is wrong."""

import re
import unicodedata
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime

from django.utils import timezone

from memories.notes.note import Item, Status, distinct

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

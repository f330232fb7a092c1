"""Front-matter values as people spell them. A ValueError says what is wrong with one."""

import re
import unicodedata
from datetime import UTC, date, datetime

from django.utils import timezone

from memories.note import Status

_NOT_IN_A_TAG = re.compile(r"""[\s!"$%&'()*,.:;<=>?@\[\\\]^`{|}~\u2000-\u206f]+""")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_IMPORTANCE = {"lowest": 1, "trivial": 1, "low": 2, "medium": 3, "normal": 3, "high": 4, "highest": 5}
_IMPORTANCE |= {"critical": 5, "低": 2, "中": 3, "高": 4}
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
    """Text in a place where YAML's spellings of nothing mean nothing."""
    return "" if (found := text(value)) in ("null", "~", "None") else found


def items(value: object) -> list[str]:
    if isinstance(value, str):
        return _distinct(re.split(r"[,，、;；](?![^{}]{0,200}\})", word(value)))
    if not isinstance(value, list):
        raise ValueError("it should be a list")
    return _distinct([flat for item in value for flat in _flatten(item)])


def literals(value: object) -> list[str]:
    """Commands and error messages have commas and semicolons of their own, so one string is one item."""
    return items([word(value)] if isinstance(value, str) else value)


def switch(value: object) -> bool:
    spelled = word(value).lower()
    if spelled not in _SWITCH:
        raise ValueError("it should be true or false")
    return _SWITCH[spelled]


def tags(value: object) -> list[str]:
    found = items(value)
    if isinstance(value, str) and len(found) == 1:
        found = found[0].split()
    return _distinct([part.lstrip("#") for tag in found for part in (tag.split() if tag[0] == "#" else [tag])])


def obsidian_tag(tag: str) -> str:
    """The nearest spelling that Obsidian takes: no spaces, no punctuation but _ - /, and not digits alone."""
    spelled = tag.strip().lstrip("#").replace("+", "plus").replace("#", "sharp")
    spelled = _NOT_IN_A_TAG.sub("-", spelled).strip("-/")
    return f"_{spelled}" if spelled.isdecimal() else spelled


def ids(value: object) -> list[str]:
    """Ids, or the ids at the end of the file names that [[links]] point to."""
    links = re.findall(r"\[\[[^\[\]]+\]\]", value) if isinstance(value, str) else []
    return _distinct([_linked_id(item) for item in links or items(value)])


def one_id(value: object) -> str:
    return next(iter(ids(value)), "")


def importance(value: object) -> int:
    spelled = unicodedata.normalize("NFKC", word(value)).lower()
    if number := re.fullmatch(r"([1-5])(?:[.,]0+| ?/ ?5)?", spelled or "3"):
        return int(number[1])
    if spelled not in _IMPORTANCE:
        raise ValueError("it should be 1 to 5")
    return _IMPORTANCE[spelled]


def status(value: object) -> str:
    if (spelled := word(value).lower()) not in _STATUS:
        raise ValueError("it should be active, deprecated or held")
    return _STATUS[spelled]


def moment(value: object) -> datetime | None:
    if not (spelled := word(value)):
        return None
    found = datetime.fromisoformat(spelled)
    if not 1 < found.year < 9999:
        raise ValueError("the year is out of range")
    return found if found.tzinfo else timezone.make_aware(found)


def day(value: object) -> date | None:
    spelled = unicodedata.normalize("NFKC", word(value)).lower().strip("[]")
    if not spelled:
        return None
    if parts := re.match(r"(\d{4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d\d?)(?!\d)|(\d{4})(\d\d)(\d\d)(?!\d)", spelled):
        year, month, number = (int(part) for part in parts.groups() if part)
        return date(year, month, number)
    if parts := re.match(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", spelled):
        low, high = sorted((int(parts[1]), int(parts[2])))
        if low != high <= 12:
            raise ValueError("the day and month could be either way round; write it as YYYY-MM-DD")
        return date(int(parts[3]), low, high)
    if re.fullmatch(r"1\d{9}(?:\d{3})?", spelled):
        return datetime.fromtimestamp(int(spelled[:10]), UTC).date()
    return _day_with_month_name(spelled)


def _day_with_month_name(spelled: str) -> date:
    spelled = re.sub(r"\d\d?:\d\d.*", "", spelled)
    month = re.search(rf"\b({'|'.join(_MONTHS)})", spelled)
    year, number = re.search(r"\b\d{4}\b", spelled), re.search(r"\b\d\d?(?!\d)", spelled)
    if not (month and year and number):
        raise ValueError("it is not a date; write it as YYYY-MM-DD")
    return date(int(year[0]), _MONTHS.index(month[1]) + 1, int(number[0]))


def _flatten(item: object) -> list[str]:
    if isinstance(item, dict):  # the original memem left `a: b` unquoted
        return [f"{key}: {value}" for key, value in item.items()]
    if isinstance(item, list):
        return [flat for inner in item for flat in _flatten(inner)]
    return [str(item)]


def _linked_id(item: str) -> str:
    target = re.split(r"[|#]", item.strip("[]"))[0].removesuffix(".md").strip()
    if re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", target):
        return target
    return suffix[1] if (suffix := re.search(r"-([0-9a-f]{8})$", target)) else target


def _distinct(found: list[str]) -> list[str]:
    return list(dict.fromkeys(item.strip() for item in found if item.strip()))

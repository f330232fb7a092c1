"""Telling a secret from a placeholder, a name or a piece of code."""

import re

_PLACEHOLDER = re.compile(
    r"^(?:\$[A-Z_a-z][A-Z_\d]*+(?:$|[/:])|\$[a-z_]++$|%\w++%$|%\(|\{[{\w]\w*+[ }.]|\[\w++\]|<)|\$[{(]|\*{3}|\.{3}"
    r"|(?i:x{5}|your[_-]|[_-]here$|example|placeholder|change[_-]?me|redacted)"
)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*+[(\[][\w.,=]*+(?:[)\]]|$)"  # a call or a look-up
    r"|[A-Za-z_]++(?:\.[A-Za-z_]\w*+)++$"  # settings.API_KEY
)
_REFERENCE = re.compile(
    r"\$?[A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)++$"  # ANOTHER_VARIABLE
    r"|(?:~|\.{0,2})/(?:[a-z.][a-z_.-]*+\d?|Users)/|\w++://"  # a file or a URL
    r"|arn:|[a-z\d-]++:\d{12}:"  # an AWS resource, or its tail
)
_DESCRIPTION = re.compile(
    r"(?i)(?:argon2|pbkdf2|[bs]crypt|sha-?\d|aes-?\d|base64|1password)[\w()$.-]*+$|\d\d?[-~]\d++[a-z]*+$"
)
_WORDS = re.compile(r"(?:(?:ed25519|[A-Za-z][a-z]*+\d{0,3}+|\d{1,4}+[a-z]?)(?:[_./:-]|$))++")  # prod/db-key-v2
_RUN = re.compile(r"[A-Z]?[a-z]++|[A-Z]++|\d++|[\W_]++")  # of one kind of character; noise has many
_PRONOUNCEABLE = re.compile(r"(?i)[^aeiouy\W\d]{0,3}+(?:[aeiouy]{1,2}+[^aeiouy\W\d]{0,3}+)++")
_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.search(value))


def is_commit_or_uuid(value: str) -> bool:
    return bool(_HASH.fullmatch(value))


def looks_random(value: str, shortest: int) -> bool:
    if len(value) < shortest or _REFERENCE.match(value) or _DESCRIPTION.match(value):
        return False
    if _WORDS.fullmatch(value):
        return len(value) >= 24 and value.isalpha() and not is_placeholder(value)  # no word is so long
    if is_placeholder(value) or _CODE.match(value):
        return len(value) >= 20 and len(_RUN.findall(value)) > 0.45 * len(value)  # it resembles one by chance
    if re.search(r"\d", value):
        return bool(re.search(r"[A-Za-z]|^\d{24}", value)) and not re.match(r"\d{4}-\d\d-\d\d", value)
    # camelCaseNames have few capitals; a random string has about half.
    return len(value) >= 20 and 0.3 < sum(map(str.isupper, value)) / len(value) < 0.8


def looks_like_password(value: str, *, assigned: bool) -> bool:
    if looks_random(value, 12):
        return True
    if not is_literal(value):
        return False
    if re.search(r"[\d!@#$%^&*]", value):
        return len(value) >= 6
    is_mixed = len(_RUN.findall(value)) > len(value) / 4 and len(value) >= 14
    return (assigned or is_mixed) and len(value) >= 12 and "pass" not in value.lower()


def is_literal(value: str) -> bool:
    """Return whether the value is the thing itself, and no placeholder, variable, path or piece of code."""
    return not (is_placeholder(value) or any(form.match(value) for form in (_CODE, _REFERENCE, _DESCRIPTION)))


def is_noise(value: str) -> bool:
    """Return whether the value is a jumble of capitals, small letters and digits, and not a name made of words."""
    has_every_kind = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", r"\d"))
    if len(value) < 10 or not has_every_kind or len(re.findall(r"[_./:,-]", value)) > len(value) / 10:
        return False
    in_words = sum(len(run) for run in _RUN.findall(value) if len(run) > 3 and _PRONOUNCEABLE.fullmatch(run))
    return in_words < 0.4 * len(value) and len(_RUN.findall(value)) > 0.3 * len(value)

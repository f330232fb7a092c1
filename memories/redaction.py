"""Taking secrets and <private> passages out of text.

Every repeat in these patterns is bounded or possessive, so the time is linear in the text.
"""

import re
from collections.abc import Iterator

from memories.files import encodable

MASK = "[REDACTED]"
_SHORTEST = 6  # no pattern fits in less, and most tags are less

_PROVIDER_KEYS = [
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{16,}+",
    r"sk-[A-Za-z0-9]{20,}+",
    r"(?:sk|rk)_(?:live|test)_\w{16,}+",
    r"(?:gh[pousr]|github_pat|whsec|gsk|r8|do[opr]_v1|shp(?:at|ss|ca)|sbp|lin_api|ntn)_\w{24,}+",
    r"(?:hf|npm)_[A-Za-z0-9]{24,}+",
    r"(?:glpat|xox[abeprs]|xapp|GOCSPX|pypi-AgE|xai|pplx|dckr_pat|AGE-SECRET-KEY)[\w-]{20,}+",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"(?:LTAI|AKID)[A-Za-z0-9]{16,}+",
    r"AIza[\w-]{30,}+",
    r"(?:ya29|hvs)\.[\w-]{20,}+",
    r"SG\.[\w-]{16,}+\.[\w-]{16,}+",
    r"\d{8,10}:AA[\w-]{30,}+",
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
    r"hooks\.slack\.com/services/[\w/]{20,}+",
    r"discord(?:app)?\.com/api/webhooks/[\w/-]{30,}+",
]
# A key may follow an escaped line break in a pasted log.
_PROVIDER_KEY = re.compile(rf"(?:(?<![\w-])|(?<=\\n))(?:{'|'.join(_PROVIDER_KEYS)})", re.ASCII)

_GAP = r"(?:\s|\\[rn])*+"
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
    rf"(?:{_GAP}(?:(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{{0,100}}+|[A-Za-z0-9+/=]{{16,}}+))++"
    rf"(?:(?:{_GAP}[A-Za-z0-9+/=]++){{0,2}}+{_GAP}-----END [A-Z0-9 ]{{1,50}}-----)?"
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,100}+:(?!\d{1,5}\?)(?P<value>[^\s/]{1,200})@")
_CREDENTIAL = re.compile(
    r"(?:\b(?:Bearer|Basic|bearer) |\s(?:-u|--user) [\w.@-]{1,60}+:|://(?=\w{20,100}+@)|sshpass -p ?['\"]?"
    r"|\bmysql\w{0,5} [^\n]{0,80}? -p['\"]?|(?i:identified by) ['\"])(?P<value>(?<=/)\w++|[!#-&(-_a-~]{8,}+)"
)
# Each name below has one of these in it, and they are far quicker to find.
_HINT = re.compile("pass|pw|secret|token|credential|key|密|秘|令")
_ASSIGNMENT = re.compile(
    r"(?P<name>passw(?:or)?d|passphrase|(?<![a-z])pass\b|(?<!old)pwd|(?<=_)pw\b|密码|口令|secret|token(?!i[sz])"
    r"|credential|密钥|秘钥|令牌|(?-i:_KEY\b)"
    r"|(?:api|access|private|account|signing|encryption|master|auth|app|license)[ _-]?key)"
    r"(?P<suffix>[A-Za-z0-9_-]{0,30}+)[\"'`*\]]{0,2}+"
    r"(?P<link>: ?str ?=|(?<=[\"']),|>|[ \t]{0,20}+(?:=>|:=|[=:：]|(?:是|为|改成|改为)[:：]?)"
    r"| (?:(?:for|to|of) [\w .-]{1,40}? )?(?:is|was)(?: now)?:? | to | )"
    r"[ \t*]{0,20}+(?=(?P<quote>[\"'`“]?)(?P<value>[!#-&(-;=-_a-~][!#-&(-_a-~]{5,63}+))",
    re.IGNORECASE,
)
_VALUE = re.compile(r"[!#-&(-_a-~]++")
_ABOUT_A_SECRET = re.compile(r"(?i)(?:timeout|length|ttl|age|expiry|seconds|days|rounds|iterations|commit)$")
_PLACEHOLDER = re.compile(
    r"^(?:\$[A-Z_a-z][A-Z_\d]*+(?:$|[/:])|\$[a-z_]++$|%\w++%$|%\(|\{[{\w]\w*+[ }.]|\[\w++\]|<)|\$[{(]|\*{3}|\.{3}"
    r"|(?i:x{5}|your[_-]|[_-]here$|example|placeholder|change[_-]?me|redacted)"
)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*+[(\[][\w.,=]*+(?:[)\]]|$)"  # a call or a look-up
    r"|[A-Za-z_]++(?:\.[A-Za-z_]\w*+)++$"  # settings.API_KEY
    r"|[A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)++$"  # ANOTHER_VARIABLE
    r"|(?:~|\.{0,2})/[a-z.][a-z_.-]*+/|\w++://|arn:"
)
_WORDS = re.compile(r"(?:(?:[A-Za-z][a-z]*+\d{0,3}+|\d{1,4}+[a-z]?)(?:[_./:-]|$))++")  # prod/db-key-v2
_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PRIVATE = re.compile(r"(?<!`)<private>(?! ?(?:tags?\b|标签))|</private>", re.IGNORECASE)


def clean(text: str) -> str:
    """Text as it may be stored or sent."""
    return redact(strip_private(encodable(text).replace("\0", "")))


def redact(text: str) -> str:
    """Mask each secret and keep the words around it."""
    if len(text) < _SHORTEST:
        return text
    text = _PRIVATE_KEY.sub(MASK, text)
    text = _PROVIDER_KEY.sub(lambda key: key[0] if _is_sample(key[0]) else MASK, text)
    spans = [m.span("value") for m in _URL_PASSWORD.finditer(text) if _is_url_password(m["value"])]
    spans += [m.span("value") for m in _CREDENTIAL.finditer(text) if _looks_random(m["value"], 8)]
    if _HINT.search(text.casefold()):
        spans += _assigned_secrets(text)
    return _mask(text, spans)


def strip_private(text: str) -> str:
    """Drop <private>…</private>. An unclosed tag hides the rest, which is the safe reading."""
    edges = [0, *(edge for span in _private_spans(text) for edge in span), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def private_passages(text: str) -> list[str]:
    return [text[start:end] for start, end in _private_spans(text)]


def has_unclosed_private(text: str) -> bool:
    return not strip_private(f"{text}\0").endswith("\0")


def _private_spans(text: str) -> Iterator[tuple[int, int]]:
    depth = start = 0
    for tag in _PRIVATE.finditer(text):
        if tag[0][1] != "/":
            start = start if depth else tag.start()
            depth += 1
        elif depth and not (depth := depth - 1):
            yield start, tag.end()
    if depth:
        yield start, len(text)


def _is_sample(key: str) -> bool:
    return (key.islower() and not re.search(r"\d", key) and "-" in key[8:]) or bool(re.search(r"(?i)x{12}", key))


def _is_url_password(value: str) -> bool:
    return not _PLACEHOLDER.search(value) and value.lower() not in ("password", "pass", "pwd", "secret")


def _assigned_secrets(text: str) -> Iterator[tuple[int, int]]:
    """A value is judged by its start, and masked to its end."""
    end = 0
    for match in _ASSIGNMENT.finditer(text):
        if (start := match.start("value")) >= end and _is_secret(match, _trimmed(match, match["value"])):
            whole = _VALUE.match(text, start)
            assert whole
            end = start + len(_trimmed(match, whole[0]))
            yield start, end


def _trimmed(match: re.Match[str], value: str) -> str:
    if match["link"] == ">":
        return value.partition("</")[0]
    return value if match["quote"] else value.rstrip(".,;:)}")


def _is_secret(match: re.Match[str], value: str) -> bool:
    link, is_password = match["link"].strip(), match["name"].lower().startswith(("pass", "pw", "密码", "口令"))
    if _ABOUT_A_SECRET.search(match["suffix"]):
        return False
    if link in ("", "to", ","):  # too loose a link for anything but a random string
        return _looks_random(value, 8 if is_password else 20) and (link == "," or not _HASH.fullmatch(value))
    if is_password:
        return _looks_like_password(value, assigned=link == "=" or (bool(match["quote"]) and link == ":"))
    return _looks_random(value, 12)


def _looks_like_password(value: str, *, assigned: bool) -> bool:
    if _PLACEHOLDER.search(value) or _CODE.match(value) or re.match(r"(?i)argon2|pbkdf2|sha-?\d|base64", value):
        return False
    if re.search(r"[\d!@#$%^&*]", value):
        return len(value) >= 6
    return assigned and len(value) >= 12 and "pass" not in value.lower()


def _looks_random(value: str, shortest: int) -> bool:
    if len(value) < shortest or _PLACEHOLDER.search(value) or _CODE.match(value) or _WORDS.fullmatch(value):
        return False
    if re.search(r"\d", value):
        return bool(re.search(r"[A-Za-z]", value)) and not re.match(r"\d{4}-\d\d-\d\d", value)
    # camelCaseNames have few capitals; a random string has about half.
    return len(value) >= 20 and 0.3 < sum(map(str.isupper, value)) / len(value) < 0.8


def _mask(text: str, spans: list[tuple[int, int]]) -> str:
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join(parts) + text[done:]

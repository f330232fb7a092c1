"""Taking secrets out of text, and personal data out of a command's output.

Every repeat in these patterns is bounded or possessive, so the time is linear in the text.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from memories.safety import credentials, private
from memories.safety.secret_values import is_commit_or_uuid, is_placeholder, looks_like_password, looks_random
from memories.system.files import encodable

MASK = "[REDACTED]"
VERSION = 2  # raise it when more is masked, and what is stored is cleaned again
_SHORTEST = 6  # no pattern fits in less, and most tags are less

_PROVIDER_KEYS = [
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{16,}+",
    r"sk-(?=[A-Za-z0-9]{20}|[\w-]{0,40}?[A-Z])[\w-]{20,}+",
    r"(?:dapi|SK|key-)[0-9a-f]{32}\b",
    r"(?:sk|rk)_(?:live|test)_\w{16,}+",
    r"(?:gh[pousr]|github_pat|whsec|gsk|r8|do[opr]_v1|shp(?:at|ss|ca)|sbp|lin_api|ntn)_\w{24,}+",
    r"(?:hf|npm)_[A-Za-z0-9]{24,}+",
    r"(?:glpat|xox[abeprs]|xapp|GOCSPX|pypi-AgE|xai|pplx|tvly-|sb_secret|dckr_pat|AGE-SECRET-KEY)[\w-]{20,}+",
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
# In a pasted log, a key may follow an escaped line break or space.
_PROVIDER_KEY = re.compile(rf"(?:(?<![\w-])|(?<=\\n)|(?<=%20|%3D))(?:{'|'.join(_PROVIDER_KEYS)})", re.ASCII)
_SAMPLE_KEY = re.compile(r"^(?=[^A-Z\d]*+$).{8,}-|(?i:x{12})")  # made of words, or crossed out

# Between a key's lines: the marks of a quote, a comment, a diff, a numbered listing or a string in code.
_GAP = r"""(?:[\s>#*"',→|]|\\[rn]|[-+](?!-{4}END)(?![A-Za-z0-9+/=])|(?<=\n)-(?!-{4}END)|(?://|\d{1,5}+:?)(?=[\s→]))*+"""
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
    rf"(?:{_GAP}(?:(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{{0,100}}+|[A-Za-z0-9+/=]{{16,}}+))++"
    rf"(?:(?:{_GAP}[A-Za-z0-9+/=]++){{0,2}}+{_GAP}-----END [A-Z0-9 ]{{1,50}}-----)?"
)
_URL_PASSWORD = re.compile(
    r"://[^\s:/]{0,100}+:(?!\d{1,5}[/?]|(?i:password|pass|pwd|secret)@[^\s/@]*+(?!@))"
    r"(?P<value>[^\s/]{1,200}(?=@)|(?=[a-z\d+/]{0,40}+[A-Z])[A-Za-z\d+/=]{12,200}+)@"
)
_BEFORE_A_CREDENTIAL = [
    r"\b(?:Bearer|bearer|BEARER) |\bBasic (?!OAuth)",
    r"(?i:authorization)\W{1,8}+f?\W?[Tt]oken ",
    r"://(?=\w{20,100}+@)",
    r"[?&](?:key|sig|signature)=(?=[\w%-]{20})",
    r"\"auth\": ?\"|-key-data: ",  # in the files of Docker and kubectl
]
_CREDENTIAL = re.compile(rf"(?:{'|'.join(_BEFORE_A_CREDENTIAL)})(?P<value>(?<=/)\w++|[!#-&(-_a-~]{{8,}}+)")
# Each name below has one of these in it, and they are far quicker to find.
_HINT = re.compile("pass|pw|secret|token|credential|key|密|秘|令")
_ASSIGNMENT = re.compile(
    r"(?P<name>passw(?:or)?d|passphrase|(?<![a-z])pass\b|(?<!old)pwd|(?<=_)pw\b|密码|口令|secret|token(?!i[sz])"
    r"|credential|密钥|秘钥|令牌|(?-i:_KEY\b)|(?<![a-z_])key(?=\W{0,3}+是?\w{32})"
    r"|(?:api|access|private|account|signing|encryption|master|auth|app|license)[ _-]?key)"
    r"(?P<suffix>[A-Za-z0-9_-]{0,30}+)[\"'`*\]]{0,2}+"
    r"(?P<link>: ?str ?=|(?<=[\"']),|>|\r?\n {0,40}+value:"
    r"|[ \t]{0,20}+(?:=>|->|:=|[=:：|]|(?:是|为|改成|改为|设置?[为成])[:：]?)"
    r"| (?:(?:for|to|of) [\w .-]{1,40}? )?(?:is|was)(?: now)?:? | to | )"
    r"[ \t*]{0,20}+(?=(?P<quote>[\"'`“]?)(?P<value>[!#-&(-;=-_a-~][!#-&(-_a-~]{5,63}+))",
    re.IGNORECASE,
)
_WHOLE_VALUE = re.compile(r"""(?<=")[^"\n]{1,100}+(?=")|(?<=')[^'\n]{1,100}+(?=')|[!#-&(-_a-~]++""")
_ABOUT_A_SECRET = re.compile(  # the last word of a name such as PASSWORD_MIN or secretName
    r"(?:^|[_-]|(?<=[a-z])(?=[A-Z]))(?i:timeout|length|min|max|ttl|age|expiry|seconds|days|budget|rounds|iterations"
    r"|commit|encryption|regex|pattern|field|name|less)$|(?i:_id)$"
)

# Not `git@host`, `user@host:path`, `package@1.2.3`, `logo@2x.png` or `getty@tty1.service`.
_EMAIL = re.compile(
    r"(?<![\w.%+-])(?<!://)(?!git@)[\w.%+-]{1,64}+(?:@|%40)(?!\dx\.)(?:[A-Za-z\d-]{1,63}+\.){1,6}+"
    r"(?!(?:service|socket|timer|js|ts|json)\b)[A-Za-z]{2,24}+(?![\w-]|:[/~\w])"
)
_CARD = re.compile(r"(?<![\w.-])[2-6]\d{3}([ -]?)\d{4,6}\1\d{4,5}(?:\1\d{3,4})?(?![\w-]|\.\d)")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?\b")
_OTHER_NUMBERS = re.compile(
    r"(?<![\w.+-])(?:\d{3}-\d\d-\d{4}"  # social security, in the United States
    r"|[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dX]"  # a resident's identity, in China
    r"|\+[1-9](?:[ ()-]{0,2}\d){9,13}|(?:\(\d{3}\) ?|\d{3}-)\d{3}-\d{4}|1[3-9]\d{9})"  # phones
    r"(?![\w-]|\.\d)",
    re.ASCII,
)


def clean(text: str) -> str:
    """Return text as it may be stored or sent: without private passages, secrets or unstorable characters."""
    return redact(private.strip(encodable(text).replace("\0", "")))


def clean_output(output: str) -> str:
    """Clean what a command printed. Personal data goes too."""
    output = clean(output)
    return masked(output, _personal_data(output))


def _personal_data(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each piece of personal data."""
    found = [*_EMAIL.finditer(text), *_OTHER_NUMBERS.finditer(text)]
    found += filter(_is_card_number, _CARD.finditer(text))
    found += filter(_is_iban, _IBAN.finditer(text))
    return [match.span() for match in found]


def _is_card_number(found: re.Match[str]) -> bool:
    """Apply Luhn's check, which tells a card from any other long number."""
    digits = [int(digit) for digit in reversed(found[0]) if digit.isdigit()]
    doubled = [sum(divmod(2 * digit, 10)) for digit in digits[1::2]]
    return len(digits) >= 14 and (sum(digits[::2]) + sum(doubled)) % 10 == 0


def _is_iban(found: re.Match[str]) -> bool:
    compact = found[0].replace(" ", "")
    return int("".join(str(int(character, 36)) for character in compact[4:] + compact[:4])) % 97 == 1


def without_credentials_of(command: str, output: str) -> str:
    """Mask each credential of a command where its output repeats it, with nothing around it to tell what it is."""
    for start, end in credentials.spans_in(command):
        output = output.replace(command[start:end], MASK)
    return output


def each_text(value: Any, cleaner: Callable[[str], str]) -> Any:
    """Return a JSON value with every text in it passed through the cleaner."""
    if isinstance(value, Mapping):
        return {key: each_text(item, cleaner) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [each_text(item, cleaner) for item in value]
    return cleaner(value) if isinstance(value, str) else value


def redact_public(text: str) -> str:
    """Return text as it may be written to a note's file: redacted, but with its private passages as they are."""
    parts = private.split(encodable(text).replace("\0", ""))
    parts[::2] = map(redact, parts[::2])
    return "".join(parts)


def redact(text: str) -> str:
    """Mask each secret and keep the words around it."""
    if len(text) < _SHORTEST:
        return text
    text = _PRIVATE_KEY.sub(MASK, text)
    text = _PROVIDER_KEY.sub(lambda key: key[0] if _SAMPLE_KEY.search(key[0]) else MASK, text)
    spans = [m.span("value") for m in _URL_PASSWORD.finditer(text) if not is_placeholder(m["value"])]
    spans += [m.span("value") for m in _CREDENTIAL.finditer(text) if looks_random(m["value"], 8)]
    spans += credentials.spans_in(text)
    if _HINT.search(text.casefold()):
        spans += _assigned_secrets(text)
    return masked(text, spans)


def _assigned_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each secret that follows a name such as `password`. Its start decides."""
    end = 0
    for match in _ASSIGNMENT.finditer(text):
        if (start := match.start("value")) >= end and _is_secret(match, _trimmed(match, match["value"])):
            whole = _WHOLE_VALUE.match(text, start)
            assert whole
            end = start + len(_trimmed(match, whole[0]))
            yield start, end


def _trimmed(match: re.Match[str], value: str) -> str:
    if match["link"] == ">":
        return value.partition("</")[0]
    return value if match["quote"] else value.rstrip(".,;:)}")


def _is_secret(match: re.Match[str], value: str) -> bool:
    """Whether the value after a name such as `token` is a secret, by that name and what links the two."""
    name, link = match["name"].lower(), match["link"].strip()
    is_password = name.startswith(("pass", "pw", "密码", "口令"))
    if _ABOUT_A_SECRET.search(match["suffix"]):
        return value.isalnum() and looks_random(value, 20) and not is_commit_or_uuid(value)
    # These say too little to mask anything but a random string.
    if link in ("", "to", ",", "|", "->") or name == "key":
        return looks_random(value, 8 if is_password else 20) and (link == "," or not is_commit_or_uuid(value))
    if name == "pass" and link != "=" and not re.match(r"\d*+[^\W\d]{3}", value):
        return looks_random(value, 8)  # and not "tests pass: 142/142"
    if is_password:
        return looks_like_password(value, assigned=link == "=" or (bool(match["quote"]) and link == ":"))
    return looks_random(value, 12)


def masked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Return the text with a mask in the place of each span. Spans that overlap share one."""
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join(parts) + text[done:]

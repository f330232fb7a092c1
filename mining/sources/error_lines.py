"""Picking the lines that carry an error out of a program's output, and cutting a huge paste down to them."""

import re

from memories.checks.triggers import COLOUR_CODE

PASTE_CHARS = 40_000  # nobody types more than this
_END_CHARS = 6_000
_PASTE_ERRORS = 40
_LINE_CHARS = 300

# How programs announce an error. Prose and code that only mention one do not match.
_ANNOUNCED = re.compile(
    r"""
    ^\W{0,3}(?i:error|fatal(?:\ error)?|panic|failure)(?:\[[\w-]+\]|\ [A-Z]+\d+)?:
    | :\ (?:fatal\ )?error(?:\[[\w-]+\]|\ [A-Z]+\d+)?: | \ -\ error\ [A-Z]+\d+:
    | ^(?:E\s+|Uncaught\ |Caused\ by:\ )?(?:[\w.]+\.|\w+::)?[A-Z]\w*(?:Error|Exception)(?:\ \[\w+\])?:\ \S
    | ^(?:npm\ (?:ERR!|error)|ERR_PNPM_|E:\ |error\ [A-Z]|ERROR\b|\[ERROR\]|FAILED\b|FAIL\b|---\ FAIL:|BUILD\ FAIL)
    | ^(?:Traceback\ \(most|Segmentation\ fault|Exception\ in\ thread|thread\ '.{1,80}'\ panicked)
    | ^[\w./-]+:\ (?:cannot|can't|could\ not|couldn't|unable\ to|failed\ to)\  | ^Error\ response\ from
    | ^(?:Cannot|Can't|Could\ not|Couldn't|Unable\ to|Failed\ to|An\ error\ occurred|!\ \[(?:remote\ )?rejected\])\s
    | ^g?make(?:\[\d+\])?:\ \*\*\* | ^\S+\.go:\d+:\d+:\ \S
    | :\ (?:command\ not\ found|not\ found$|No\ such\ file\ or\ directory|Permission\ denied|No\ module\ named)
    """,
    re.VERBOSE,
)
# Enough once something is known to have gone wrong.
_SUSPICIOUS = re.compile(
    r"(?i:\berr(?:or)?\b|fatal|panic|\bfail(?:ed|ure|s)?\b|critical|denied|refused|rejected|timed out|\bcannot\b"
    r"|\bcan't|could not|couldn't|unable to|not found|no such|undefined|unknown|invalid|missing|killed|out of memory)"
    r"|[a-z](?:Error|Exception)\b|\bE(?:NO|ACCES|CONN|ADDR|PERM|EXIST|RESOLVE)[A-Z]*\b|错误|失败|异常"
)


def lines_of(output: str) -> list[str]:
    lines = (line.strip()[:_LINE_CHARS] for line in COLOUR_CODE.sub("", output).splitlines())
    return [line for line in lines if line]


def announces_error(line: str) -> bool:
    return bool(_ANNOUNCED.search(line))


def error_lines(lines: list[str], limit: int) -> list[str]:
    """Pick the lines that tell of an error, in their order and one of each shape. Announced ones are preferred."""
    shapes: dict[str, str] = {}
    for line in lines:
        if _SUSPICIOUS.search(line) or announces_error(line):
            shapes.setdefault(re.sub(r"[0-9a-f]*\d[0-9a-f]*", "0", line[:_LINE_CHARS]), line)
    found = list(shapes.values())
    chosen = _ends([line for line in found if announces_error(line)], limit)
    chosen += _ends([line for line in found if not announces_error(line)], limit - len(chosen))
    return [line for line in found if line in chosen]


def cut_paste(text: str) -> str:
    """Cut a huge paste down to its two ends, where the user's own words are, and the error lines between them."""
    if len(text) <= PASTE_CHARS:
        return text
    middle = text[_END_CHARS:-_END_CHARS]
    errors = error_lines(lines_of(middle), _PASTE_ERRORS)
    notice = f"[{len(middle):,} pasted characters are left out here, but for their error lines]"
    return "\n".join([text[:_END_CHARS], notice, *errors, "[…]", text[-_END_CHARS:]])


def _ends(lines: list[str], limit: int) -> list[str]:
    """Keep the first and the last lines: the first error is often the cause, and the last the verdict."""
    if len(lines) <= limit:
        return lines
    last = limit // 2
    return lines[: limit - last] + lines[len(lines) - last :]

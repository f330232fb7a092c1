"""Which lines of a program's output tell of an error, and which of them say why."""

import re
from itertools import pairwise

COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LINE_CHARS = 300
_FALLBACK_LINES = 4
_TASK_PREFIX = r"^(?:\[[\w:@/.-]+\]\s+|[\w@/.-]+[ :](?:build|test|lint|typecheck):\s+)?"  # as task runners print it
SHELL_ERROR = re.compile(r"^(?:\(eval\)|(?:/[\w/]+/)?(?:ba|z|da)?sh):(?:\w+:)?(?:\d+:)? \S")
# How programs announce an error. Prose and code that only mention one do not match.
_ANNOUNCED = re.compile(
    _TASK_PREFIX
    + r"""(?: \W{0,3}(?i:error|fatal(?:\ error)?|panic|failure)(?:\[[\w-]+\]|\ [A-Z]+\d+)?:
    | (?:E\s+|Uncaught\ |Caused\ by:\ )?(?:[\w.]+\.|\w+::)?[A-Z]\w*(?:Error|Exception)(?:\ \[\w+\])?:\ \S
    | npm\ (?:ERR!|error)|ERR_PNPM_|E:\ |error\ [A-Z]|ERROR\b|\[ERROR\]|FAILED\b|FAIL\b|CONFLICT\ \(|Error\ response
    | Segmentation\ fault|Exception\ in\ thread|thread\ '.{1,80}'\ panicked|!\ \[(?:remote\ )?rejected\]
    | (?:[\w./-]+:\ )?(?i:cannot|can't|could\ not|couldn't|unable\ to|failed\ to|an\ error\ occurred)\s
    | (?i:unknown|unrecognized|invalid)\ (?:flag|option|command|argument)|g?make(?:\[\d+\])?:\ \*\*\*
    | \S+\.go:\d+:\d+:\ \S | \d+:\d+\s+error\s | curl:\ \(\d+\) | gh:\ .*\(HTTP\ [45]\d\d\) )
    | :\ (?:fatal\ )?error(?:\[[\w-]+\]|\ [A-Z]+\d+)?: | \ -\ error\ [A-Z]+\d+:
    | :\ (?:command\ not\ found|not\ found$|No\ such\ file\ or\ directory|Permission\ denied|No\ module\ named)""",
    re.VERBOSE,
)
# These say that a run failed, and not why.
_VERDICT = re.compile(
    r"""(?:exited|failed)\ with\ (?:exit\ )?(?:code|status)\ [1-9] | ELIFECYCLE | RECURSIVE_RUN | ERROR\ task\ failed
    | ^(?:FAIL(?:$|\t)|---\ FAIL:|BUILD\ FAIL|Traceback\ \(most|exit\ status\ [1-9]) | make\S*\ \*\*\*\ \[.*\]\ Error
    | ^(?:\W*|Tests?:?\s.*|Found\ |.*(?:problems?\ \(|passed,\ ))[1-9]\d*\ (?:failed|failing|fail$|errors?\b)""",
    re.VERBOSE,
)
_PASSED = re.compile(r"^(?:\W*|Tests?:?\s+)[1-9]\d* pass(?:ed|ing)?\b|^ok\s+\S+\s+[(\d]|^PASS$")
# Enough once something is known to have gone wrong.
_SUSPICIOUS = re.compile(
    r"(?i:\berr(?:or)?\b|fatal|panic|\bfail(?:ed|ure|s)?\b|critical|denied|refused|rejected|timed out|\bcannot\b"
    r"|\bcan't|could not|couldn't|unable to|not found|no such|undefined|unknown|invalid|missing|killed|out of memory)"
    r"|[a-z](?:Error|Exception)\b|\bE(?:NO|ACCES|CONN|ADDR|PERM|EXIST|RESOLVE)[A-Z]*\b|错误|失败|异常"
    r"|\.\w+:\d+(?::\d+)?: \S|^[×✖✗✘] "
)
# Advice, a task runner's own lines, stack frames, passing tests, and lines with no word.
_NOISE = re.compile(_TASK_PREFIX + r"(?:hint:|[$>] |at \S|Finished in |=== [A-Z]+ |--- PASS|ok\s|\?\s|[✓✔]|\W*$)")
_CARET = re.compile(_TASK_PREFIX + r"[~^]+$")  # under a line of source code
_VARYING = re.compile(r"""(?<!\w)(['"`]).*?\1|[^\s:(]*[/\\][^\s:)]*|\b[0-9a-f]*\d[0-9a-f]*\b|\d+""")


def lines_of(output: str) -> list[str]:
    lines = (line.strip()[:_LINE_CHARS] for line in COLOUR_CODE.sub("", output).splitlines())
    return [line for line in lines if line]


def announces_error(line: str) -> bool:
    return bool(_ANNOUNCED.search(line) or SHELL_ERROR.match(line))


def shows_failure(lines: list[str]) -> bool:
    """Return whether the output is that of a failed run. Tests that pass may well log errors."""
    return any(map(_VERDICT.search, lines)) or (any(map(announces_error, lines)) and not any(map(_PASSED.match, lines)))


def error_lines(lines: list[str], limit: int) -> list[str]:
    """Pick the lines that tell of an error, in their order and one of each shape. Announced ones are preferred."""
    shapes: dict[str, str] = {}
    for before, line in pairwise(["", *lines]):
        continues = before.endswith(":") and announces_error(before)
        if continues or _SUSPICIOUS.search(line) or announces_error(line):
            shapes.setdefault(re.sub(r"[0-9a-f]*\d[0-9a-f]*", "0", line), line)
    found = list(shapes.values())
    chosen = _ends([line for line in found if announces_error(line)], limit)
    chosen += _ends([line for line in found if not announces_error(line)], limit - len(chosen))
    return [line for line in found if line in chosen]


def failure_lines(lines: list[str], limit: int) -> list[str]:
    """Pick the lines that say why a run failed, and its first verdict. If none has an error's words, its last lines."""
    kept = [line for line, after in pairwise([*lines, ""]) if not _NOISE.match(line) and not _CARET.match(after)]
    verdict = [line for line in kept if _VERDICT.search(line)][:1]
    others = [line for line in kept if not _VERDICT.search(line)]
    # A row of a table, such as a list of checks that are pending, is a report.
    last = [line for line in others if line.count("\t") < 2][-_FALLBACK_LINES:]
    causes = error_lines(others, limit - len(verdict)) or last
    return [line for line in dict.fromkeys(kept) if line in causes or line in verdict]


def cause_of(error: str) -> str:
    """Return the line that best says why, with `_` for what varies: paths, numbers, hashes and names in quotes."""
    lines = lines_of(error)
    best = min(lines, key=lambda line: (bool(_VERDICT.search(line)), not announces_error(line)), default="")
    return " ".join(_VARYING.sub("_", best).split())


def _ends(lines: list[str], limit: int) -> list[str]:
    """Keep the first and the last lines: the first error is often the cause, and the last the verdict."""
    if len(lines) <= limit:
        return lines
    last = limit // 2
    return lines[: limit - last] + lines[len(lines) - last :]

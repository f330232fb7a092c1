"""The braces in a glob such as `ci/*.{yaml,yml}`, which fnmatch takes literally."""

import re

_INNERMOST = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MOST = 256  # each pair of braces multiplies the globs


def expand(glob: str) -> list[str]:
    """Every glob that this one stands for. Braces without a comma stay, as in `{{name}}.html`."""
    globs = [glob]
    while len(globs) < _MOST and any(map(_INNERMOST.search, globs)):
        globs = list(dict.fromkeys(choice for each in globs for choice in _choices(each)))
    return globs[:_MOST]


def _choices(glob: str) -> list[str]:
    braces = _INNERMOST.search(glob)
    if not braces:
        return [glob]
    return [glob[: braces.start()] + choice.strip() + glob[braces.end() :] for choice in braces[1].split(",")]

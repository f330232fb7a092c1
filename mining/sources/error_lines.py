"""Cutting a huge paste down to what is worth storing."""

from memories.checks.error_lines import error_lines, lines_of

PASTE_CHARS = 40_000  # nobody types more than this
_END_CHARS = 6_000
_PASTE_ERRORS = 40


def cut_paste(text: str) -> str:
    """Cut a huge paste down to its two ends, where the user's own words are, and the error lines between them."""
    if len(text) <= PASTE_CHARS:
        return text
    middle = text[_END_CHARS:-_END_CHARS]
    errors = error_lines(lines_of(middle), _PASTE_ERRORS)
    notice = f"[{len(middle):,} pasted characters are left out here, but for their error lines]"
    return "\n".join([text[:_END_CHARS], notice, *errors, "[…]", text[-_END_CHARS:]])

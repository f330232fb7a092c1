"""<private>…</private>: passages that the user keeps out of memem altogether."""

import re
from collections.abc import Iterator

UNCLOSED = "A private tag is never closed, so the text after it was left out."

_TAG = re.compile(r"</?private>", re.IGNORECASE)
_CODE = re.compile(r"(?<=`)</?private>`", re.IGNORECASE)
_MENTION = re.compile(rf"{_CODE.pattern}|<private> ?(?:tags?\b|blocks?\b|标签)", re.IGNORECASE)


def strip(text: str) -> str:
    """Return the text without its private passages. An unclosed tag hides the rest, which is the safe reading."""
    edges = [0, *(edge for span in _spans(text) for edge in span), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def passages(text: str) -> list[str]:
    return [text[start:end] for start, end in _spans(text)]


def is_unclosed(text: str) -> bool:
    return not strip(f"{text}\0").endswith("\0")


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each private passage. Nested ones come as one."""
    opened: list[int] = []
    closed: list[tuple[int, int]] = []
    for tag in _TAG.finditer(text):
        if tag[0][1] != "/":
            opened.append(tag.start())
        elif opened:
            start = opened.pop()
            if not (_CODE.match(text, start) and _CODE.match(text, tag.start())):
                closed.append((start, tag.end()))
    unclosed = [(start, len(text)) for start in opened if not _MENTION.match(text, start)]
    done = 0
    for start, end in sorted([*closed, *unclosed[:1]]):
        if start >= done:
            yield start, end
            done = end

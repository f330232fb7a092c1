"""Cutting the middle out of the long strings in a JSON text. Parsing megabytes would take longer than a whole hook."""

_LONGEST_ESCAPE = len(rb"\u0000")


def shortened(text: bytes, block: int) -> bytes:
    """Each long string keeps about `block` bytes of each end, or up to twice that."""
    kept: list[list[int]] = []  # ranges
    for start in range(0, len(text), block):
        if not _may_have_string_edge(text, start, start + block):
            continue
        if kept and kept[-1][1] >= start - block:
            kept[-1][1] = start + 2 * block
        else:
            kept.append([max(0, start - block), start + 2 * block])
    # Nothing may be cut inside an escape.
    pieces = [text[start:end].lstrip(b'\\"') for start, end in kept]
    return b"\\n".join([*map(_without_last_escape, pieces[:-1]), pieces[-1]])


def _may_have_string_edge(text: bytes, start: int, end: int) -> bool:
    """Whether a quotation mark here is not escaped. Every string's start is found, and so the end of the one before."""
    if start == 0 or end >= len(text):
        return True
    if text.find(b'"', start, end) < 0:
        return False
    return text.count(b'"', start, end) > text.count(b'\\"', start - 1, end)


def _without_last_escape(piece: bytes) -> bytes:
    place = piece.rfind(b"\\", -_LONGEST_ESCAPE)
    return piece if place < 0 else piece[:place].rstrip(b"\\")

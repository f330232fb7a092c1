"""Cutting the middle out of the long strings in a JSON text. Parsing megabytes would take longer than a whole hook."""

_ESCAPE_CHARACTERS = b"\\u0123456789abcdefABCDEF"


def shortened(text: bytes, block: int) -> bytes:
    """Each long string keeps about `block` bytes of each end, or up to twice that."""
    starts = range(0, len(text), block)
    has_edge = [_may_have_string_edge(text, start, start + block) for start in starts]
    pieces = []
    is_cutting = False
    for number, start in enumerate(starts):
        if any(has_edge[max(0, number - 1) : number + 2]):
            piece = text[start : start + block]
            pieces.append(piece.lstrip(b'\\"') if is_cutting else piece)  # or it could start inside an escape
            is_cutting = False
        elif pieces and not is_cutting:
            pieces[-1] = pieces[-1].rstrip(_ESCAPE_CHARACTERS) + b"\\n"
            is_cutting = True
    return b"".join(pieces)


def _may_have_string_edge(text: bytes, start: int, end: int) -> bool:
    """Whether a quotation mark here is not escaped. Every string's start is found, and so the end of the one before."""
    if end >= len(text):
        return True
    if text.find(b'"', start, end) < 0:
        return False
    return text.count(b'"', start, end) > text.count(b'\\"', max(0, start - 1), end)

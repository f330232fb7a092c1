"""Returning freed memory to the system, which glibc does by itself only for the top of its heap."""

import ctypes
import time
from contextlib import suppress

_SECONDS_BETWEEN = 3

_due = 0.0


def shrink() -> None:
    """Cheap to call often: it does the work once in a few seconds."""
    global _due
    if time.monotonic() >= _due:
        _due = time.monotonic() + _SECONDS_BETWEEN
        with suppress(AttributeError):  # other C libraries lack the call
            ctypes.CDLL(None).malloc_trim(0)

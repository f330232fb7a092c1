import logging
from contextlib import suppress

from memories.safety.redaction import redact
from memories.system import state
from memories.system.files import append_line


class StateLog(logging.Handler):
    """A bounded, redacted log in the state folder, which several processes may share."""

    def __init__(self, filename: str) -> None:
        super().__init__()
        self.filename = filename

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # on a full disk the command names the cause itself, and a traceback would bury that
            append_line(state.path(self.filename), redact(self.format(record)), rotate_at=1_000_000)

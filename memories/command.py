"""Reading the vault's latest edits before a command or a task acts."""

from contextlib import suppress

from memories.errors import VaultUnavailableError
from memories.exchange import original
from memories.storage import rescan
from memories.system import state


def catch_up() -> None:
    """See the latest edits to the vault, unless a running server already does."""
    if not state.is_held("server"):
        with suppress(VaultUnavailableError):  # `status` reports it, and the mirror still answers
            if rescan.sync():
                original.adopt_state()

"""Following the vault while the server runs."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import watchfiles

from memories.errors import VaultUnavailableError
from memories.vault import vault_files
from memories.vault.rescan import sync

SWEEP_SECONDS = 60  # events can be lost, and none come through a symlinked subfolder


def watch_vault(stopping: threading.Event, synced: threading.Event, after_sweep: Callable[[], None]) -> None:
    """Sync after each change, until the vault goes away or is replaced, when the caller should start again.

    `synced` is set after the first sync. `after_sweep` runs after each that found a change.
    """
    with suppress(VaultUnavailableError, FileNotFoundError):  # `status` reports it
        vault_files.require()
        folder = vault_files.file(vault_files.NOTES)
        watched = folder.stat()
        batches = watchfiles.watch(
            folder.resolve(),
            watch_filter=None,
            debounce=600,
            step=200,
            stop_event=stopping,
            rust_timeout=1000,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        if sync():
            after_sweep()
        synced.set()
        sweep_due = 0.0  # at once, to find what changed before the watch began
        for events in batches:
            if not os.path.samestat(watched, folder.stat()):
                break
            if events or time.monotonic() >= sweep_due:
                sweep_due = time.monotonic() + SWEEP_SECONDS
                if sync():
                    after_sweep()
    synced.set()

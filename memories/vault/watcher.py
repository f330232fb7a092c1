"""Following the vault while the server runs. An event only means "look at this path"."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import watchfiles

from memories.errors import VaultUnavailableError
from memories.system.files import encodable
from memories.vault import rescan, vault_files

SWEEP_SECONDS = 60  # events can be lost, and none come through a symlinked subfolder


def watch_vault(stopping: threading.Event, synced: threading.Event, after_sweep: Callable[[], None]) -> None:
    """Keep the rows up to date until the vault goes away or is replaced, when the caller should start again.

    `synced` is set after the first sweep of the whole vault. `after_sweep` runs after each that found a change.
    """
    with suppress(VaultUnavailableError, FileNotFoundError):  # `status` reports it
        _follow(vault_files.file(vault_files.NOTES).resolve(), stopping, synced, after_sweep)
    synced.set()


def _follow(folder: Path, stopping: threading.Event, synced: threading.Event, after_sweep: Callable[[], None]) -> None:
    watched, sweep_due = _identity(), 0.0
    batches = watchfiles.watch(
        folder,
        watch_filter=None,
        debounce=600,
        step=200,
        stop_event=stopping,
        rust_timeout=1000,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    if rescan.sync():
        after_sweep()
    synced.set()
    # The first sweep in the loop finds what changed before the watch began.
    for changes in batches:
        if _identity() != watched:
            return
        files = [Path(path) for _, path in changes]
        names = {os.path.relpath(file.with_name(vault_files.real_name(file.name)), folder) for file in files}
        notes = [path for name in names if vault_files.is_note_path(path := encodable(f"{vault_files.NOTES}/{name}"))]
        started = time.monotonic()
        if started >= sweep_due or len(notes) > rescan.BATCH or any(map(_may_be_folder, names)):
            if rescan.sync():
                after_sweep()
            took = min(time.monotonic() - started, 2)
            sweep_due = started + max(SWEEP_SECONDS, 300 * took)  # a large vault is swept less often
        elif notes:
            rescan.notice(notes)


def _may_be_folder(name: str) -> bool:
    """Return whether an event may be about a folder, whose move gives no event for the notes in it."""
    return not name.lower().endswith(".md") and not Path(name).name.startswith(".")


def _identity() -> tuple[int, int]:
    """Return the device and inode of the notes' folder, which change when it is replaced."""
    vault_files.require()
    stat = vault_files.file(vault_files.NOTES).stat()
    return stat.st_dev, stat.st_ino

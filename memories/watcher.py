"""Following the vault while the server runs. An event only means "look at this path"."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import watchfiles

from memories.errors import VaultUnavailableError
from memories.importers import original
from memories.storage import rescan, vault
from memories.system.files import encodable

SWEEP_SECONDS = 60  # events can be lost, and none come through a symlinked subfolder
_MANY = 200


def watch_vault(stopping: threading.Event, synced: threading.Event) -> None:
    """Returns when the vault goes away or is replaced, so that the caller can start again."""
    with suppress(VaultUnavailableError, FileNotFoundError):  # `status` reports it
        _follow(vault.file(vault.NOTES).resolve(), stopping, synced)
    synced.set()


def _follow(folder: Path, stopping: threading.Event, synced: threading.Event) -> None:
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
    _sweep()
    synced.set()
    # The first sweep in the loop finds what changed before the watch began.
    for changes in batches:
        if _identity() != watched:
            return
        files = [Path(path) for _, path in changes]
        names = {os.path.relpath(file.with_name(vault.real_name(file.name)), folder) for file in files}
        notes = [path for name in names if vault.is_note_path(path := encodable(f"{vault.NOTES}/{name}"))]
        if (started := time.monotonic()) >= sweep_due or len(notes) > _MANY or any(map(_may_be_folder, names)):
            _sweep()
            sweep_due = started + max(SWEEP_SECONDS, 300 * min(time.monotonic() - started, 2))
        elif notes:
            rescan.notice(notes)


def _sweep() -> None:
    if rescan.sync():
        original.adopt_state()


def _may_be_folder(name: str) -> bool:
    """Moving a folder gives no event for the notes in it."""
    return not name.lower().endswith(".md") and not Path(name).name.startswith(".")


def _identity() -> tuple[int, int]:
    vault.require()
    stat = vault.file(vault.NOTES).stat()
    return stat.st_dev, stat.st_ino

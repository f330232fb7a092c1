"""Keeping the mirror up to date with the vault, on request or by watching. Reading never changes a file."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from django.db import transaction

from memories import projects
from memories.errors import VaultUnavailableError
from memories.models import Memory, NoteFile
from memories.projects import store
from memories.search import keywords
from memories.system import state
from memories.vault import audit, rows, vault_files
from memories.vault.audit import VAULT, Author

BATCH = 200  # files per hold of the lock, so that a save never waits long
SWEEP_SECONDS = 60  # events can be lost, and none come through a symlinked subfolder


Progress = Callable[[int, int], None]


def sync(*, rebuild: bool = False, progress: Progress | None = None) -> int:
    """Pick up added, edited, renamed and deleted notes. Returns how many files differed.

    `rebuild` forgets every file's stamp and the keyword index, so that all notes are read again.
    """
    store.exchange()
    if rebuild:
        vault_files.require()
        with state.lock("vault"), transaction.atomic():
            keywords.recreate()
            NoteFile.objects.update(stamp="")
            paths = Memory.objects.values_list("path", flat=True)
            NoteFile.objects.bulk_create([NoteFile(path) for path in paths], ignore_conflicts=True)
    changed, gone = differences()
    # What is gone comes last, so that a renamed note keeps its row.
    with audit.action() as changes:
        refresh(changed, progress=progress)
        refresh(gone)
        follow_aliases()
        if store.current().strays:  # a pull may bring only project identities, which show that notes are misfiled
            changes.wrote = changes.read_vault = True
    vault_files.mark_mirrored()
    return len(changed) + len(gone)


def differences() -> tuple[list[str], list[str]]:
    """Return the paths that the mirror has not seen as they are, and those that have left the vault."""
    known = dict(NoteFile.objects.values_list("path", "stamp"))
    stamps = vault_files.scan()
    return [path for path in stamps if known.get(path) != stamps[path]], list(known.keys() - stamps.keys())


def refresh(paths: Iterable[str], *, progress: Progress | None = None) -> None:
    """Look again at these paths, whatever happened to them."""
    queue = sorted(paths, key=lambda path: (not vault_files.stamp(path), rows.copy_rank(path), path))
    is_few = len(queue) <= BATCH
    done = 0
    with audit.action() as changes:
        while batch := queue[done : done + BATCH]:
            changes.read_vault = True
            with state.lock("vault"):
                queue += _refresh_batch(batch, is_few=is_few)
            done += len(batch)
            if progress:
                progress(done, len(queue))


def follow_aliases() -> None:
    """Give the notes of a renamed project its present name, whatever their files say."""
    names = Memory.objects.values_list("project", flat=True).distinct()
    former = [name for name in names if projects.adopt(name) != name]
    refresh(Memory.objects.filter(project__in=former).values_list("path", flat=True))


def _refresh_batch(paths: list[str], *, is_few: bool) -> list[str]:
    """Read these files into rows. Returns the paths of copies that may now stand in for a note that is gone."""
    entries = [entry for path in paths if (entry := vault_files.read(path))]
    gone = list(set(paths) - {entry.path for entry in entries})
    vault_files.require()  # files that vanished with the whole vault were not deleted
    if entries:
        rows.put(entries, Author(VAULT), log_new=is_few)  # opening a whole vault is no news
    # People delete notes one at a time. Several go at once with git, a sync client or a change of vault.
    by_hand = is_few and Memory.objects.filter(path__in=gone).count() == 1 and vault_files.is_mirrored()
    return rows.drop(gone, Author(VAULT), deleted=by_hand)


def watch_vault(stopping: threading.Event, synced: threading.Event, after_sweep: Callable[[], None]) -> None:
    """Sync after each change, until the vault goes away or is replaced, when the caller should start again.

    `synced` is set after the first sync. `after_sweep` runs after each that found a change.
    """
    import watchfiles  # only the server needs it, and every command loads this module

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

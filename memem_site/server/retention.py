"""What keeps memem's own files small and safe over the years."""

import time
from contextlib import suppress

from django.contrib.sessions.backends.db import SessionStore

from memories.curation import branches, tidying
from memories.errors import MememError
from memories.exchange import playbooks, syncing
from memories.models import Memory
from memories.projects import scope
from memories.search import semantic
from memories.system import backup, state
from memories.system.files import TEMPORARY_PREFIX
from memories.vault import audit, vault_files
from mining import health
from mining.lessons import instructions
from mining.llm import ledger
from mining.models import Session
from mining.sessions import messages, positions, upgrades
from recall import deliveries

_TRIM_SECONDS = 3600

_trim_due = 0.0


def run() -> None:
    """Do one round of housekeeping. The server calls it every minute."""
    global _trim_due
    tidying.record_missing_paths()
    tidying.run()
    instructions.check()
    branches.check()
    syncing.configure_git()  # the vault may have been put under git meanwhile
    playbooks.refresh()  # those that could not be written when their memories changed
    if time.monotonic() >= _trim_due or health.is_logged_out():
        health.check_login()
    if time.monotonic() >= _trim_due:
        _trim_due = time.monotonic() + _TRIM_SECONDS
        trim()
        with suppress(MememError):  # the upgrade could not, if the vault was away
            upgrades.separate_namesakes()
    if backup.is_due() and (Memory.objects.exists() or Session.objects.exists()):
        backup.make()


def trim() -> None:
    """Drop what has expired from the logs, the database and the state folder."""
    remove_temporary_files()
    audit.trim()
    ledger.trim()
    deliveries.trim()
    messages.expire()
    positions.compact()
    scope.prune()
    semantic.drop_unused_vectors()
    SessionStore.clear_expired()


def remove_temporary_files() -> None:
    """Remove the half-written files that a killed process left."""
    pattern = f"{TEMPORARY_PREFIX}*"
    with state.lock("vault"), suppress(OSError):  # a read-only vault keeps them for now
        for file in vault_files.root().rglob(pattern):
            file.unlink()
    with state.lock("backup"):
        state.path("backup.partial").unlink(missing_ok=True)
    leftovers = list(state.path("").glob(pattern))
    time.sleep(2 if leftovers else 0)  # state files share no lock, so let a write under way finish
    for file in leftovers:
        file.unlink(missing_ok=True)

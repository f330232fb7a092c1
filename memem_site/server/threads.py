"""The server's threads. Each repeats one step, and a step that fails is reported and tried again."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection

from memem_site import database
from memem_site.config import load_config
from memem_site.server import retention
from memories.errors import MememError
from memories.exchange import original, playbooks
from memories.models import Revision
from memories.safety.redaction import redact
from memories.search import semantic
from memories.system import backup, deferred, state
from memories.system.files import stamp_of
from memories.vault import erasures
from memories.vault.rescan import watch_vault
from mining.worker import Supervisor
from recall import triggered

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 5
_MODEL_RETRY_SECONDS = 600

failures: dict[str, str] = {}  # by thread, until its step succeeds again; `status` shows them


class Upkeep:
    """Runs the server's background threads, and decides when the server ends or restarts."""

    def __init__(self, *, idle_exit: bool, finish_erasures: Callable[[], None]) -> None:
        self.idle_exit = idle_exit
        self._finish_erasures = finish_erasures
        self._erasures_seen: object = None
        self.last_request = time.monotonic()
        self.synced = threading.Event()
        self.restart = False
        self._interrupted = False
        self._stopping = threading.Event()
        self._miner = Supervisor(self._stopping)
        self._threads: list[threading.Thread] = []
        self._model_due = self._pages_due = 0.0
        self._pages_revision = -1

    def start(self) -> None:
        playbooks.has_thread.set()
        steps = {
            "vault watcher": (self._watch, 1.0),
            "miner": (self._mine, 0.5),
            "embedder": (self._embed, 0.0),
            "writer": (self._write_deferred, 0.0),
            "pages": (self._write_pages, 1.0),
            "erasures": (self._follow_erasures, 2.0),
            "housekeeping": (self._keep_house, 60.0),
        }
        for name, (step, pause) in steps.items():
            self._threads.append(threading.Thread(target=self._repeat, args=(step, pause), name=name, daemon=True))
            self._threads[-1].start()

    def interrupt(self) -> None:
        """Ask the server to end. This is safe in a signal handler, where taking an Event's lock is not."""
        self._interrupted = True

    def watch_over(self, file: Path) -> None:
        """Block until the server should end: on a signal, when idle, or to reopen its database or settings."""
        opened = checked = _stamp(file)
        configured = (0, "")
        while not (self._interrupted or self.restart or self._is_idle()):
            time.sleep(0.3)
            if (now := _stamp(file)) != checked:
                checked = now
                self.restart |= now[0] != opened[0] or database.is_damaged()
            if (now := _stamp(state.path("config.toml"))) != configured:
                configured = now
                with suppress(MememError):  # a half-typed setting; every command names it
                    self.restart |= load_config() != settings.MEMEM

    def stop(self) -> None:
        self._stopping.set()
        deferred.waiting.set()
        deadline = time.monotonic() + 2
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _is_idle(self) -> bool:
        quiet = time.monotonic() - self.last_request > settings.MEMEM.idle_seconds
        return self.idle_exit and quiet and not self._miner.has_work

    def _repeat(self, step: Callable[[], None], pause: float) -> None:
        name = threading.current_thread().name
        while not self._stopping.is_set():
            try:
                step()
                failures.pop(name, None)
            except Exception as error:  # the edge of a task
                if failures.get(name) != (message := redact(str(error))[:300]):
                    logger.exception("The %s failed", name)
                failures[name] = message
                connection.close()
                if isinstance(error, DatabaseError | sqlite3.DatabaseError) and not backup.is_sound(database.file()):
                    database.mark_damaged()
                    self.restart = True
                self._stopping.wait(_RETRY_SECONDS)
            self._stopping.wait(pause)

    def _watch(self) -> None:
        failures.pop(threading.current_thread().name, None)  # while all is well, this step never returns
        watch_vault(self._stopping, self.synced, after_sweep=original.adopt_state)

    def _mine(self) -> None:
        if self.synced.is_set():
            self._miner.step()

    def _embed(self) -> None:
        if semantic.index():
            index = semantic.start(embed=64)
            if index and index.pending:
                return
        elif time.monotonic() >= self._model_due and semantic.is_wanted():
            self._model_due = time.monotonic() + _MODEL_RETRY_SECONDS
            semantic.start(download=True)
            return
        self._stopping.wait(0.5 if semantic.index() else 2)

    def _write_deferred(self) -> None:
        deferred.waiting.wait(60)
        self._stopping.wait(0.01)  # let the reply go out first
        deferred.run()

    def _write_pages(self) -> None:
        """Refresh the generated pages, in at most a tenth of the time however busy the vault is."""
        started, revision = time.monotonic(), Revision.current()
        if self.synced.is_set() and started >= self._pages_due and revision != self._pages_revision:
            playbooks.refresh()
            self._pages_revision = revision
            self._pages_due = started + (time.monotonic() - started) * 10

    def _follow_erasures(self) -> None:
        if self.synced.is_set() and (markers := erasures.markers()):
            now = markers, Revision.current()
            if now != self._erasures_seen:
                self._finish_erasures()
                self._erasures_seen = now

    def _keep_house(self) -> None:
        if self.synced.wait(_RETRY_SECONDS):
            triggered.prepare()
            retention.run()


def _stamp(file: Path) -> tuple[int, str]:
    try:
        return (stat := file.stat()).st_ino, stamp_of(stat)
    except FileNotFoundError:
        return 0, ""

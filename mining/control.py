"""The miner's switches and waits. They are kept in miner.json, so they hold across processes and restarts."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from memories.system import state
from memories.system.files import read_json, write_json

OUTAGE = "outage"  # the wait after a usage limit, a logged-out CLI or an API that is down


def wake() -> None:
    """Have the server look for work at once, whichever process asks."""
    state.path(".wake").touch(mode=0o600)


def last_wake() -> int:
    file = state.path(".wake")
    return file.stat().st_mtime_ns if file.exists() else 0


def installed_at() -> float:
    """Sessions that ended before this moment are history."""
    if "installed_at" not in _read():
        with _editing() as record:
            # The plugin's first session may be over before its installation is, and that one is not history.
            first_hook = state.path("launch.lock")
            record.setdefault("installed_at", first_hook.stat().st_mtime if first_hook.exists() else time.time())
    return float(_read()["installed_at"])


def is_paused() -> bool:
    return bool(_read().get("paused"))


def set_paused(paused: bool) -> None:
    with _editing() as record:
        record["paused"] = paused
        if not paused:
            record["waits"] = {}
    wake()


def start_wait(name: str, seconds: float, *, kind: str = "", message: str = "", doubling: bool = False) -> None:
    with _editing() as record:
        waits = record.setdefault("waits", {})
        if doubling and name in waits:
            seconds = min(2 * waits[name]["seconds"], 86_400)
        waits[name] = {"since": time.time(), "seconds": seconds, "kind": kind, "message": message}


def end_wait(name: str) -> None:
    if last_wait(name):
        with _editing() as record:
            record["waits"].pop(name, None)


def last_wait(name: str) -> dict[str, Any]:
    """It stays on record after its time is up, until a call succeeds."""
    return dict(_read().get("waits", {}).get(name, {}))


def is_waiting(name: str) -> bool:
    wait = last_wait(name)
    return bool(wait) and 0 <= time.time() - wait["since"] < wait["seconds"]  # a clock set back ends it


def _read() -> dict[str, Any]:
    return read_json(state.path("miner.json"))


@contextmanager
def _editing() -> Iterator[dict[str, Any]]:
    with state.lock("control"):
        record = _read()
        yield record
        write_json(state.path("miner.json"), record)

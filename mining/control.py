"""The miner's switches and waits. They are kept in miner.json, so they hold across processes and restarts."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from memories.system import state
from memories.system.files import read_json, write_json

DAY = 86_400


class Hold(StrEnum):
    """What all mining can wait for. A chore's own wait has the name of its Purpose."""

    OUTAGE = "outage"  # a usage limit, a lost login, or a model that cannot be reached
    VAULT = "vault"
    WORKER = "worker"


OUTAGE = Hold.OUTAGE


@dataclass(frozen=True)
class Wait:
    since: float
    seconds: float
    kind: str = ""
    message: str = ""

    @property
    def is_running(self) -> bool:
        return 0 <= time.time() - self.since < self.seconds  # a clock set back ends it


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
            record["waits"] = record["rooms"] = {}
    wake()


def start_wait(
    name: str, seconds: float, *, kind: str = "", message: str = "", doubling: bool = False, longest: float = DAY
) -> None:
    with _editing() as record:
        if doubling and (earlier := wait(name)):
            seconds = min(max(seconds, 2 * earlier.seconds), longest)
        record.setdefault("waits", {})[name] = asdict(Wait(time.time(), seconds, kind, message))


def end_wait(name: str) -> None:
    if wait(name):
        with _editing() as record:
            record["waits"].pop(name, None)


def waits() -> dict[str, Wait]:
    """A wait stays on record after its time is up, until what it waited for succeeds."""
    return {name: Wait(**fields) for name, fields in _read().get("waits", {}).items()}


def wait(name: str) -> Wait | None:
    return waits().get(name)


def last_wait(name: str) -> dict[str, Any]:
    found = wait(name)
    return asdict(found) if found else {}


def is_waiting(name: str) -> bool:
    found = wait(name)
    return bool(found and found.is_running)


def room(model: str) -> int | None:
    """The size of call that a model was found to take. It holds for a day, since the user may enlarge its context."""
    found = _read().get("rooms", {}).get(model)
    return int(found["chars"]) if found and 0 <= time.time() - found["since"] < DAY else None


def set_room(model: str, chars: int) -> None:
    with _editing() as record:
        record.setdefault("rooms", {})[model] = {"chars": chars, "since": time.time()}


def _read() -> dict[str, Any]:
    return read_json(state.path("miner.json"))


@contextmanager
def _editing() -> Iterator[dict[str, Any]]:
    with state.lock("control"):
        record = _read()
        yield record
        write_json(state.path("miner.json"), record)

"""The miner's pause and waits. They are kept in miner.json, so they hold across processes and restarts."""

import time
from dataclasses import dataclass
from enum import StrEnum

from pydantic import BaseModel

from memories.system import state
from memories.system.state import StateFile

DAY = 86_400
EARLY_PRICE = 5  # so many ordinary pieces earn one that is mined before its session has settled


class Hold(StrEnum):
    """What all mining can wait for. A chore's own wait has the name of its Purpose."""

    OUTAGE = "outage"  # a usage limit, a lost login, or a model that cannot be reached
    VAULT = "vault"
    WORKER = "worker"


@dataclass(frozen=True)
class Wait:
    since: float
    seconds: float
    kind: str = ""
    message: str = ""

    @property
    def is_running(self) -> bool:
        return 0 <= time.time() - self.since < self.seconds  # a clock set back ends it


@dataclass(frozen=True)
class ContextSize:
    """How many characters of data a model was found to take in one call."""

    chars: int
    since: float


class MinerSwitches(BaseModel, extra="forbid", allow_inf_nan=False):  # a misspelt "paused" must not read as False
    installed_at: float | None = None
    paused: bool = False
    paused_because: str = ""  # empty when the user paused it
    waits: dict[str, Wait] = {}
    rooms: dict[str, ContextSize] = {}
    early_credit: int = 3 * EARLY_PRICE  # so that a new user's first rules count at once


FILE = StateFile("miner.json", MinerSwitches, must_stay=True)


def switches() -> MinerSwitches:
    """Return what miner.json says. While it is damaged, mining counts as paused."""
    return FILE.read_or(MinerSwitches(paused=True))


def wake() -> None:
    """Have the server look for work at once, whichever process asks."""
    state.path(".wake").touch(mode=0o600)


def last_wake() -> int:
    file = state.path(".wake")
    return file.stat().st_mtime_ns if file.exists() else 0


def installed_at() -> float:
    """Return when memem was installed, and record that on first use. Sessions that ended earlier are history."""
    if (recorded := FILE.read().installed_at) is not None:
        return recorded
    with FILE.editing() as record:
        if record.installed_at is None:
            # The plugin's first session may be over before its installation is, and that one is not history.
            first_hook = state.path("launch.lock")
            record.installed_at = first_hook.stat().st_mtime if first_hook.exists() else time.time()
        return record.installed_at


def is_paused() -> bool:
    return switches().paused


def set_paused(paused: bool, *, because: str = "") -> None:
    """Pause or resume mining. Resuming also ends every wait."""
    with FILE.editing() as record:
        record.paused, record.paused_because = paused, because
        if not paused:
            record.waits, record.rooms = {}, {}
    wake()


def start_wait(
    name: str, seconds: float, *, kind: str = "", message: str = "", doubling: bool = False, longest: float = DAY
) -> None:
    with FILE.editing() as record:
        if doubling and name in record.waits:
            seconds = min(max(seconds, 2 * record.waits[name].seconds), longest)
        record.waits[name] = Wait(time.time(), seconds, kind, message)


def end_wait(name: str) -> None:
    if wait(name):
        with FILE.editing() as record:
            record.waits.pop(name, None)


def wait(name: str) -> Wait | None:
    """Return the wait of this name. It stays on record after its time is up, until what it waited for succeeds."""
    return switches().waits.get(name)


def is_waiting(name: str) -> bool:
    found = wait(name)
    return bool(found and found.is_running)


def room(model: str) -> int | None:
    """Return the size of call that a model was found to take. It holds for a day, as the user may enlarge it."""
    found = switches().rooms.get(model)
    return found.chars if found and 0 <= time.time() - found.since < DAY else None


def set_room(model: str, chars: int) -> None:
    with FILE.editing() as record:
        record.rooms[model] = ContextSize(chars, time.time())


def count_piece(*, early: bool) -> None:
    """Keep early mining to a fifth of the rest. Only so much credit can be saved up."""
    with FILE.editing() as record:
        record.early_credit = min(record.early_credit + (-EARLY_PRICE if early else 1), 10 * EARLY_PRICE)

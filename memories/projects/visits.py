"""Where each session has been, as its hooks saw it. A folder may hold another repository by the time it is mined."""

import time
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from memories.projects.facts import digest
from memories.system import state
from memories.system.files import read_json, stamp_at, write_json

_FOLDER = "visits"
_KEPT_SECONDS = 90 * 24 * 3600


class Visit(BaseModel, frozen=True):
    start: str = ""  # the session's first folder
    present: str = ""
    ended: bool = False
    keys: dict[str, str] = {}  # the key of each repository that it was in, by its root


def load(session: str) -> Visit:
    file = _file(session)
    return _load_once(file, stamp_at(file))


def save(session: str, visit: Visit) -> None:
    state.path(_FOLDER).mkdir(mode=0o700, exist_ok=True)
    write_json(_file(session), visit.model_dump())
    _load_once.cache_clear()


def forget(session: str) -> None:
    _file(session).unlink(missing_ok=True)


def prune() -> None:
    for file in state.path(_FOLDER).glob("*.json"):
        if time.time() - file.stat().st_mtime > _KEPT_SECONDS:
            file.unlink(missing_ok=True)


@lru_cache(maxsize=64)
def _load_once(file: Path, stamp: str) -> Visit:
    return Visit.model_validate(read_json(file))


def _file(session: str) -> Path:
    return state.path(f"{_FOLDER}/{digest(session)}.json")

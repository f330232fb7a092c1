"""Keeping the record in projects.json, and exchanging its facts with the vault."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings

from memories.projects import facts
from memories.projects.record import Record
from memories.projects.upgrade import FormerRecord
from memories.system import state, vault_location
from memories.system.files import BY_UMASK, stamp_at, write_atomically

logger = logging.getLogger(__name__)

_FILE = "projects.json"
_DAMAGED = "projects.json.damaged"


def current() -> Record:
    """Shared between callers, so not to be changed. It takes three `stat` calls unless something is new."""
    record = _cached()
    if record.vault_stamp == _vault_stamp():
        return record
    exchange()
    return _cached()


def exchange() -> None:
    """Take in the vault's facts and give it ours."""
    with editing():
        pass


@contextmanager
def editing() -> Iterator[Record]:
    with state.lock("projects"):
        record = _load(state.path(_FILE))
        _take_in(record)
        yield record
        _save(record)  # first, so that a crash cannot leave a fact in the vault that this machine lacks
        try:
            _publish(record)
        except OSError as error:
            logger.warning("%s cannot be written: %s", _folder(), error.strerror)
        _save(record)


def problems() -> list[dict[str, str]]:
    found = [
        {"path": str(_folder() / name), "message": "it is not a record of a project, and is ignored"}
        for name in current().unreadable
    ]
    if state.path(_DAMAGED).exists():
        message = (
            "projects.json was unreadable, so renames and exclusions are off unless the vault has them;"
            " mend it from this copy, or delete that"
        )
        found.append({"path": str(state.path(_DAMAGED)), "message": message})
    return found


def _folder() -> Path:
    return _inside(vault_location.root(), "projects")


@cache
def _inside(folder: Path, name: str) -> Path:
    """Joining paths takes longer than the `stat`, and a first sync asks once for every note."""
    return folder / name


def _vault_stamp() -> str:
    folder = _folder()
    return f"{folder} {stamp_at(folder)}"


def _cached() -> Record:
    file = _inside(settings.MEMEM.dir, _FILE)
    return _load_once(file, stamp_at(file))


@lru_cache(maxsize=1)
def _load_once(file: Path, stamp: str) -> Record:
    return _load(file)


def _load(file: Path) -> Record:
    try:
        stored = json.loads(file.read_bytes())
        if "facts" in stored:
            return Record.model_validate(stored)
        return FormerRecord.model_validate(stored).upgraded()
    except FileNotFoundError:
        return Record()
    except (ValueError, TypeError):
        shutil.copy(file, state.path(_DAMAGED))
        return Record()


def _save(record: Record) -> None:
    file = state.path(_FILE)
    if not file.exists() or record.model_dump() != _cached().model_dump():
        write_atomically(file, json.dumps(record.model_dump(mode="json"), indent=1).encode())
        _load_once.cache_clear()


def _take_in(record: Record) -> None:
    folder = _folder()
    if record.vault != str(folder):
        record.vault, record.published = str(folder), set()
    record.vault_stamp, record.unreadable = _vault_stamp(), []
    known = {fact.id for fact in record.facts}
    arrived = {}
    for file in sorted(folder.glob("[!.]*.md")):
        if file.stem in known:
            record.published.add(file.stem)
            continue
        try:
            fact = facts.parse(file.read_bytes())
        except (OSError, ValueError):
            record.unreadable.append(file.name)
            continue
        if fact.id not in known:
            arrived[fact.id] = fact
    if arrived:
        record.learn(list(arrived.values()))
        record.published.update(arrived)


def _publish(record: Record) -> None:
    if not vault_location.is_available():
        return
    folder = _folder()
    for fact in record.facts:
        file = folder / f"{fact.id}.md"
        if record.stays_here(fact):
            file.unlink(missing_ok=True)
            record.published.discard(file.stem)
        elif file.stem not in record.published:
            folder.mkdir(exist_ok=True)
            write_atomically(file, facts.render(fact), mode=BY_UMASK)
            record.published.add(file.stem)

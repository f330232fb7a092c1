"""Keeping the record of projects in step with the vault's facts, and the Project rows in step with the record.

The record, projects.json, is what decides, so a lost database loses no exclusion. The rows hold a copy of it, so a
lost or damaged record loses none either.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from django.db import connection, transaction

from memories.errors import DamagedStateError
from memories.models import Memory, Playbook, Project
from memories.notes.note import GENERAL
from memories.projects import facts
from memories.projects.record import FirstReleaseRecord, ProjectRecord
from memories.system import deferred, state
from memories.system.files import BY_UMASK, stamp_at, write_atomically
from memories.system.state import StateFile

logger = logging.getLogger(__name__)

FILE = StateFile("projects.json", ProjectRecord)
_COPIED = {"facts", "checkouts", "covered_folders", "spellings"}  # into the rows

RowKeys = dict[str, list[int | str]]  # the primary keys of some rows, by their table


def current() -> ProjectRecord:
    """Return the record, which is shared and must not be changed. Raises DamagedStateError."""
    record = _cached()
    if record.vault_stamp == _vault_stamp():
        return record
    with editing():
        pass
    return _cached()


@contextmanager
def editing() -> Iterator[ProjectRecord]:
    """Yield the record with the vault's facts taken in. Then save it, and give the vault the facts that it lacks."""
    with state.lock(FILE.name):
        record = _read()
        if not record.vault:  # the file is new, or was deleted
            _restore_from_rows(record)
        _take_in(record)
        yield record
        _save(record)  # first, so that a crash cannot leave a fact in the vault that this machine lacks
        try:
            _publish(record)
        except OSError as error:
            logger.warning("%s cannot be written: %s", _folder(), error.strerror)
        _save(record)


def exchange() -> None:
    """Take in the vault's facts, give it ours, and bring the rows up to date."""
    with editing():
        pass
    update_rows()


def rebuild() -> None:
    """Replace a damaged projects.json with what the rows and the vault know."""
    with state.lock(FILE.name):
        FILE.write(ProjectRecord())
        _read_once.cache_clear()
    exchange()


def damage() -> str:
    """Return why projects.json cannot be read, or an empty string."""
    try:
        _cached()
    except DamagedStateError as error:
        return error.cause
    return ""


def problems() -> list[dict[str, str]]:
    """List the files in the vault's folder of facts that hold none."""
    unreadable = [] if damage() else current().unreadable
    message = "it is not a record of a project, and is ignored"
    return [{"path": str(_folder() / name), "message": message} for name in unreadable]


def update_rows() -> None:
    """Derive the Project rows from the record. If they change, the other tables follow."""
    if not _outdated_rows():
        return
    with transaction.atomic():
        Project.objects.bulk_create(
            _outdated_rows(), update_conflicts=True, unique_fields=["name"], update_fields=["excluded", "record"]
        )
        refile_former_names()


def refile_former_names() -> None:
    """Move the rows that are filed under a former name, or another spelling, to the project's present name."""
    record = _cached()
    if record.strays:  # those must leave their name first, or they could not be told from the rows that join it
        return
    for name in list(Project.objects.values_list("name", flat=True)):
        if record.canonical(name) != name:
            move_rows(rows_of(name), name, record.canonical(name))


def rows_of(project: str) -> RowKeys:
    """Find a project's rows in every table that has a foreign key to Project.

    Memories and playbooks are left out, since they follow their files.
    """
    found = {}
    for relation in Project._meta.related_objects:
        model = relation.field.model
        keys = model._base_manager.filter(project=project).values_list("pk", flat=True)
        if model not in (Memory, Playbook) and keys:
            found[model._meta.db_table] = list(keys)
    return found


def move_rows(rows: RowKeys, old: str, new: str) -> None:
    """File these rows under another project. One that the project has a twin of, such as a day of work, stays."""
    Project.objects.register([new])
    with connection.cursor() as cursor:
        for relation in Project._meta.related_objects:
            table = relation.field.model._meta
            cursor.execute(
                f"UPDATE OR IGNORE {table.db_table} SET project = %s"
                f" WHERE {table.pk.column} IN (SELECT value FROM json_each(%s)) AND project = %s",
                [new, json.dumps(rows.get(table.db_table, [])), old],
            )


def _outdated_rows() -> list[Project]:
    """Work out each project's row, and return those that differ from the stored ones."""
    record = _cached()
    if not record.vault:  # the file is gone, and is about to be restored from these rows
        return []
    stored = {name: rest for name, *rest in Project.objects.values_list("name", "excluded", "record")}
    parts: dict[str, ProjectRecord] = defaultdict(ProjectRecord, {name: ProjectRecord() for name in stored})
    for fact in record.facts:
        parts[record.directory.subjects.get(fact.id, GENERAL)].facts.append(fact)
    for root, checkout in record.checkouts.items():
        parts[record.project_at(root)].checkouts[root] = checkout
    for name, folder in record.covered_folders.items():
        parts[name].covered_folders[name] = folder
    for key, name in record.spellings.items():
        parts[name].spellings[key] = name
    rows = []
    for name, part in parts.items():
        excluded = record.canonical(name) == name and record.directory.is_excluded(name)
        rows.append(Project(name, excluded, part.model_dump(mode="json", include=_COPIED)))
    return [row for row in rows if stored.get(row.name) != [row.excluded, row.record]]


def _restore_from_rows(record: ProjectRecord) -> None:
    for copy in Project.objects.values_list("record", flat=True):
        part = ProjectRecord.model_validate(copy)
        record.add(*part.facts)
        record.checkouts |= part.checkouts
        record.covered_folders |= part.covered_folders
        record.spellings |= part.spellings


def _folder() -> Path:
    return state.vault_root() / "projects"


def _vault_stamp() -> str:
    folder = _folder()
    return f"{folder} {stamp_at(folder)}"


def _cached() -> ProjectRecord:
    file = state.path(FILE.name)
    return _read_once(file, stamp_at(file))


@lru_cache(maxsize=1)
def _read_once(file: Path, stamp: str) -> ProjectRecord:
    return _read()


def _read() -> ProjectRecord:
    try:
        return FILE.read()
    except DamagedStateError as damage:
        try:
            return StateFile(FILE.name, FirstReleaseRecord).read().upgraded()
        except DamagedStateError:
            raise damage from None


def _save(record: ProjectRecord) -> None:
    if record.model_dump() != _cached().model_dump():
        FILE.write(record)
        _read_once.cache_clear()
        # Not here, as a hook's reply must not wait for the database, and its writer may be waiting for our lock.
        deferred.submit(update_rows)


def _take_in(record: ProjectRecord) -> None:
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
    record.learn(list(arrived.values()))
    record.published.update(arrived)


def _publish(record: ProjectRecord) -> None:
    if not state.is_vault_available():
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

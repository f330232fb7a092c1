"""Projects by their names, and keeping the record of them in step with the vault's facts and the Project rows.

The record, projects.json, is what decides, so a lost database loses no exclusion. A row holds a copy of it, so a lost
or damaged record loses none either.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from django.db import connection, transaction

from memories.errors import DamagedStateError
from memories.models import Memory, Playbook, Project
from memories.notes.note import GENERAL, folded, project_name
from memories.projects import excluded_folders, facts
from memories.projects.facts import Rename
from memories.projects.record import FirstReleaseRecord, ProjectRecord
from memories.system import deferred, state
from memories.system.files import BY_UMASK, encodable, stamp_at, write_atomically
from memories.system.state import StateFile

logger = logging.getLogger(__name__)

FILE = StateFile("projects.json", ProjectRecord)
_COPIED = {"facts", "checkouts", "covered_folders", "spellings"}  # into the row of no project

RowKeys = dict[str, list[int | str]]  # the primary keys of some rows, by their table


def canonical(name: str) -> str:
    """Return a project's present name, after any renames and in whatever case it was given."""
    return current().canonical(project_name(encodable(name)))


def adopt(name: str) -> str:
    """As `canonical`, for a name that a note carries. The first spelling of a new name becomes the project's."""
    name, record = project_name(encodable(name)), current()
    if name != GENERAL and folded(name) not in record.directory.names and folded(name) not in record.spellings:
        with editing() as record:
            record.spellings.setdefault(folded(name), name)
    return record.canonical(name)


def is_project_excluded(project: str) -> bool:
    """Return whether memem must not read the project's sessions, nor send any of its text to a model."""
    return current().is_excluded(canonical(project))


def has_exclusions() -> bool:
    """Return whether anything at all is excluded."""
    return bool(excluded_folders.current().entries or current().directory.digests)


def set_excluded(project: str, exclude: bool) -> None:
    project = canonical(project)
    with editing() as record:
        record.switch(project, exclude=exclude)
    update_rows()


def add_aliases(aliases: dict[str, str]) -> None:
    """Record the original memem's aliases as renames. A name that was renamed once already stays as it is."""
    with editing() as record:
        renamed = {folded(fact.former) for fact in record.facts if isinstance(fact, Rename)}
        for alias, name in aliases.items():
            if folded(alias) not in renamed and project_name(alias) != GENERAL:
                record.add(Rename(at=record.now(), project=record.canonical(project_name(name)), former=alias))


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
        if not record.vault and (copy := Project.objects.filter(name="").first()):  # the file is new, or was deleted
            record = ProjectRecord.model_validate(record.model_dump() | copy.record)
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
    record = _cached()
    if not record.vault:  # the file is gone, and is about to be restored from its copy
        return
    stored = {name: rest for name, *rest in Project.objects.values_list("name", "excluded", "record")}
    copies = {"": record.model_dump(mode="json", include=_COPIED)}
    outdated = []
    for name in {"", *stored, *record.directory.names.values(), *record.spellings.values()}:
        row = Project(name, record.canonical(name) == name and record.directory.is_excluded(name), copies.get(name, {}))
        if stored.get(name) != [row.excluded, row.record]:
            outdated.append(row)
    if outdated:
        with transaction.atomic():
            fields = ["excluded", "record"]
            Project.objects.bulk_create(outdated, update_conflicts=True, unique_fields=["name"], update_fields=fields)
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


def _folder() -> Path:
    return state.vault_root() / "projects"


def _vault_stamp() -> str:
    folder = f"{state.vault_root()}/projects"  # every hook asks, and text is faster than a Path
    return f"{folder} {stamp_at(folder)}"


def _cached() -> ProjectRecord:
    file = f"{settings.MEMEM.dir}/{FILE.name}"
    return _read_once(file, stamp_at(file))


@lru_cache(maxsize=1)
def _read_once(file: str, stamp: str) -> ProjectRecord:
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
    known = {fact.id: fact for fact in record.facts}
    found = {}
    for file in sorted(folder.glob("[!.]*.md")):
        try:
            fact = known.get(file.stem) or facts.parse(file.read_bytes())
            found[fact.id] = fact
        except (OSError, ValueError):
            record.unreadable.append(file.name)
    record.learn([found[id] for id in found.keys() - known])
    record.published.update(found)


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

"""Which project a folder belongs to. The record is projects.json, so it outlives the database."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from memories.errors import MememError
from memories.note import GENERAL, project_name
from memories.projects import globs
from memories.system import git, state
from memories.system.files import encodable, read_json, stamp_of, write_json

# identities: remote or common directory -> name; roots: checkout -> name; aliases: old name -> name;
# excluded: name -> True
Record = dict[str, dict[str, Any]]
_PARTS = ("identities", "roots", "aliases", "excluded")
_MAX_ROOTS = 2000
_DAMAGED = "projects.json.damaged"


def canonical(name: str) -> str:
    """A project's present name, after any renames."""
    name = project_name(encodable(name))
    return str(_record()["aliases"].get(name, name))


def former_names() -> list[str]:
    return list(_record()["aliases"])


def for_folder(folder: str) -> str:
    if not folder:
        return GENERAL
    path = Path(encodable(folder).replace("\0", "").replace("\\", "/"))
    if repository := git.repository_at(path):
        return _for_repository(repository)
    if not os.path.exists(path):  # noqa: PTH110  a removed worktree still belongs to its repository
        roots = _record()["roots"]
        if known := next((roots[str(each)] for each in (path, *path.parents) if str(each) in roots), None):
            return canonical(known)
    return canonical(_unreserved(path.name))


def slug_of(folder: Path | str) -> str:
    """The name of Claude Code's folder for the sessions that start here."""
    return re.sub(r"[^A-Za-z0-9]", "-", str(folder))


def for_slug(slug: str) -> str:
    """The project of a known or existing folder with this slug, or else the slug's own name."""
    known = [root for root in _record()["roots"] if slug_of(root) == slug]
    folder = Path("/")
    while not known and slug_of(folder) != slug:
        children = [each for each in folder.glob("*") if f"{slug}-".startswith(f"{slug_of(each)}-")]
        if not children:
            return canonical(slug.removeprefix(slug_of(folder)).strip("-"))
        folder = max(children, key=lambda each: len(each.name))
    return for_folder(known[0] if known else str(folder))


def root_of(folder: str) -> Path:
    """The top of the checkout that a folder is in, or else the folder itself."""
    path = Path(encodable(folder).replace("\0", "") or "/nowhere")
    repository = git.repository_at(path)
    if not repository:
        return path
    # Spelled as the caller spells it, which may be through a symlink.
    return next((each for each in (path, *path.parents) if each.resolve() == repository.root), repository.root)


def relative(file: str, root: Path) -> str:
    """As `paths` has it, so that it holds in every checkout."""
    return Path(file).relative_to(root).as_posix() if Path(file).is_relative_to(root) else file


def checkouts(project: str) -> list[Path]:
    """The project's checkouts that exist now."""
    roots = [Path(root) for root, name in _record()["roots"].items() if canonical(name) == project]
    return [root for root in roots if os.path.exists(root / ".git")]  # noqa: PTH110


def is_excluded(folder: str) -> bool:
    """By MEMEM_EXCLUDE, where a glob also covers what is under it, or by the project's own switch."""
    if folder and globs.cover(Path(folder.replace("\0", ""))):
        return True
    return bool(excluded()) and for_folder(folder) in excluded()


def is_project_excluded(project: str) -> bool:
    """By its switch, or because MEMEM_EXCLUDE covers every checkout of it."""
    project = canonical(project)
    if project in excluded():
        return True
    return project != GENERAL and all(map(globs.cover, checkouts(project) or [Path(project)]))


def excluded() -> set[str]:
    return set(_record()["excluded"])


def set_excluded(project: str, exclude: bool) -> None:
    with _editing() as record:
        record["excluded"].pop(project, None)
        if exclude:
            record["excluded"][project] = True


def rename(old: str, new: str) -> str:
    """Make the old name lead to the new one, and return that."""
    if old == GENERAL:
        raise MememError("`general` cannot be renamed; move its memories instead.")
    if not new.strip() or (new := project_name(new)) == old:
        raise MememError("Give a new name for the project.")
    with _editing() as record:
        aliases = {alias: new if name == old else name for alias, name in record["aliases"].items()}
        record["aliases"] = {alias: name for alias, name in (aliases | {old: new}).items() if alias != new}
        if record["excluded"].pop(old, None):
            record["excluded"][new] = True
    return new


def add_aliases(aliases: dict[str, str]) -> None:
    with _editing() as record:
        record["aliases"] = aliases | record["aliases"]


def problems() -> list[dict[str, str]]:
    _record()
    message = "projects.json was unreadable, so renames and exclusions are off; mend it from this copy, or delete that"
    return [{"path": str(copy), "message": message}] if (copy := state.path(_DAMAGED)).exists() else []


def _for_repository(repository: git.Repository) -> str:
    identities = [each for each in (repository.remote, str(repository.common_dir)) if each]
    name = repository.override or _known(repository, _record())
    wanted = {"roots": [str(repository.root)], "identities": [] if repository.override else identities}
    if not name or any(_record()[part].get(key) != name for part, keys in wanted.items() for key in keys):
        with _editing() as record:
            name = repository.override or _known(repository, record) or _free_name(repository, record)
            for part, keys in wanted.items():
                record[part] |= dict.fromkeys(keys, name)
            record["roots"] = dict(list(record["roots"].items())[-_MAX_ROOTS:])
    return canonical(name)


def _known(repository: git.Repository, record: Record) -> str:
    identities: dict[str, str] = record["identities"]
    if repository.remote in identities:
        return identities[repository.remote]
    name = identities.get(str(repository.common_dir), "")
    # The same folder with another remote is a new project, unless the repository only changed owner.
    remotes = {key.rpartition("/")[2] for key in identities if identities[key] == name and key[0] != "/"}
    return name if not (remotes and repository.remote) or repository.remote.rpartition("/")[2] in remotes else ""


def _free_name(repository: git.Repository, record: Record) -> str:
    taken = {name.casefold() for name in record["identities"].values()}
    name = _unreserved(repository.name)
    owner = Path(repository.remote or repository.common_dir.parent).parent.name
    choices = [name, f"{owner}-{name}", *(f"{name}-{number}" for number in range(2, len(taken) + 3))]
    return next(choice for choice in choices if choice.casefold() not in taken)


def _unreserved(folder_name: str) -> str:
    """A folder that happens to be called "general" must not speak for every project."""
    return f"{folder_name or 'root'}-folder" if project_name(folder_name) == GENERAL else folder_name


def _record() -> Record:
    file = state.path("projects.json")
    return _read(file, stamp_of(file.stat()) if file.exists() else "")


@lru_cache(maxsize=1)
def _read(file: Path, stamp: str) -> Record:
    if not (stored := read_json(file)) and file.exists():
        shutil.copy(file, state.path(_DAMAGED))
    return {part: stored.get(part, {}) for part in _PARTS}


@contextmanager
def _editing() -> Iterator[Record]:
    with state.lock("projects"):
        record = _read.__wrapped__(state.path("projects.json"), "")
        yield record
        write_json(state.path("projects.json"), record)
        _read.cache_clear()

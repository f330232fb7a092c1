"""Which project a folder belongs to."""

import os
import re
from pathlib import Path

from memories.note import GENERAL, folded, project_name
from memories.projects import globs, store
from memories.projects.record import Checkout, Record
from memories.system import git
from memories.system.files import encodable, stamp_at

_MOST_CHECKOUTS = 2000
# shop/.worktrees/3, shop/.claude/worktrees/3, shop.worktrees/3 and shop-worktrees/3
_WORKTREE = re.compile(r"(?P<main>.*/[^/.][^/]*?)(?:/\.claude/|/\.?|[.-])worktrees?/[^/]+")


def path_of(folder: str) -> Path:
    return Path(encodable(folder).replace("\0", "").replace("\\", "/"))


def for_folder(folder: str) -> str:
    if not folder:
        return GENERAL
    path = path_of(folder)
    repository = git.repository_at(path)
    return for_repository(repository) if repository else outside_git(path)


def outside_git(path: Path) -> str:
    """A folder that is gone still belongs to the repository that it was in. Any other has its own name."""
    record = store.current()
    if root := removed_root(path):
        return record.project_at(str(root))
    if worktree := _removed_worktree(path):
        return for_folder(worktree["main"])
    if around := _former_repository(path):
        return for_repository(around)
    name = _unreserved(path.name)
    project = record.directory.folders.get(folded(name)) or record.canonical(name)
    if project not in record.covered_folders and globs.cover(path):
        with store.editing() as record:
            record.covered_folders[project] = path
    return project


def removed_root(path: Path) -> Path | None:
    """For a folder that is gone, the checkout that it was seen in."""
    if os.path.exists(path):  # noqa: PTH110  Path.exists raises on names that are too long
        return None
    checkouts = store.current().checkouts
    real = Path(os.path.realpath(path))
    return next((each for each in (real, *real.parents) if str(each) in checkouts and each != _home()), None)


def former_root(path: Path) -> Path | None:
    """For a folder that is gone, the top of the checkout that it was in, if it was in one."""
    if os.path.exists(path):  # noqa: PTH110
        return None
    if worktree := _removed_worktree(path):
        return Path(worktree[0])
    around = _former_repository(path)
    return removed_root(path) or (around.root if around else None)


def _removed_worktree(path: Path) -> re.Match[str] | None:
    worktree = _WORKTREE.match(str(path)) if "worktree" in str(path) else None
    if not worktree or os.path.exists(worktree[0]) or Path(worktree["main"]) == Path.home():  # noqa: PTH110
        return None
    return worktree


def _former_repository(path: Path) -> git.Repository | None:
    """For a folder that is gone, the repository that is still around it."""
    if os.path.exists(path) or not path.is_absolute():  # noqa: PTH110
        return None
    nearest = next(each for each in path.parents if os.path.exists(each))  # noqa: PTH110
    return None if nearest.resolve() == _home() else git.repository_at(nearest)


def for_repository(repository: git.Repository) -> str:
    """The first sight of a repository gives it a name."""
    keys, checkout = keys_of(repository), checkout_of(repository)
    record = store.current()
    if not record.directory.is_one_project(keys) or record.checkouts.get(str(repository.root)) != checkout:
        with store.editing() as record:
            _claim(record, repository)
            record.checkouts[str(repository.root)] = checkout
            record.checkouts = dict(list(record.checkouts.items())[-_MOST_CHECKOUTS:])
    return record.directory.project_of(keys)


def keys_of(repository: git.Repository) -> list[str]:
    if repository.override:
        return [encodable(f"{repository.common_dir}#{repository.override}")]
    if repository.remote:
        return [repository.remote, *repository.other_addresses]
    return [encodable(str(repository.common_dir))]


def checkout_of(repository: git.Repository) -> Checkout:
    return Checkout(
        key=keys_of(repository)[0],
        main_folder=repository.main_folder,
        born=stamp_at(repository.common_dir / "description"),
        covered=globs.cover(repository.main_folder),
    )


def root_of(folder: str) -> Path:
    """The top of the checkout that a folder is in, or else the folder itself."""
    path = Path(encodable(folder).replace("\0", "") or "/nowhere")
    repository = git.repository_at(path)
    return root_as_spelled(path, repository) if repository else path


def root_as_spelled(path: Path, repository: git.Repository) -> Path:
    """The caller may have come to the checkout through a symlink."""
    if path.is_relative_to(repository.root):
        return repository.root
    return next((each for each in (path, *path.parents) if each.resolve() == repository.root), repository.root)


def relative(file: str, root: Path) -> str:
    """As `paths` has it, so that it holds in every checkout."""
    return Path(file).relative_to(root).as_posix() if Path(file).is_relative_to(root) else file


def checkouts(project: str) -> list[Path]:
    """The project's checkouts that exist now."""
    record = store.current()
    roots = [Path(root) for root in record.checkouts if record.project_at(root) == project]
    return [root for root in roots if os.path.exists(root / ".git")]  # noqa: PTH110


def slug_of(folder: Path | str) -> str:
    """The name of Claude Code's folder for the sessions that start here."""
    return re.sub(r"[^A-Za-z0-9]", "-", str(folder))


def for_slug(slug: str) -> str:
    """The project of a known or existing folder with this slug, or else the slug's own name."""
    record = store.current()
    known = [root for root in record.checkouts if slug_of(root) == slug]
    folder = Path("/")
    while not known and slug_of(folder) != slug:
        children = [each for each in folder.glob("*") if f"{slug}-".startswith(f"{slug_of(each)}-")]
        if not children:
            return record.canonical(project_name(slug.removeprefix(slug_of(folder)).strip("-")))
        folder = max(children, key=lambda each: len(each.name))
    return for_folder(known[0] if known else str(folder))


def _claim(record: Record, repository: git.Repository) -> None:
    keys, directory = keys_of(repository), record.directory
    earlier = None if repository.override else _earlier_sight(record, repository)
    if earlier and not earlier.born and repository.remote and not earlier.key.startswith("/"):
        keys.append(earlier.key)  # as version 0.1 spelled this remote, which may have made it a second project
    if directory.is_one_project(keys):
        return
    if repository.override:
        record.claim(record.canonical(project_name(repository.override)), keys)
    elif known := directory.project_of(keys):
        record.claim(known, keys)
    elif earlier:
        project = directory.repositories[earlier.key]
        # Without one of the project's addresses, the claim would read as that of a namesake.
        joined = directory.addresses(project)[:1] if repository.remote else []
        record.claim(project, keys + joined)
    else:
        name = directory.free_name(_unreserved(repository.name), keys[0])
        record.claim(record.canonical(_unreserved(name)), keys)


def _earlier_sight(record: Record, repository: git.Repository) -> Checkout | None:
    """This very repository as it was before it gained or lost a remote, or changed owner."""
    now = checkout_of(repository)
    for checkout in reversed(record.checkouts.values()):
        if checkout.main_folder != now.main_folder or checkout.born not in ("", now.born) or "#" in checkout.key:
            continue
        if checkout.key.startswith("/") or not repository.remote or Path(checkout.key).name == Path(now.key).name:
            return checkout
    return None


def _unreserved(folder_name: str) -> str:
    """A folder that happens to be called "general" must not speak for every project."""
    name = project_name(folder_name)
    return f"{folder_name or 'root'}-folder" if name == GENERAL else name


def _home() -> Path:
    return Path.home().resolve()

"""Turning a folder into a project. `scope_of` is the one way to do that."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from os.path import exists  # Path.exists raises on names that are too long
from pathlib import Path

from memories.models import Project
from memories.notes.note import GENERAL, folded, project_name
from memories.projects import store
from memories.projects.excluded_folders import is_covered
from memories.projects.facts import FIRST_COMMIT
from memories.projects.record import KnownCheckout, ProjectRecord
from memories.system import git
from memories.system.files import encodable, stamp_at
from memories.system.processes import last_line

_MOST_CHECKOUTS = 2000
_NOWHERE = Path("/nowhere")
# shop/.worktrees/3, shop/.claude/worktrees/3, shop.worktrees/3 and shop-worktrees/3
_WORKTREE = re.compile(r"(?P<main>.*/[^/.][^/]*?)(?:/\.claude/|/\.?|[.-])worktrees?/[^/]+")
_superproject = lru_cache(git.superproject)  # every hook asks, and it looks into each folder up to the root


@dataclass(frozen=True)
class Scope:
    """A folder's project, and what else recall and mining must know about the folder."""

    project: str
    root: Path  # the top of the checkout, or the folder itself outside git
    branch: str  # empty outside git, and on a detached HEAD
    excluded: bool  # by MEMEM_EXCLUDE, which also covers a folder's worktrees, or by the project's switch
    in_repository: bool = False  # or it was in one before it was removed
    parents: tuple[str, ...] = ()  # for a submodule, the projects around it, whose notes hold here too
    keys: tuple[str, ...] = field(default=(), compare=False)  # of the repository that is there now

    @property
    def projects(self) -> tuple[str, ...]:
        return (self.project, *self.parents)


def scope_of(folder: str, *, claim: bool = True) -> Scope:
    """Find a folder's project. Its first sight gives it a name, and only that makes a query.

    Without `claim`, a folder outside git that was only looked into takes no name.
    """
    if not folder:
        return Scope(GENERAL, _NOWHERE, "", store.current().directory.is_excluded(GENERAL))
    path = path_of(folder)
    if repository := git.repository_at(path):
        scope = _scope_of_checkout(repository, _root_as_spelled(path, repository))
    else:
        scope = _scope_of_removed_checkout(path) or _scope_of_plain_folder(path, claim=claim)
    return replace(scope, excluded=True) if is_covered(path) else scope


def path_of(folder: str) -> Path:
    """Make a usable path of whatever an agent reported as its folder."""
    return Path(encodable(folder).replace("\0", "").replace("\\", "/"))


def root_of(folder: str) -> Path:
    """Return the top of the checkout that a folder is in, or else the folder itself."""
    path = path_of(folder) if folder else _NOWHERE
    repository = git.repository_at(path)
    return _root_as_spelled(path, repository) if repository else path


def relative(file: str, root: Path) -> str:
    """Spell a file as a note's `paths` does, so that it holds in every checkout."""
    return Path(file).relative_to(root).as_posix() if Path(file).is_relative_to(root) else file


def checkouts(project: str) -> list[Path]:
    """Return the project's checkouts that exist now."""
    return [Path(root) for root in store.current().checkouts_of(project) if exists(f"{root}/.git")]  # noqa: PTH110


def slug_of(folder: Path | str) -> str:
    """Return the name of Claude Code's folder for the sessions that start here."""
    return re.sub(r"[^A-Za-z0-9]", "-", str(folder))


def for_slug(slug: str) -> str:
    """Return the project of a known or existing folder with this slug, or else the slug's own name."""
    record = store.current()
    for root in record.checkouts:
        if slug_of(root) == slug:
            return scope_of(root).project
    folder = Path("/")
    while slug_of(folder) != slug:
        children = [each for each in folder.glob("*") if f"{slug}-".startswith(f"{slug_of(each)}-")]
        if not children:
            return record.canonical(project_name(slug.removeprefix(slug_of(folder)).strip("-")))
        folder = max(children, key=lambda each: len(each.name))
    return scope_of(str(folder)).project


def _scope_of_checkout(repository: git.Repository, root: Path) -> Scope:
    is_folder_excluded = is_covered(repository.main_folder)
    record, keys = _register(repository, is_folder_excluded)
    project = record.directory.project_of(keys)
    excluded = is_folder_excluded or record.directory.is_excluded(project)
    scope = Scope(project, root, repository.branch, excluded, in_repository=True, keys=tuple(keys))
    if superproject := _superproject(repository):
        outer = _scope_of_checkout(superproject, superproject.root)
        return replace(scope, parents=outer.projects, excluded=excluded or outer.excluded)
    return scope


def _scope_of_removed_checkout(path: Path) -> Scope | None:
    """A folder that is gone still belongs to the repository that it was in."""
    if exists(path) or not path.is_absolute():  # noqa: PTH110
        return None
    # One that was removed before memem saw it may have one of the usual names of worktrees.
    worktree = _WORKTREE.match(str(path)) if "worktree" in str(path) else None
    if worktree and (exists(worktree[0]) or git.is_home(Path(worktree["main"]))):  # noqa: PTH110
        worktree = None
    record, real = store.current(), Path(os.path.realpath(path))
    for root in (real, *real.parents):
        if str(root) in record.checkouts and not git.is_home(root):
            project = record.project_at(str(root))
            excluded = record.directory.is_excluded(project) or is_covered(record.checkouts[str(root)].main_folder)
            return Scope(project, Path(worktree[0]) if worktree else root, "", excluded, in_repository=True)
    if worktree:
        main = scope_of(worktree["main"])
        return Scope(main.project, Path(worktree[0]), "", main.excluded, in_repository=True)
    nearest = next(filter(exists, path.parents))
    if git.is_home(nearest) or not (repository := git.repository_at(nearest)):
        return None
    return replace(_scope_of_checkout(repository, repository.root), branch="", keys=())


def known_project(folder: Path) -> str:
    """Return the project of a repository, or of a folder that a session has run in, and "" for any other folder."""
    scope = scope_of(str(folder), claim=False)
    if scope.in_repository:
        return scope.project
    keys = [_key_of(each) for each in (folder, *folder.parents) if not git.is_home(each) and each != each.parent]
    return store.current().directory.project_of(keys)


def _key_of(folder: Path) -> str:
    """Return the key of a folder outside git. The last slash tells it from a repository's."""
    return f"{os.path.realpath(folder)}/"


def _is_anothers(record: ProjectRecord, project: str, path: Path) -> bool:
    """Return whether another folder on this machine is this project."""
    sessions = Project.objects.filter(name=project).order_by("session__modified")
    worked_in = dict.fromkeys(sessions.values_list("session__cwd", flat=True))
    claimed = [key for key, name in record.directory.repositories.items() if name == project and key.endswith("/")]
    places = [Path(each) for each in (*claimed, *record.checkouts_of(project), *worked_in) if each and exists(each)]  # noqa: PTH110
    if str(path) in worked_in:  # the user may have joined it to the project, but of namesakes only the first stays
        places = [each for each in places if folded(each.name) == folded(path.name)][:1]
    return any(_key_of(each) != _key_of(path) for each in places)


def _scope_of_plain_folder(path: Path, *, claim: bool) -> Scope:
    record = store.current()
    name, key = _unreserved(path.name), _key_of(path)
    claimed = record.directory.project_of([key])
    project = claimed or record.directory.folders.get(folded(name)) or record.canonical(name)
    # A folder that is not on this machine is known only by its name.
    if claim and not claimed and path.is_absolute() and exists(path):  # noqa: PTH110
        is_anothers = _is_anothers(record, project, path)
        with store.editing() as record:
            if not record.directory.project_of([key]):
                own_name = record.directory.free_name(f"{path.parent.name}-{name}", f"/{path.parent.name}-{name}")
                record.claim(own_name if is_anothers else project, [key])
        project = record.directory.project_of([key])
    if project not in record.covered_folders and is_covered(path):
        with store.editing() as record:
            record.covered_folders[project] = path
    return Scope(project, path, "", record.directory.is_excluded(project))


def _root_as_spelled(path: Path, repository: git.Repository) -> Path:
    """Return the checkout's top as the caller spells it, who may have come through a symlink."""
    if f"{path}/".startswith(f"{repository.root}/"):
        return repository.root
    return next((each for each in (path, *path.parents) if each.resolve() == repository.root), repository.root)


def _register(repository: git.Repository, is_folder_excluded: bool) -> tuple[ProjectRecord, list[str]]:
    """Record a checkout that is new or has changed. Returns the record, and the repository's keys."""
    record, root = store.current(), encodable(str(repository.root))
    born = stamp_at(f"{repository.common_dir}/description")
    named = ""
    try:
        config = repository.config()
        named = config.project
        keys = [encodable(f"{repository.common_dir}#{named}")] if named else config.addresses
        keys = keys or [_key_without_remote(record, repository, born)]
    except git.GitError:  # a slow or missing git must not move it out of an excluded project
        keys = [record.checkouts[root].key if root in record.checkouts else encodable(str(repository.common_dir))]
    main_folder = Path(encodable(str(repository.main_folder)))
    checkout = KnownCheckout(key=keys[0], main_folder=main_folder, born=born, covered=is_folder_excluded)
    if not record.directory.is_one_project(keys) or record.checkouts.get(root) != checkout:
        with store.editing() as record:
            if not named:
                _claim(record, repository, checkout, keys)
            elif not record.directory.is_one_project(keys):
                record.claim(record.canonical(project_name(named)), keys)
            record.checkouts[root] = checkout
            record.checkouts = dict(list(record.checkouts.items())[-_MOST_CHECKOUTS:])
    return record, keys


def _key_without_remote(record: ProjectRecord, repository: git.Repository, born: str) -> str:
    """Return a key of its first commit and its name, by which other machines know it too, or else its git folder."""
    known = record.checkouts.get(encodable(str(repository.root)))
    if known and known.key.startswith(FIRST_COMMIT) and known.born == born:
        return known.key
    own, shared = encodable(str(repository.common_dir)), _commit_key(repository, born)
    project = record.directory.project_of([shared])
    folders = {each.main_folder for each in record.checkouts_of(project).values()}
    # A copy on this machine, such as a template's, is another repository, and stays so when the first is gone.
    is_copy = repository.main_folder not in folders and (
        any(map(exists, folders)) or own in record.directory.repositories
    )
    return own if not shared or (project and is_copy) else shared


def _commit_key(repository: git.Repository, born: str) -> str:
    """Return the made-up address of a repository's first commit and its name, or "" if it has no commit."""
    commit = _first_commit(repository.common_dir, born, has_commits=exists(repository.common_dir / "logs"))  # noqa: PTH110
    return encodable(f"{FIRST_COMMIT}{commit}/{repository.name}") if commit else ""


@lru_cache
def _first_commit(git_dir: Path, born: str, *, has_commits: bool) -> str:
    """Ask git once for each repository, and again after its first commit."""
    try:
        return last_line(git.run(git_dir, "--git-dir=.", "rev-list", "--max-parents=0", "--branches", timeout=3))[:16]
    except git.GitError:  # a history that is too long must not hold up every hook
        return ""


def _claim(record: ProjectRecord, repository: git.Repository, checkout: KnownCheckout, keys: list[str]) -> None:
    """Make all these keys lead to one project: the one that the repository had, or else a new one."""
    directory = record.directory
    earlier = next((each for each in reversed(record.checkouts.values()) if _has_become(each, checkout)), None)
    if earlier and not earlier.born and earlier.has_remote and checkout.has_remote:
        keys = [*keys, earlier.key]  # as version 0.1 spelled this remote, which may have made it a second project
    if directory.is_one_project(keys):
        return
    project = directory.project_of([*keys, earlier.key] if earlier else keys)
    project = project or _project_without_remote(record, repository, checkout)
    if not project:
        place = keys[0] if checkout.has_remote else str(checkout.main_folder)
        project = record.canonical(_unreserved(directory.free_name(_unreserved(repository.name), place)))
    elif not keys[0].startswith("/"):
        # Without one of the project's addresses, the claim would read as that of a namesake.
        keys = keys + directory.addresses(project)[:1]
    record.claim(project, keys)


def _project_without_remote(record: ProjectRecord, repository: git.Repository, checkout: KnownCheckout) -> str:
    """Return the project that a new repository was before `git init`, or is on a machine where it has no remote."""
    directory = record.directory
    project = directory.project_of([_key_of(checkout.main_folder)])
    if not checkout.has_remote:
        return project
    if not project and any(key.startswith(FIRST_COMMIT) for key in directory.repositories):
        project = directory.project_of([_commit_key(repository, checkout.born)])
        if any(map(exists, record.checkouts_of(project))):  # a copy on this machine
            return ""
    # One that has a remote already is another repository, such as a fork.
    return "" if directory.remotes(project) else project


def _has_become(earlier: KnownCheckout, now: KnownCheckout) -> bool:
    """Return whether this is the very repository, as it was before it gained or lost a remote, or changed owner."""
    if earlier.main_folder != now.main_folder or "#" in earlier.key:  # which its configuration had named
        return False
    if earlier.has_remote and now.has_remote and Path(earlier.key).name != Path(now.key).name:
        return False
    return earlier.born in ("", now.born) or not (earlier.has_remote or now.has_remote)


def _unreserved(folder_name: str) -> str:
    """Return a folder's project name. One that happens to be called "general" must not speak for every project."""
    name = project_name(folder_name)
    return f"{folder_name or 'root'}-folder" if name == GENERAL else name

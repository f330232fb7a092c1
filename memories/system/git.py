"""The one way to git: running it, and finding the repository that a folder is in.

Every hook asks for its repository, so that is read from `.git`. Git runs only when the files behind an answer change.
"""

import os
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from memories.errors import MememError
from memories.system import remotes
from memories.system.files import stamp_at

_REFTABLE_BRANCH = ".invalid"  # what the HEAD file names in a repository that keeps its refs in reftables
NO_BRANCH = ("", "HEAD", _REFTABLE_BRANCH)  # what an agent may report as the branch when it knows none

_HOOK_SECONDS = 3
# Other GIT_ variables, which a git hook's process inherits, would lead git to another repository.
_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")


class GitError(MememError):
    """Git gave no answer, so nothing may be concluded."""


def run(folder: Path, *arguments: str, may_find_nothing: bool = False, timeout: int = 20) -> str:
    """Run git in a folder and return its output. It takes no optional lock, so it never blocks the user's own git."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false", *arguments]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or name in _KEPT_VARIABLES}
    try:
        done = subprocess.run(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git cannot be run in {folder}: {error}") from None
    if done.returncode != 0 and not (may_find_nothing and done.returncode == 1):
        raise GitError(f"git {arguments[0]} failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")


@dataclass(frozen=True)
class GitConfig:
    """What memem needs of a repository's configuration."""

    addresses: list[str] = field(default_factory=list)  # of its main remote, each as host/owner/name
    project: str = ""  # `git config memem.project NAME`
    merge_driver: str = ""  # for a vault: the command that merges two versions of a note
    stamps: dict[str, str] = field(default_factory=dict)  # of the files that it was read from


@dataclass(frozen=True)
class Repository:
    root: Path  # of this checkout, which may be a worktree
    git_dir: Path  # this checkout's own
    common_dir: Path  # the one that all its worktrees share

    @property
    def name(self) -> str:
        return self.main_folder.name.removesuffix(".git")

    @property
    def main_folder(self) -> Path:
        """The checkout that the worktrees belong to, or the repository itself if it is bare or kept elsewhere."""
        return self.common_dir.parent if self.common_dir.name.startswith(".") else self.common_dir

    @property
    def branch(self) -> str:
        """The branch that this checkout is on. It is empty when HEAD is detached, or git cannot tell."""
        head = _text(self.git_dir / "HEAD").removeprefix("ref: ")
        if head == f"refs/heads/{_REFTABLE_BRANCH}":
            try:
                head = _reftable_head(self.git_dir, stamp_at(self.git_dir / "reftable" / "tables.list"))
            except GitError:
                return ""
        return head.removeprefix("refs/heads/") if head.startswith("refs/heads/") else ""

    def config(self) -> GitConfig:
        """Return the configuration, and ask git only if one of its files has changed. Raises GitError."""
        known = _configs.get(self.common_dir)
        if not known or any(stamp_at(file) != stamp for file, stamp in known.stamps.items()):
            known = _configs[self.common_dir] = _read_config(self.common_dir)
        return known

    def set_config(self, key: str, value: str) -> None:
        run(self.root, "config", "--file", str(self.common_dir / "config"), key, value)


_configs: dict[Path, GitConfig] = {}


def repository_at(folder: Path) -> Repository | None:
    """Find the repository that a folder is in."""
    if not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises on names that are too long
        return None
    folder = Path(os.path.realpath(folder))
    for root in (folder, *folder.parents):
        if git_dir := _git_dir(root):
            # A dotfiles repository in the home folder must not swallow every folder under it.
            if root != folder and is_home(root):
                return None
            return Repository(root, git_dir, Path(os.path.realpath(git_dir / _text(git_dir / "commondir"))))
    return None


def is_rebasing(folder: Path) -> bool:
    repository = repository_at(folder)
    return bool(repository and any(repository.common_dir.glob("rebase-*")))


def superproject(repository: Repository) -> Repository | None:
    """Find the repository that this one is a submodule of."""
    outer = repository_at(repository.root.parent)
    if not outer:
        return None
    paths = re.findall(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', _text(outer.root / ".gitmodules"))
    return outer if repository.root.relative_to(outer.root).as_posix() in paths else None


def is_home(folder: Path) -> bool:
    return os.path.realpath(folder) == os.path.realpath(Path.home())


@lru_cache(maxsize=100)
def _reftable_head(git_dir: Path, stamp: str) -> str:
    arguments = ("--git-dir=.", "symbolic-ref", "--quiet", "HEAD")
    return run(git_dir, *arguments, may_find_nothing=True, timeout=_HOOK_SECONDS).strip()


def _read_config(common_dir: Path) -> GitConfig:
    own = common_dir / "config"
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    # These may not exist yet. They are stamped before git reads them, so that a change meanwhile is noticed.
    usual = [own, Path.home() / ".gitconfig", user / "git" / "config", remotes.ssh_config()]
    stamps = {str(file): stamp_at(file) for file in usual}
    # The include reads the repository's own file even where git would pass it over, as in a partial copy.
    options = (f"--git-dir={common_dir}", "-c", f"include.path={own}")
    fields = run(common_dir, *options, "config", "--list", "--show-origin", "-z", timeout=_HOOK_SECONDS).split("\0")
    values: dict[str, list[str]] = defaultdict(list)
    for origin, entry in zip(fields[0::2], fields[1::2], strict=False):
        key, _, value = entry.partition("\n")
        values[key].append(value)
        if origin.startswith("file:"):
            file = origin.removeprefix("file:")
            stamps.setdefault(file, stamp_at(file))
    return GitConfig(
        addresses=remotes.main_addresses(values, common_dir.parent),
        project=values.get("memem.project", [""])[-1],
        merge_driver=values.get("merge.memem.driver", [""])[-1],
        stamps=stamps,
    )


def _git_dir(root: Path) -> Path | None:
    dot_git = root / ".git"
    # Git asks for HEAD too. Codex's sandbox puts an empty .git into each folder that it may write to, /tmp included.
    if os.path.lexists(dot_git / "HEAD"):
        return dot_git
    pointer = _text(dot_git)
    return root / pointer.removeprefix("gitdir:").strip() if pointer.startswith("gitdir:") else None


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace").strip()
    except OSError:
        return ""

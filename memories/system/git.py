"""The repository that a folder is in."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from memories.system import git_config


@dataclass(frozen=True)
class Repository:
    root: Path  # of this checkout, which may be a worktree
    common_dir: Path
    remote: str  # as host/owner/name, whatever the protocol; empty if there is none
    override: str  # `git config memem.project NAME`
    other_addresses: tuple[str, ...] = ()  # of the same remote

    @property
    def name(self) -> str:
        return self.main_folder.name.removesuffix(".git")

    @property
    def main_folder(self) -> Path:
        """The checkout that the worktrees belong to, or the repository itself if it is bare or kept elsewhere."""
        return self.common_dir.parent if self.common_dir.name.startswith(".") else self.common_dir

    @property
    def branch(self) -> str:
        """The branch that this checkout is on; empty when its HEAD is detached."""
        head = _text((_git_dir(self.root) or self.common_dir) / "HEAD")
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else ""


def repository_at(folder: Path) -> Repository | None:
    if not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises on names that are too long
        return None
    folder = Path(os.path.realpath(folder))
    for root in _holding(".git", folder):
        if git_dir := _git_dir(root):
            # A dotfiles repository in the home folder must not swallow every folder under it.
            if root != folder and _is_home(root):
                return None
            shared = _text(git_dir / "commondir")
            is_plain = not shared and git_dir.parent == root and not git_dir.is_symlink()
            common_dir = git_dir if is_plain else (git_dir / shared).resolve()
            config = git_config.of(common_dir)
            remote, *others = config.addresses or [""]
            return Repository(root, common_dir, remote, config.project, tuple(others))
    return None


def is_rebasing(folder: Path) -> bool:
    repository = repository_at(folder)
    return bool(repository and any(repository.common_dir.glob("rebase-*")))


def superproject(repository: Repository) -> Repository | None:
    """The repository that this one is a submodule of."""
    root = repository.root
    outer = next(_holding(".gitmodules", root.parent), None)
    if not outer:
        return None
    lines = [line.partition("=") for line in _text(outer / ".gitmodules").splitlines()]
    paths = [outer / value.strip(' \t"') for key, _, value in lines if key.strip() == "path"]
    return repository_at(outer) if root in paths else None


def _holding(name: str, folder: Path) -> Iterator[Path]:
    """Those of this folder and the ones above it that hold `name`. Every hook asks, so it works on strings."""
    parts = str(folder).rstrip("/").split("/")
    while parts:
        if os.path.exists("/".join([*parts, name])):  # noqa: PTH110
            yield Path("/".join(parts) or "/")
        parts.pop()


def _is_home(folder: Path) -> bool:
    try:
        return folder.samefile(Path.home())
    except OSError:
        return False


def _git_dir(root: Path) -> Path | None:
    dot_git = root / ".git"
    if os.path.isdir(dot_git):  # noqa: PTH112
        # Git asks the same. Codex's sandbox puts an empty .git into each folder that it may write to, /tmp included.
        return dot_git if os.path.lexists(dot_git / "HEAD") else None
    pointer = _text(dot_git)
    return root / pointer.removeprefix("gitdir:").strip() if pointer.startswith("gitdir:") else None


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace").strip()
    except OSError:
        return ""

"""What identifies a repository, read from its files: starting git would cost a hook several milliseconds."""

import os
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Repository:
    root: Path  # of this checkout, which may be a worktree
    common_dir: Path
    remote: str  # as host/owner/name, whatever the protocol; empty if there is none
    override: str  # `git config memem.project NAME`

    @property
    def name(self) -> str:
        """The main checkout's folder."""
        hidden = self.common_dir.name.startswith(".")
        return self.common_dir.parent.name if hidden else self.common_dir.name.removesuffix(".git")

    @property
    def branch(self) -> str:
        """The branch that this checkout is on; empty when its HEAD is detached."""
        head = _text((_git_dir(self.root) or self.common_dir) / "HEAD")
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else ""


def repository_at(folder: Path) -> Repository | None:
    if not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises on names that are too long
        return None
    folder = folder.resolve()
    for root in (folder, *folder.parents):
        # A dotfiles repository in the home folder must not swallow every folder under it.
        if root == Path.home() != folder:
            return None
        if git_dir := _git_dir(root):
            common_dir = (git_dir / _text(git_dir / "commondir")).resolve()
            config = _config(_text(common_dir / "config"))
            remotes = [url for key, url in config.items() if key.startswith("remote.") and key.endswith(".url")]
            remote = config.get("remote.origin.url") or next(iter(remotes), "")
            return Repository(root, common_dir, _normalised(remote), config.get("memem.project", ""))
    return None


def _git_dir(root: Path) -> Path | None:
    dot_git = root / ".git"
    if os.path.isdir(dot_git):  # noqa: PTH112
        return dot_git
    pointer = _text(dot_git)
    return root / pointer.removeprefix("gitdir:").strip() if pointer.startswith("gitdir:") else None


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace").strip()
    except OSError:
        return ""


def _config(text: str) -> dict[str, str]:
    values, section = {}, ""
    for line in map(str.strip, text.splitlines()):
        if header := re.match(r'\[([\w.-]+)(?: "(.*)")?\]', line):
            section = ".".join(filter(None, [header[1].lower(), header[2]]))
        elif "=" in line:
            key, _, value = line.partition("=")
            values[f"{section}.{key.strip().lower()}"] = value.strip().strip('"')
    return values


def _normalised(url: str) -> str:
    """Also drops any credentials in the URL."""
    address = re.sub(r"^(?:[\w+]+://)?(?:[^/]*@)?", "", url)
    address = re.sub(r"^([^/:]+):(?:\d+/)?", r"\1/", address)
    return address.rstrip("/").removesuffix(".git").lower()

"""Asking git what a branch has changed, and what has reached the main line. No hook calls this."""

import os
import subprocess
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path

from memories.errors import MememError

USUAL_TRUNKS = ("main", "master", "trunk", "develop")
_TIMEOUT_SECONDS = 20
_PATCH = ("--patch", "--unified=0", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv")
NEW_FILE = "new file mode"  # as a patch says it


class GitError(MememError):
    """Git gave no answer, so nothing may be concluded."""


@dataclass(frozen=True)
class Branch:
    """A branch beside the main line. If it is checked out, what is not committed yet counts too."""

    base: str  # the commit at which it left the main line
    tip: str
    folder: Path  # where git is asked
    is_checked_out: bool

    @cached_property
    def changes(self) -> dict[str, bool]:
        """The files that differ from the base, and whether each is new."""
        fields = _git(self.folder, "diff", "--name-status", "--no-renames", "-z", *self._range).split("\0")
        changes = {file: status == "A" for status, file in zip(fields[::2], fields[1::2], strict=False)}
        if self.is_checked_out:
            untracked = _git(self.folder, "ls-files", "--others", "--exclude-standard", "-z").split("\0")
            changes |= dict.fromkeys(filter(None, untracked), True)
        return changes

    @cached_property
    def files_at_base(self) -> list[str]:
        return _git(self.folder, "ls-tree", "-r", "--name-only", "-z", self.base).split("\0")

    def patch(self, file: str) -> str:
        if self.changes[file]:
            return NEW_FILE
        return _git(self.folder, "diff", *_PATCH, *self._range, "--", file)

    def files_introducing(self, name: str) -> list[str]:
        """The files that bring in a name which the main line lacks."""
        found = _git(self.folder, "diff", "--name-only", "--no-renames", "-z", f"-S{name}", *self._range)
        if not found or _git(self.folder, "grep", "-l", "-F", "-e", name, self.base, may_find_nothing=True):
            return []
        return [file for file in found.split("\0") if file]

    def last_commit(self) -> datetime:
        return datetime.fromtimestamp(int(_git(self.folder, "log", "-1", "--format=%ct", self.tip, "--")), UTC)

    def was_committed_to(self) -> bool:
        """A branch that has just been made and one that has been merged both lie on the main line."""
        log = _git(self.folder, "log", "--walk-reflogs", "--format=%gs", self.tip, "--")
        return any(line.startswith("commit") for line in log.splitlines())

    @property
    def _range(self) -> list[str]:
        return [self.base] if self.is_checked_out else [self.base, self.tip]


class Repository:
    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir  # the one that its worktrees share

    @cached_property
    def trunk_names(self) -> set[str]:
        """The usual ones, and each remote's default branch."""
        defaults = _git(self.git_dir, "for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/*/HEAD")
        return {*USUAL_TRUNKS, *defaults.split()}

    @cached_property
    def trunks(self) -> list[str]:
        """The refs of the main line, here and on the remotes."""
        return [ref for ref, name in self._refs.items() if name in self.trunk_names]

    def branch(self, name: str) -> Branch | None:
        """None if neither this repository nor a remote has it."""
        tip = next((ref for ref, each in self._refs.items() if each == name), None)
        if not tip:
            return None
        base = _git(self.git_dir, "merge-base", tip, *self.trunks).strip()
        worktree = self._worktree_on(tip)
        return Branch(base, tip, worktree or self.git_dir, is_checked_out=worktree is not None)

    def trunk_patches(self, file: str, base: str) -> str:
        """All that the main line has done to a file since a commit, or ever if none is given."""
        since = [f"^{base}"] if base else []
        return _git(self.git_dir, "log", "--format=", *_PATCH, *self.trunks, *since, "--", file)

    def trunk_gained(self, file: str, since: date) -> bool:
        return bool(self._trunk_commits(since, "--diff-filter=A", "--", file))

    def trunk_merged(self, name: str, since: date) -> bool:
        """Whether a merge commit names the branch, as git's and the forges' messages do."""
        subjects = self._trunk_commits(since, "--merges", "--")
        return any(word.strip("'") == name or word.strip("'").endswith(f"/{name}") for word in subjects.split())

    def _trunk_commits(self, since: date, *filters: str) -> str:
        return _git(self.git_dir, "log", "--format=%h %s", f"--since={since} 00:00", *self.trunks, *filters)

    @cached_property
    def _refs(self) -> dict[str, str]:
        """Each branch's ref and its plain name, local ones first."""
        refs = _git(self.git_dir, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes").split()
        return {ref: ref.split("/", 2 if ref.startswith("refs/heads/") else 3)[-1] for ref in refs}

    def _worktree_on(self, ref: str) -> Path | None:
        for entry in _git(self.git_dir, "worktree", "list", "--porcelain").split("\n\n"):
            first, *rest = entry.split("\n")
            folder = Path(first.removeprefix("worktree "))
            if f"branch {ref}" in rest and (folder / ".git").exists():
                return folder
        return None


def _git(folder: Path, *arguments: str, may_find_nothing: bool = False) -> str:
    """It takes no lock, so that it never gets in the way of the user's own git."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false", *arguments]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git cannot be run in {folder}: {error}") from None
    if done.returncode != 0 and not (may_find_nothing and done.returncode == 1):
        raise GitError(f"git {arguments[0]} failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")

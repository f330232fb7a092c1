"""Asking git what a branch has changed, and what has reached the main line. No hook calls this."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path

from memories.system import git

USUAL_TRUNKS = ("main", "master", "trunk", "develop")
_PATCH = ("--patch", "--unified=0", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv")
NEW_FILE = "new file mode"  # as a patch says it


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
        fields = git.run(self.folder, "diff", "--name-status", "--no-renames", "-z", *self._range).split("\0")
        changes = {file: status == "A" for status, file in zip(fields[::2], fields[1::2], strict=False)}
        if self.is_checked_out:
            untracked = git.run(self.folder, "ls-files", "--others", "--exclude-standard", "-z").split("\0")
            changes |= dict.fromkeys(filter(None, untracked), True)
        return changes

    @cached_property
    def files_at_base(self) -> list[str]:
        return git.run(self.folder, "ls-tree", "-r", "--name-only", "-z", self.base).split("\0")

    def patch(self, file: str) -> str:
        if self.changes[file]:
            return NEW_FILE
        return git.run(self.folder, "diff", *_PATCH, *self._range, "--", file)

    def files_introducing(self, name: str) -> list[str]:
        """The files that bring in a name which the main line lacks."""
        found = git.run(self.folder, "diff", "--name-only", "--no-renames", "-z", f"-S{name}", *self._range)
        if not found or git.run(self.folder, "grep", "-l", "-F", "-e", name, self.base, may_find_nothing=True):
            return []
        return [file for file in found.split("\0") if file]

    def last_commit(self) -> datetime:
        return datetime.fromtimestamp(int(git.run(self.folder, "log", "-1", "--format=%ct", self.tip, "--")), UTC)

    def was_committed_to(self) -> bool:
        """A branch that has just been made and one that has been merged both lie on the main line."""
        log = git.run(self.folder, "log", "--walk-reflogs", "--format=%gs", self.tip, "--")
        return any(line.startswith("commit") for line in log.splitlines())

    @property
    def _range(self) -> list[str]:
        return [self.base] if self.is_checked_out else [self.base, self.tip]


class MainLine:
    """A repository's main line, and the branches beside it."""

    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir  # the one that its worktrees share

    @cached_property
    def trunk_names(self) -> set[str]:
        """The usual ones, and each remote's default branch."""
        defaults = git.run(self.git_dir, "for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/*/HEAD")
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
        base = git.run(self.git_dir, "merge-base", tip, *self.trunks).strip()
        worktree = self._worktree_on(tip)
        return Branch(base, tip, worktree or self.git_dir, is_checked_out=worktree is not None)

    def trunk_patches(self, file: str, base: str) -> str:
        """All that the main line has done to a file since a commit, or ever if none is given."""
        since = [f"^{base}"] if base else []
        return git.run(self.git_dir, "log", "--format=", *_PATCH, *self.trunks, *since, "--", file)

    def trunk_gained(self, file: str, since: date) -> bool:
        return bool(self._trunk_commits(since, "--diff-filter=A", "--", file))

    def trunk_merged(self, name: str, since: date) -> bool:
        """Whether a merge commit names the branch, as git's and the forges' messages do."""
        subjects = self._trunk_commits(since, "--merges", "--")
        return any(word.strip("'") == name or word.strip("'").endswith(f"/{name}") for word in subjects.split())

    def _trunk_commits(self, since: date, *filters: str) -> str:
        return git.run(self.git_dir, "log", "--format=%h %s", f"--since={since} 00:00", *self.trunks, *filters)

    @cached_property
    def _refs(self) -> dict[str, str]:
        """Each branch's ref and its plain name, local ones first."""
        refs = git.run(self.git_dir, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes").split()
        return {ref: ref.split("/", 2 if ref.startswith("refs/heads/") else 3)[-1] for ref in refs}

    def _worktree_on(self, ref: str) -> Path | None:
        for entry in git.run(self.git_dir, "worktree", "list", "--porcelain").split("\n\n"):
            first, *rest = entry.split("\n")
            folder = Path(first.removeprefix("worktree "))
            if f"branch {ref}" in rest and (folder / ".git").exists():
                return folder
        return None

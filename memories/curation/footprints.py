"""Asking git what a branch has changed, and whether that has reached the main line or another branch.

Work is known by the lines that it changed and not by its commits, so it is recognised on the main line after a merge,
a squash, a rebase or a cherry-pick, and after the branch is deleted.
"""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from pathlib import Path, PurePosixPath

from memories.models import BranchFootprint
from memories.notes.note import Note
from memories.search.terms import keywords_in, terms
from memories.system import git
from memories.system.path_entries import alternatives, covers, is_glob

USUAL_TRUNKS = ("main", "master", "trunk", "develop")
_PATCH = ("--patch", "--unified=0", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv")
NEW_FILE = "new file mode"  # as a patch says it
_MOST_FILES = 10
_MOST_NAMES = 8
_MOST_MARKS = 200  # of one file
_MOST_SPARE = 200  # footprints without a note: one may be about to be written, or come back with an undo
_SHARE_LANDED = 0.6  # a review may have changed the rest
_TOUCHED = "touched"  # the mark of a change that has no lines, as in a picture
_IDENTIFIER = re.compile(r"\b(?:\w+_\w+|\w*[a-z][A-Z]\w+)\b", re.ASCII)
_RENAME = re.compile(r"(?m)^(?:refs/heads/)?(?P<now>\S+)@\{(?P<day>\S+)\} Branch: renamed refs/heads/(?P<old>\S+) to ")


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

    @cached_property
    def commits(self) -> set[str]:
        """Its own commits, by their date and subject, which a rebase keeps."""
        return set(git.run(self.folder, "log", "--format=%at %s", f"{self.base}..{self.tip}", "--").splitlines())

    def patch(self, file: str) -> str:
        if self.changes[file]:
            return NEW_FILE
        return git.run(self.folder, "diff", *_PATCH, *self._range, "--", file)

    def files_introducing(self, name: str) -> list[str]:
        """Return the files that bring in a name which the main line lacks."""
        found = git.run(self.folder, "diff", "--name-only", "--no-renames", "-z", f"-S{name}", *self._range)
        if not found or git.run(self.folder, "grep", "-l", "-F", "-e", name, self.base, may_find_nothing=True):
            return []
        return [file for file in found.split("\0") if file]

    def last_commit(self) -> datetime:
        return datetime.fromtimestamp(int(git.run(self.folder, "log", "-1", "--format=%ct", self.tip, "--")), UTC)

    def was_committed_to(self) -> bool:
        """Return whether its reflog has a commit. That tells a merged branch from one that was only just made."""
        log = git.run(self.folder, "log", "--walk-reflogs", "--format=%gs", self.tip, "--")
        return any(line.startswith("commit") for line in log.splitlines())

    @property
    def _range(self) -> list[str]:
        return [self.base] if self.is_checked_out else [self.base, self.tip]


@dataclass(frozen=True)
class Ref:
    path: str
    commit: str
    default: str = ""  # for a remote's HEAD, the branch that it names

    @property
    def name(self) -> str:
        return self.path.split("/", 2 if self.path.startswith("refs/heads/") else 3)[-1]


class MainLine:
    """A repository's main line, and the branches beside it."""

    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir  # the one that its worktrees share
        self._branches: dict[str, Branch] = {}

    @cached_property
    def trunk_names(self) -> set[str]:
        """The main line's names: the usual ones, and each remote's default branch."""
        return {*USUAL_TRUNKS, *(ref.default for ref in self._refs if ref.default)}

    @cached_property
    def trunks(self) -> list[str]:
        """The refs of the main line, here and on the remotes."""
        return [ref.path for ref in self._refs if ref.name in self.trunk_names]

    def branch(self, name: str) -> Branch | None:
        """Find a branch. Returns None if neither this repository nor a remote has it."""
        tip = next((ref.path for ref in self._refs if ref.name == name), None)
        if tip and name not in self._branches:
            base = git.run(self.git_dir, "merge-base", tip, *self.trunks).strip()
            worktree = self._worktree_on(tip)
            self._branches[name] = Branch(base, tip, worktree or self.git_dir, is_checked_out=worktree is not None)
        return self._branches.get(name)

    def state_of(self, name: str) -> list[str]:
        """Return where the main line and this branch stand."""
        return [f"{ref.path} {ref.commit}" for ref in self._refs if ref.name == name or ref.name in self.trunk_names]

    def present_name(self, name: str, since: date) -> str:
        """Return what the branch that had this name on that day is called now."""
        if any(ref.path == f"refs/heads/{name}" for ref in self._refs):
            return name
        for found in _RENAME.finditer(self._renames):
            if found["old"] == name and found["day"] >= str(since - timedelta(days=1)):  # git's time zone may differ
                return found["now"]
        return name

    def trunk_patches(self, file: str, base: str) -> str:
        """Return all that the main line has done to a file since a commit, or ever if none is given."""
        since = [f"^{base}"] if base else []
        return git.run(self.git_dir, "log", "--format=", *_PATCH, *self.trunks, *since, "--", file)

    def trunk_gained(self, file: str, since: date) -> bool:
        return bool(self._trunk_commits(since, "--diff-filter=A", "--", file))

    def trunk_merged(self, name: str, since: date) -> bool:
        """Return whether a merge commit names the branch, as git's and the forges' messages do."""
        subjects = self._trunk_commits(since, "--merges", "--")
        return any(word.strip("'") == name or word.strip("'").endswith(f"/{name}") for word in subjects.split())

    def _trunk_commits(self, since: date, *filters: str) -> str:
        return git.run(self.git_dir, "log", "--format=%h %s", f"--since={since} 00:00", *self.trunks, *filters)

    @cached_property
    def _refs(self) -> list[Ref]:
        """The branches, local ones first."""
        columns = "--format=%(refname) %(objectname) %(symref:lstrip=3)"
        lines = git.run(self.git_dir, "for-each-ref", columns, "refs/heads", "refs/remotes").splitlines()
        return [Ref(*line.split()) for line in lines]

    @cached_property
    def _renames(self) -> str:
        options = ("--walk-reflogs", "--grep-reflog=renamed", "--date=short", "--format=%gD %gs")
        return git.run(self.git_dir, "log", *options, "--branches", "--")

    @cached_property
    def _worktrees(self) -> list[str]:
        return git.run(self.git_dir, "worktree", "list", "--porcelain").split("\n\n")

    def _worktree_on(self, ref: str) -> Path | None:
        for entry in self._worktrees:
            first, *rest = entry.split("\n")
            folder = Path(first.removeprefix("worktree "))
            if f"branch {ref}" in rest and (folder / ".git").exists():
                return folder
        return None


@dataclass(frozen=True)
class Footprint:
    """The part of a branch's work that a note is about."""

    git_dir: str
    base: str  # the commit at which the branch left the main line; empty if it is not known
    marks: dict[str, list[str]]  # for each file, digests of what the branch did to it

    def has_landed(self, main_line: MainLine) -> bool:
        """Return whether most of this work is on the main line."""
        return self._is_mostly_in(lambda file: main_line.trunk_patches(file, self.base))

    def is_on(self, branch: Branch) -> bool:
        """Return whether this branch has most of the work."""
        return self._is_mostly_in(lambda file: f"\n{branch.patch(file)}" if file in branch.changes else "")

    def _is_mostly_in(self, patches_of: Callable[[str], str]) -> bool:
        total = sum(map(len, self.marks.values()))
        found = 0
        for file, marks in self.marks.items():
            found += len(_all_marks(patches_of(file)).intersection(marks))
        return total > 0 and found >= total * _SHARE_LANDED


def of_files(main_line: MainLine, branch: Branch, files: Sequence[str]) -> Footprint:
    changed = [file for file in files if file in branch.changes][:_MOST_FILES]
    return Footprint(str(main_line.git_dir), branch.base, {file: _own_marks(branch.patch(file)) for file in changed})


def of_missing_paths(main_line: MainLine, note: Note, root: Path) -> Footprint:
    """Make a footprint for a deleted branch, from those of the note's files that the checkout lacks."""
    missing = [path for path in literal_paths(note) if not os.path.lexists(root / path)]
    return Footprint(str(main_line.git_dir), "", {path: [NEW_FILE] for path in missing})


def literal_paths(note: Note) -> list[str]:
    """Return the note's `paths` that are no globs, and lie inside the repository."""
    paths = [path for entry in note.paths for path in alternatives(entry) if not is_glob(path)][:_MOST_FILES]
    return [path for path in paths if path and not path.startswith(("/", "~")) and ".." not in path.split("/")]


def subject_of(note: Note, branch: Branch) -> list[str]:
    """Return the branch's files that the note is about. One that both sides have counts only for its changes."""
    text = "\n".join([note.title, note.content, *note.commands])
    paths = [path for entry in note.paths for path in alternatives(entry)]
    new = [file for file, is_new in branch.changes.items() if is_new]
    files = [file for file in new if _is_named(file, text)]
    for path in paths:
        fitting = [file for file in new if covers(path, file)]
        if fitting and not any(covers(path, file) for file in branch.files_at_base):
            files += fitting
        elif path in branch.changes and _speaks_of(text, branch.patch(path), path):
            files.append(path)
    for name in list(dict.fromkeys(_IDENTIFIER.findall(text)))[:_MOST_NAMES]:
        files += branch.files_introducing(name)
    return list(dict.fromkeys(files))


def load() -> dict[str, Footprint]:
    """Return the stored footprints by their note's id."""
    return {row.memory_id: Footprint(row.git_dir, row.base, row.marks) for row in BranchFootprint.objects.all()}


def save(id: str, footprint: Footprint) -> None:
    BranchFootprint.objects.update_or_create(memory_id=id, defaults=asdict(footprint))


def prune(live: Collection[str]) -> None:
    """Drop all but the newest of the footprints that belong to none of these notes."""
    spare = BranchFootprint.objects.exclude(memory_id__in=live).order_by("-pk")
    BranchFootprint.objects.filter(pk__in=spare[_MOST_SPARE:]).delete()


def _is_named(file: str, text: str) -> bool:
    """Return whether the text names the file, by its path or by a name with an ending. "test" may be any word."""
    name = PurePosixPath(file).name
    wanted = name if "." in name else file
    if wanted not in text or not re.search(r"[./]", wanted):
        return False
    # With a folder in front, it must be this file's folder.
    found = re.findall(rf"(?<![\w./-])(?:\./)?((?:[\w.-]+/)*{re.escape(wanted)})(?![\w-]|\.\w)", text, re.ASCII)
    return any(f"/{file}".endswith(f"/{each}") for each in found)


def _speaks_of(text: str, patch: str, file: str) -> bool:
    lines = _changed_lines(patch, "+") + _changed_lines(patch, "-")
    shared = set(keywords_in(text)) & set(terms("\n".join(lines)))
    return not lines or bool(shared - set(terms(file)))


def _own_marks(patch: str) -> list[str]:
    """Return the marks of a patch's added lines. Removed ones serve only if it adds none, as they prove less."""
    if patch == NEW_FILE:
        return [NEW_FILE]
    lines = _changed_lines(patch, "+") or _changed_lines(patch, "-")
    return list(dict.fromkeys(map(_digest, lines)))[:_MOST_MARKS] or [_TOUCHED]


def _all_marks(patches: str) -> set[str]:
    marks = set(map(_digest, _changed_lines(patches, "+") + _changed_lines(patches, "-")))
    if f"\n{NEW_FILE}" in patches:
        marks.add(NEW_FILE)
    if patches.strip():
        marks.add(_TOUCHED)
    return marks


def _changed_lines(patch: str, sign: str) -> list[str]:
    """Return the added or the removed lines, with their sign. Lines of only brackets are left out."""
    lines = [line for line in patch.split("\n") if line.startswith(sign) and not line.startswith(f"{sign * 3} ")]
    return [line for line in lines if re.search(r"\w", line)]


def _digest(line: str) -> str:
    return hashlib.sha256("".join(line.split()).encode()).hexdigest()[:10]

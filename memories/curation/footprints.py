"""Asking git what a branch has changed, and whether that has reached the main line or another branch.

Work is known by the lines that it changed and not by its commits, so it is recognised on the main line after a merge,
a squash, a rebase or a cherry-pick, and after the branch is deleted.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path, PurePosixPath

from memories.notes.note import Note
from memories.search.terms import keywords_in, terms
from memories.system import git
from memories.system.path_entries import alternatives, covers, is_glob

Marks = dict[str, list[str]]  # for each file, digests of what a branch did to it

USUAL_TRUNKS = ("main", "master", "trunk", "develop")
NEW_FILE = "new file mode"  # as a patch says it
_TOUCHED = "touched"  # the mark of a change that has no lines, as in a picture
_PATCH = ("--patch", "--unified=0", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv")
_MOST_FILES = 10
_MOST_NAMES = 8
_MOST_MARKS = 200  # of one file
_SHARE_LANDED = 0.6  # a review may have changed the rest
_ADDED = re.compile(r"(?m)^\+(?!\+\+ ).*?\w.*")  # and not a line of only brackets
_REMOVED = re.compile(r"(?m)^-(?!-- ).*?\w.*")
_IDENTIFIER = re.compile(r"\b(?:\w+_\w+|\w*[a-z][A-Z]\w+)\b", re.ASCII)
_RENAME = re.compile(r"(?m)^(?:refs/heads/)?(\S+)@\{(\S+)\} Branch: renamed refs/heads/(\S+) to ")


class MainLine:
    """A repository's main line, and the branches beside it."""

    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir  # the one that its worktrees share
        columns = "--format=%(refname) %(objectname) %(symref:lstrip=3) %(worktreepath)"
        self.state = git.run(git_dir, "for-each-ref", columns, "refs/heads", "refs/remotes")
        self.names: set[str] = set(USUAL_TRUNKS)  # and each remote's default branch
        self._refs: dict[str, list[tuple[str, str]]] = {}  # by name, local ones first, each with its worktree
        for line in self.state.splitlines():
            ref, _, default, worktree = line.split(" ", 3)
            self._refs.setdefault(re.sub(r"^refs/(?:heads|remotes/[^/]+)/", "", ref), []).append((ref, worktree))
            self.names.add(default)
        self.trunks = [ref for name in self.names for ref, _ in self._refs.get(name, [])]

    def branch(self, name: str) -> "Branch | None":
        """Find a branch. Returns None if neither this repository nor a remote has it."""
        if name not in self._refs:
            return None
        tip, worktree = self._refs[name][0]
        base = git.run(self.git_dir, "merge-base", tip, *self.trunks).strip()
        if worktree and Path(worktree, ".git").exists():
            return Branch(base, tip, Path(worktree), (base,))
        return Branch(base, tip, self.git_dir, (base, tip))

    def present_name(self, name: str, since: date) -> str:
        """Return what the branch that had this name on that day is called now."""
        if f"refs/heads/{name} " not in self.state:
            for now, day, old in self._renames:
                if old == name and day >= str(since - timedelta(days=1)):  # git's time zone may differ
                    return now
        return name

    def has(self, marks: Marks, base: str) -> bool:
        """Return whether most of this work was done here after a commit, or ever if none is given."""
        since = [f"^{base}"] if base else []
        return _is_mostly_in(marks, lambda file: self._log("--format=", *_PATCH, *since, "--", file))

    def tells_of_merging(self, name: str, note: Note) -> bool:
        """Return whether, since the note was written, one of its files was added here or a merge named its branch."""
        options = ("--format=%s", f"--since={note.created} 00:00")
        files = paths_inside(note)
        if files and self._log(*options, "--diff-filter=A", "--", *files):
            return True
        return bool(re.search(rf"(?m)[ '/]{re.escape(name)}(?:[ ']|$)", self._log(*options, "--merges", "--")))

    def _log(self, *options: str) -> str:
        return git.run(self.git_dir, "log", *self.trunks, *options)

    @cached_property
    def _renames(self) -> list[tuple[str, str, str]]:
        options = ("--walk-reflogs", "--grep-reflog=renamed", "--date=short", "--format=%gD %gs")
        return _RENAME.findall(git.run(self.git_dir, "log", *options, "--branches", "--"))


@dataclass(frozen=True)
class Branch:
    """A branch beside the main line. If it is checked out, what is not committed yet counts too."""

    base: str  # the commit at which it left the main line
    tip: str
    folder: Path  # where git is asked
    span: tuple[str, ...]  # what `git diff` compares: the base with the tip, or with the worktree

    @cached_property
    def changes(self) -> dict[str, str]:
        """Git's status letter for each file that differs from the base."""
        fields = self._git("diff", "--name-status", "--no-renames", "-z", *self.span).split("\0")
        changes = dict(zip(fields[1::2], fields[::2], strict=False))
        if self.tip not in self.span:
            changes |= dict.fromkeys(self._files("ls-files", "--others", "--exclude-standard"), "A")
        return changes

    def log(self, *options: str) -> list[str]:
        return self._git("log", *options, self.tip, "--").splitlines()

    def commits(self) -> set[str]:
        """Return its own commits, by their date and subject, which a rebase keeps."""
        return set(self.log("--format=%at %s", f"^{self.base}"))

    def has(self, marks: Marks) -> bool:
        """Return whether most of this work was done here."""
        return _is_mostly_in(marks, self._patch)

    def marks_of(self, files: Iterable[str]) -> Marks:
        """Return what it did to these files. Removed lines serve only where it adds none, as they prove less."""
        marks = {}
        for file in [each for each in files if each in self.changes][:_MOST_FILES]:
            patch = self._patch(file)
            lines = _ADDED.findall(patch) or _REMOVED.findall(patch)
            lineless = NEW_FILE if self.changes[file] == "A" else _TOUCHED
            marks[file] = list(dict.fromkeys(map(_digest, lines)))[:_MOST_MARKS] or [lineless]
        return marks

    def subject_of(self, note: Note) -> list[str]:
        """Return its files that the note is about. One that the main line has too counts only for its changes."""
        text = "\n".join([note.title, note.content, *note.commands])
        new = [file for file, status in self.changes.items() if status == "A"]
        files = [file for file in new if _is_named(file, text)]
        at_base = self._files("ls-tree", "-r", "--name-only", self.base)
        for path in _paths_of(note):
            if not any(covers(path, file) for file in at_base):
                files += [file for file in new if covers(path, file)]
            elif path in self.changes and _speaks_of(text, self._patch(path), path):
                files.append(path)
        for name in list(dict.fromkeys(_IDENTIFIER.findall(text)))[:_MOST_NAMES]:
            using = self._files("diff", "--name-only", "--no-renames", f"-S{name}", *self.span)
            if using and not self._files("grep", "-l", "-F", "-e", name, self.base):
                files += using
        return list(dict.fromkeys(files))

    def _patch(self, file: str) -> str:
        if self.changes.get(file) == "A":
            return f"\n{NEW_FILE}"
        return self._git("diff", *_PATCH, *self.span, "--", file)

    def _files(self, command: str, *options: str) -> list[str]:
        return self._git(command, "-z", *options).split("\0")[:-1]

    def _git(self, *arguments: str) -> str:
        return git.run(self.folder, *arguments, may_find_nothing=True)


def paths_inside(note: Note) -> list[str]:
    """Return the note's `paths` that are no globs, and lie inside the repository."""
    inside = [path for path in _paths_of(note) if not re.search(r"^$|^[/~]|\.\./", path)]
    return [path for path in inside if not is_glob(path)][:_MOST_FILES]


def _paths_of(note: Note) -> list[str]:
    return [path for entry in note.paths for path in alternatives(entry)]


def _is_named(file: str, text: str) -> bool:
    """Return whether the text names the file, with its own folder or with an ending. "test" may be any word."""
    name = PurePosixPath(file).name
    if name not in text:
        return False
    mentions = re.findall(rf"(?<![\w./-])(?:\./)?((?:[\w.-]+/)*{re.escape(name)})(?![\w-]|\.\w)", text, re.ASCII)
    is_named_whole = "/" in file and file in text
    return is_named_whole or any(re.search(r"[./]", each) and f"/{file}".endswith(f"/{each}") for each in mentions)


def _is_mostly_in(marks: Marks, patches_of: Callable[[str], str]) -> bool:
    found = 0
    for file, wanted in marks.items():
        patches = patches_of(file)
        present = set(map(_digest, _ADDED.findall(patches) + _REMOVED.findall(patches)))
        if f"\n{NEW_FILE}" in patches:
            present.add(NEW_FILE)
        if patches.strip():
            present.add(_TOUCHED)
        found += len(present.intersection(wanted))
    return found >= max(1, sum(map(len, marks.values())) * _SHARE_LANDED)


def _speaks_of(text: str, patch: str, file: str) -> bool:
    lines = _ADDED.findall(patch) + _REMOVED.findall(patch)
    shared = set(keywords_in(text)) & set(terms("\n".join(lines)))
    return not lines or bool(shared - set(terms(file)))


def _digest(line: str) -> str:
    return hashlib.sha256("".join(line.split()).encode()).hexdigest()[:10]

"""The part of a branch's work that a note is about.

It is known by the lines that it changed and not by its commits, so it is recognised on the main line after a merge, a
squash, a rebase or a cherry-pick, and after the branch is deleted.
"""

import hashlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

from memories.branches.repository import NEW_FILE, Branch, MainLine
from memories.models import BranchFootprint
from memories.note import Note
from memories.search.commonness import telling
from memories.search.terms import terms
from memories.system.path_entries import alternatives, covers, is_glob

_MOST_FILES = 10
_MOST_NAMES = 8
_MOST_MARKS = 200  # of one file
_MOST_SPARE = 200  # footprints without a note: one may be about to be written, or come back with an undo
_SHARE_LANDED = 0.6  # a review may have changed the rest
_TOUCHED = "touched"  # the mark of a change that has no lines, as in a picture
_IDENTIFIER = re.compile(r"\b(?:\w+_\w+|\w*[a-z][A-Z]\w+)\b", re.ASCII)


@dataclass(frozen=True)
class Footprint:
    git_dir: str
    base: str  # the commit at which the branch left the main line; empty if it is not known
    marks: dict[str, list[str]]  # for each file, digests of what the branch did to it

    def has_landed(self, main_line: MainLine) -> bool:
        total = sum(map(len, self.marks.values()))
        found = 0
        for file, marks in self.marks.items():
            found += len(_all_marks(main_line.trunk_patches(file, self.base)).intersection(marks))
        return total > 0 and found >= total * _SHARE_LANDED


def of_files(main_line: MainLine, branch: Branch, files: Sequence[str]) -> Footprint:
    changed = [file for file in files if file in branch.changes][:_MOST_FILES]
    return Footprint(str(main_line.git_dir), branch.base, {file: _own_marks(branch.patch(file)) for file in changed})


def of_missing_paths(main_line: MainLine, note: Note, root: Path) -> Footprint:
    """For a branch that is deleted already: the note's files that the checkout lacks may have gone with it."""
    missing = [path for path in literal_paths(note) if not os.path.lexists(root / path)]
    return Footprint(str(main_line.git_dir), "", {path: [NEW_FILE] for path in missing})


def literal_paths(note: Note) -> list[str]:
    """Its `paths` that are no globs, and lie inside the repository."""
    paths = [path for entry in note.paths for path in alternatives(entry) if not is_glob(path)][:_MOST_FILES]
    return [path for path in paths if path and not path.startswith(("/", "~")) and ".." not in path.split("/")]


def subject_of(note: Note, branch: Branch) -> list[str]:
    """The branch's files that the note is about. A file that both sides have counts only for what changed in it."""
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
    """By its whole path, or by a name with an ending. A bare name such as "test" may be any word."""
    name = PurePosixPath(file).name
    wanted = name if "." in name else file
    if wanted not in text or not re.search(r"[./]", wanted):
        return False
    # With a folder in front, it must be this file's folder.
    found = re.findall(rf"(?<![\w./-])(?:\./)?((?:[\w.-]+/)*{re.escape(wanted)})(?![\w-]|\.\w)", text, re.ASCII)
    return any(f"/{file}".endswith(f"/{each}") for each in found)


def _speaks_of(text: str, patch: str, file: str) -> bool:
    lines = _changed_lines(patch, "+") + _changed_lines(patch, "-")
    shared = set(telling(text)) & set(terms("\n".join(lines)))
    return not lines or bool(shared - set(terms(file)))


def _own_marks(patch: str) -> list[str]:
    """What shows best that this change was made. Another change may well remove the same lines, so those come last."""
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
    """With their sign. A line of nothing but brackets is in every change."""
    lines = [line for line in patch.split("\n") if line.startswith(sign) and not line.startswith(f"{sign * 3} ")]
    return [line for line in lines if re.search(r"\w", line)]


def _digest(line: str) -> str:
    return hashlib.sha256("".join(line.split()).encode()).hexdigest()[:10]

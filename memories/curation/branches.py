"""A branch's notes: tying one to its branch, where it holds, and what becomes of it after a merge or a deletion."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from enum import IntEnum
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from memories import projects, queries, services
from memories.curation import review
from memories.curation.footprints import NEW_FILE, USUAL_TRUNKS, MainLine, paths_inside
from memories.errors import MememError
from memories.models import BranchFootprint, Memory, ProposalKind, Revision
from memories.notes.note import GENERAL, Kind, Note, Status
from memories.system import git
from memories.system.files import stamp_at
from memories.vault import audit, writer

logger = logging.getLogger(__name__)

IDLE = timedelta(days=30)  # without a commit, after which a branch counts as abandoned

# By note and repository: all that a fate depends on, and that fate. Git is asked again only when the first changes.
_found: dict[tuple[str, Path], tuple[object, "Fate"]] = {}


class Fate(IntEnum):
    """What became of a branch. Where clones differ, the highest counts."""

    UNKNOWN = 0
    ABANDONED = 1
    OPEN = 2
    MERGED = 3


def tied_to_branch(note: Note, root: Path) -> Note:
    """Return the note, with `only_on_branch` if it is about work on its `branch` that the main line lacks."""
    if note.kind == Kind.PREFERENCE or note.project == GENERAL or note.branch in git.NO_BRANCH + USUAL_TRUNKS:
        return note
    checkout = next(filter(None, map(git.repository_at, [root, *projects.checkouts(note.project)])), None)
    if not checkout:
        return note
    try:
        main_line = MainLine(checkout.common_dir)
        if not main_line.trunks or note.branch in main_line.names:
            return note
        name = main_line.present_name(note.branch, note.created)
        if branch := main_line.branch(name):
            base, marks = branch.base, branch.marks_of(branch.subject_of(note))
        else:  # it is deleted already, so its work is those of the note's files that the checkout lacks
            base = ""
            marks = {path: [NEW_FILE] for path in paths_inside(note) if not os.path.lexists(checkout.root / path)}
        if not marks or main_line.has(marks, base):
            return note
    except git.GitError as error:
        logger.warning("A lesson of branch %s is taken to hold everywhere: %s", note.branch, error)
        return note
    footprint = {"git_dir": str(checkout.common_dir), "base": base, "marks": marks}
    BranchFootprint.objects.update_or_create(memory_id=note.id, defaults=footprint)
    return replace(note, only_on_branch=name)


def check() -> None:
    """Let the notes of merged branches hold everywhere, and send those of abandoned ones to Review."""
    main_line_of = cache(MainLine)  # so that the notes of a repository share git's answers
    tied = Memory.objects.filter(only_on_branch__gt="").exclude(status=Status.DEPRECATED)
    with audit.action("the merging or renaming of a branch"):
        for memory in tied.order_by("key"):
            try:
                _follow(memory, main_line_of)
            except MememError as error:
                logger.warning("Memory %s of a branch waits for the next check: %s", memory.short_id, error)


def _follow(memory: Memory, main_line_of: Callable[[Path], MainLine]) -> None:
    footprint = _footprint_of(memory)
    fate = Fate.UNKNOWN
    for git_dir in _git_dirs(memory, footprint):
        main_line = main_line_of(git_dir)
        if not main_line.trunks:
            continue
        if (name := main_line.present_name(memory.only_on_branch, memory.created)) != memory.only_on_branch:
            with writer.change(audit.MINER) as change:
                memory = change.update(memory, only_on_branch=name)
        key, circumstances = (memory.id, git_dir), (memory.file_hash, timezone.localdate(), main_line.state)
        if key not in _found or _found[key][0] != circumstances:
            _found[key] = circumstances, _fate_in(main_line, memory, footprint)
        fate = max(fate, _found[key][1])
    if fate == Fate.ABANDONED:
        reason = f"It holds only on the branch {memory.only_on_branch}, which was deleted or left idle unmerged."
        review.propose(ProposalKind.BRANCH_ABANDONED, [memory], reason, subject=memory.only_on_branch)
    elif fate:
        review.withdraw(ProposalKind.BRANCH_ABANDONED, memory)
    if fate == Fate.MERGED:
        _hold_everywhere(memory)


def _git_dirs(memory: Memory, footprint: BranchFootprint) -> set[Path]:
    """Return the repositories in which a note's branch may be."""
    roots = projects.checkouts(memory.project_id)
    git_dirs = {found.common_dir for root in roots if (found := git.repository_at(root))}
    if footprint.git_dir and Path(footprint.git_dir).is_dir():
        git_dirs.add(Path(footprint.git_dir))  # the only checkout that memem saw may have been a worktree
    return git_dirs


def _footprint_of(memory: Memory) -> BranchFootprint:
    """Return the work that a note is about. That of a note from elsewhere, or tied by hand, is empty at first."""
    return BranchFootprint.objects.filter(memory_id=memory.id).first() or BranchFootprint(memory_id=memory.id, marks={})


def _fate_in(main_line: MainLine, memory: Memory, footprint: BranchFootprint) -> Fate:
    """Find what became of a note's branch in one repository, and bring its footprint up to date."""
    name, note = memory.only_on_branch, memory.as_note()
    if name in main_line.names or main_line.has(footprint.marks, footprint.base):
        return Fate.MERGED
    is_old = timezone.localdate() - memory.updated > IDLE
    branch = main_line.branch(name)
    if not branch:
        if footprint.marks:
            return Fate.ABANDONED
        if main_line.tells_of_merging(name, note):
            return Fate.MERGED
        mined_on_another_machine = bool(memory.branch)
        return Fate.OPEN if mined_on_another_machine and not is_old else Fate.ABANDONED
    files = list(footprint.marks) or branch.subject_of(note) or list(branch.changes)
    if marks := branch.marks_of(files):
        footprint.git_dir, footprint.base, footprint.marks = str(main_line.git_dir), branch.base, marks
        footprint.save()
    # A branch that changes nothing is merged, unless its reflog shows that it was only just made.
    if main_line.has(marks, branch.base) or (not files and branch.log("--walk-reflogs", "--grep-reflog=^commit")):
        return Fate.MERGED
    is_idle = time.time() - int(branch.log("-1", "--format=%ct")[0]) > IDLE.total_seconds()
    return Fate.ABANDONED if is_idle and is_old else Fate.OPEN


def _hold_everywhere(memory: Memory) -> None:
    """Untie a note from its branch and retire what it replaces. If that is the user's, or has changed, ask."""
    reason = memory.reason
    replaced = Memory.objects.named(memory.replaces_on_merge).filter(only_on_branch="")  # another branch keeps its own
    retirable = replaced.filter(
        status=Status.ACTIVE, project=memory.project_id, by_human=False, pinned=False, guard=False
    )
    with writer.change(audit.MINER) as change:
        if memory.status == Status.ACTIVE:
            services.supersede(
                change, list(retirable), memory, reason=f"The branch {memory.only_on_branch} was merged."
            )
        for rival in map(queries.live_successor, replaced):
            if rival and rival != memory:
                change.link_conflict(memory, rival)
                change.link_conflict(rival, memory)
                reason = "Its branch was merged, and it contradicts another memory."
        change.update(memory, only_on_branch="", replaces_on_merge=[], reason=reason)
    BranchFootprint.objects.filter(memory_id=memory.id).delete()


class BranchView:
    """Which notes hold on the branch of one checkout: its own, and those of the branches that it is stacked on."""

    def __init__(self, scope: projects.Scope) -> None:
        self._branch = scope.branch
        tied = _tied_notes(settings.MEMEM.dir, Revision.current(), scope.project) if scope.branch else ()
        self._own = [each for each in tied if each.only_on_branch == scope.branch]
        others = tuple(each for each in tied if each not in self._own)
        if others and scope.branch not in USUAL_TRUNKS and (repository := git.repository_at(scope.root)):
            logs = [repository.git_dir / "logs" / "HEAD", repository.git_dir / "reftable" / "tables.list"]
            stamps = (*map(stamp_at, logs), *(each.file_hash for each in others))
            self._own += _inherited(repository.common_dir, scope.branch, others, stamps)

    def holds(self, memory: Memory) -> bool:
        """Return whether the note is true here. A note of the branch overrides those that it will replace."""
        if memory.only_on_branch not in ("", self._branch) and memory not in self._own:
            return False
        return not any(memory.id in each.replaces_on_merge for each in self._own)


@lru_cache(maxsize=32)
def _tied_notes(state_dir: Path, revision: int, project: str) -> tuple[Memory, ...]:
    return tuple(Memory.objects.active().filter(project=project, only_on_branch__gt=""))


@lru_cache(maxsize=32)
def _inherited(git_dir: Path, name: str, notes: tuple[Memory, ...], stamps: tuple[str, ...]) -> list[Memory]:
    """Return those of other branches' notes whose work is on this one. Git runs again only for other `stamps`."""
    inherited = []
    try:
        main_line = MainLine(git_dir)
        if name in main_line.names or not main_line.trunks or not (here := main_line.branch(name)):
            return []
        ours, branch_named = here.commits(), cache(main_line.branch)
        for memory in notes:
            below = branch_named(main_line.present_name(memory.only_on_branch, memory.created))
            theirs = below.commits() if below else set()
            if marks := _footprint_of(memory).marks:
                # Two branches may each add a file of one name. Work that was never committed there has come along.
                is_stacked = (not theirs or theirs & ours) and here.has(marks)
            else:
                is_stacked = theirs and theirs <= ours
            if below == here or is_stacked:
                inherited.append(memory)
    except git.GitError as error:
        logger.warning("Branch %s is taken to be stacked on no other: %s", name, error)
    return inherited

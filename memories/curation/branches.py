"""Tying a new note to its branch, and following that branch until it is merged or abandoned."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from enum import IntEnum
from functools import cache
from pathlib import Path

from django.utils import timezone

from memories import projects, queries, services
from memories.curation import footprints, review
from memories.curation.footprints import USUAL_TRUNKS, Branch, Footprint, MainLine
from memories.errors import MememError
from memories.models import Memory, ProposalKind
from memories.notes.note import GENERAL, Kind, Note, Status
from memories.system import git
from memories.vault import audit, writer
from memories.vault.audit import MINER

logger = logging.getLogger(__name__)

IDLE_DAYS = 30  # without a commit, after which a branch counts as abandoned

# By note and repository: all that a fate depends on, and that fate. Git is asked again only when the first changes.
_found: dict[tuple[str, Path], tuple[object, "Fate"]] = {}


class Fate(IntEnum):
    """What became of a branch. Where clones differ, the highest counts."""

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
    main_line = MainLine(checkout.common_dir)
    try:
        if not main_line.trunks or note.branch in main_line.trunk_names:
            return note
        name = main_line.present_name(note.branch, note.created)
        if branch := main_line.branch(name):
            footprint = footprints.of_files(main_line, branch, footprints.subject_of(note, branch))
        else:
            footprint = footprints.of_missing_paths(main_line, note, checkout.root)
        if not footprint.marks or footprint.has_landed(main_line):
            return note
    except git.GitError as error:
        logger.warning("A lesson of branch %s is taken to hold everywhere: %s", note.branch, error)
        return note
    footprints.save(note.id, footprint)
    return replace(note, only_on_branch=name)


def check() -> None:
    """Let the notes of merged branches hold everywhere, and send those of abandoned ones to Review."""
    memories = list(Memory.objects.filter(only_on_branch__gt="").exclude(status=Status.DEPRECATED).order_by("key"))
    if not memories:
        return
    known = footprints.load()
    main_line_of = cache(MainLine)  # so that the notes of a repository share git's answers
    merged = []
    for memory in memories:
        footprint = known.get(memory.id)
        fate = _fate(memory, footprint, map(main_line_of, _git_dirs(memory, footprint)))
        if fate == Fate.ABANDONED:
            reason = f"It holds only on the branch {memory.only_on_branch}, which was deleted or left idle unmerged."
            review.propose(ProposalKind.BRANCH_ABANDONED, [memory], reason, subject=memory.only_on_branch)
        elif fate:
            review.withdraw(ProposalKind.BRANCH_ABANDONED, memory)
        if fate == Fate.MERGED:
            merged.append(memory)
    if merged:
        _release(merged)
    footprints.prune({memory.id for memory in memories})


def _git_dirs(memory: Memory, footprint: Footprint | None) -> set[Path]:
    checkouts = filter(None, map(git.repository_at, projects.checkouts(memory.project_id)))
    git_dirs = {checkout.common_dir for checkout in checkouts}
    if footprint and Path(footprint.git_dir).is_dir():
        git_dirs.add(Path(footprint.git_dir))  # the only checkout that memem saw may have been a worktree
    return git_dirs


def _fate(memory: Memory, footprint: Footprint | None, main_lines: Iterable[MainLine]) -> Fate | None:
    """Find what became of a note's branch. Returns None if there is no repository to ask."""
    fates = []
    for main_line in main_lines:
        try:
            if not main_line.trunks:
                continue
            key = memory.id, main_line.git_dir
            if key not in _found or _found[key][0] != _circumstances(memory, main_line):
                memory = _after_rename(memory, main_line)
                _found[key] = _circumstances(memory, main_line), _fate_in(main_line, memory, footprint)
            fates.append(_found[key][1])
        except MememError as error:
            logger.warning("Branch %s cannot be followed: %s", memory.only_on_branch, error)
    return max(fates, default=None)


def _circumstances(memory: Memory, main_line: MainLine) -> object:
    return memory.file_hash, timezone.localdate(), main_line.state_of(memory.only_on_branch)


def _after_rename(memory: Memory, main_line: MainLine) -> Memory:
    """Return the note, tied to its branch's present name."""
    name = main_line.present_name(memory.only_on_branch, memory.created)
    if name == memory.only_on_branch:
        return memory
    label = f"the renaming of the branch {memory.only_on_branch}"
    with audit.action(label), writer.change(MINER) as change:
        return change.update(memory, only_on_branch=name)


def _fate_in(main_line: MainLine, memory: Memory, footprint: Footprint | None) -> Fate:
    if memory.only_on_branch in main_line.trunk_names or (footprint and footprint.has_landed(main_line)):
        return Fate.MERGED
    if branch := main_line.branch(memory.only_on_branch):
        return _fate_of_branch(main_line, branch, memory, footprint)
    if footprint:
        return Fate.ABANDONED
    # The branch was never seen here, so only the main line's history can tell.
    paths = footprints.literal_paths(memory.as_note())
    if any(main_line.trunk_gained(path, memory.created) for path in paths):
        return Fate.MERGED
    if main_line.trunk_merged(memory.only_on_branch, memory.created):
        return Fate.MERGED
    mined_on_another_machine = bool(memory.branch)
    return Fate.OPEN if mined_on_another_machine and not _is_old(memory) else Fate.ABANDONED


def _fate_of_branch(main_line: MainLine, branch: Branch, memory: Memory, footprint: Footprint | None) -> Fate:
    if footprint:
        files = list(footprint.marks)
    else:
        files = footprints.subject_of(memory.as_note(), branch) or list(branch.changes)
    latest = footprints.of_files(main_line, branch, files)
    if latest.marks and latest != footprint:
        footprints.save(memory.id, latest)
    if latest.has_landed(main_line) or (not files and branch.was_committed_to()):
        return Fate.MERGED
    is_idle = timezone.now() - branch.last_commit() > timedelta(days=IDLE_DAYS)
    return Fate.ABANDONED if is_idle and _is_old(memory) else Fate.OPEN


def _is_old(memory: Memory) -> bool:
    return timezone.localdate() - memory.updated > timedelta(days=IDLE_DAYS)


def _release(memories: list[Memory]) -> None:
    with audit.action("the merging of a branch"):
        for memory in memories:
            try:
                with writer.change(MINER) as change:
                    _hold_everywhere(change, memory)
            except MememError as error:
                logger.warning("Memory %s of a merged branch waits for the next check: %s", memory.short_id, error)


def _hold_everywhere(change: writer.Change, memory: Memory) -> None:
    """Untie a note from its branch and retire what it replaces. If that is the user's, or has changed, ask."""
    rivals = []
    for old in Memory.objects.named(memory.replaces_on_merge).filter(only_on_branch=""):  # another branch keeps its own
        if memory.status == Status.ACTIVE and _may_retire(old, memory):
            services.supersede(change, [old], memory, reason=f"The branch {memory.only_on_branch} was merged.")
        elif (rival := queries.live_successor(old)) and rival != memory:
            rivals.append(rival)
    for rival in rivals:
        change.link_conflict(memory, rival)
        change.link_conflict(rival, memory)
    reason = "Its branch was merged, and it contradicts another memory." if rivals else memory.reason
    change.update(memory, only_on_branch="", replaces_on_merge=[], reason=reason)


def _may_retire(old: Memory, memory: Memory) -> bool:
    is_the_users = old.by_human or old.pinned or old.guard
    return old.status == Status.ACTIVE and old.project_id == memory.project_id and not is_the_users

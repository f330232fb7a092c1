"""Which notes hold on the branch that is checked out."""

import logging
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings

from memories import projects
from memories.curation.branches import footprint_of
from memories.curation.footprints import USUAL_TRUNKS, MainLine
from memories.models import Memory, Revision
from memories.system import git
from memories.system.files import stamp_at

logger = logging.getLogger(__name__)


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
            if marks := footprint_of(memory).marks:
                # Two branches may each add a file of one name. Work that was never committed there has come along.
                is_stacked = (not theirs or theirs & ours) and here.has(marks)
            else:
                is_stacked = theirs and theirs <= ours
            if below == here or is_stacked:
                inherited.append(memory)
    except git.GitError as error:
        logger.warning("Branch %s is taken to be stacked on no other: %s", name, error)
    return inherited

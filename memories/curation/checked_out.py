"""Which notes hold on the branch that is checked out: its own, and those of the branches that it is stacked on."""

import logging
from functools import lru_cache
from pathlib import Path

from django.conf import settings

from memories.curation import footprints
from memories.curation.footprints import USUAL_TRUNKS, Footprint, MainLine
from memories.models import Memory, Revision
from memories.projects import Scope
from memories.system import git
from memories.system.files import stamp_at

logger = logging.getLogger(__name__)


class BranchView:
    """What the branch of one checkout does to the notes."""

    def __init__(self, scope: Scope) -> None:
        self._branch = scope.branch
        self._own: tuple[Memory, ...] = ()
        if scope.branch and (tied := _tied_notes(settings.MEMEM.dir, Revision.current(), scope.project)):
            self._own = tuple(each for each in tied if each.only_on_branch == scope.branch)
            self._own += _inherited(scope, tuple(each for each in tied if each not in self._own))

    def holds(self, memory: Memory) -> bool:
        """Return whether the note is true here. A note of the branch overrides those that it will replace."""
        if memory.only_on_branch not in ("", self._branch) and memory not in self._own:
            return False
        return not any(memory.id in each.replaces_on_merge for each in self._own)


@lru_cache(maxsize=32)
def _tied_notes(state_dir: Path, revision: int, project: str) -> tuple[Memory, ...]:
    return tuple(Memory.objects.active().filter(project=project, only_on_branch__gt=""))


def _inherited(scope: Scope, others: tuple[Memory, ...]) -> tuple[Memory, ...]:
    """Return those of the other branches' notes whose work is here. Git runs only after HEAD or one of them changed."""
    if not others or scope.branch in USUAL_TRUNKS or not (repository := git.repository_at(scope.root)):
        return ()
    logs = [repository.git_dir / "logs" / "HEAD", repository.git_dir / "reftable" / "tables.list"]
    stamps = (*map(stamp_at, logs), *(each.file_hash for each in others))
    return _with_work_on(repository.common_dir, scope.branch, others, stamps)


@lru_cache(maxsize=32)
def _with_work_on(git_dir: Path, name: str, notes: tuple[Memory, ...], stamps: tuple[str, ...]) -> tuple[Memory, ...]:
    main_line, known = MainLine(git_dir), footprints.load()
    try:
        if not main_line.trunks or name in main_line.trunk_names:
            return ()
        return tuple(each for each in notes if _has_work(main_line, name, each, known.get(each.id)))
    except git.GitError as error:
        logger.warning("Branch %s is taken to be stacked on no other: %s", name, error)
        return ()


def _has_work(main_line: MainLine, name: str, memory: Memory, footprint: Footprint | None) -> bool:
    theirs = main_line.present_name(memory.only_on_branch, memory.created)
    if theirs == name:
        return True
    here = main_line.branch(name)
    if not here or (footprint and not footprint.is_on(here)):
        return False
    below = main_line.branch(theirs)
    commits = below.commits if below else set()
    if not footprint:
        return bool(commits) and commits <= here.commits
    # Two branches may each add a file of one name. Work that was never committed there has come along.
    return not commits or not commits.isdisjoint(here.commits)

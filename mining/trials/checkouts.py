"""Which checkout each step of a past session acted on, and the branch that it had then."""

import os
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from memories import projects
from memories.checks import steps
from memories.checks.rules import Checkout
from memories.checks.steps import Step
from memories.projects import Scope, scope
from mining.models import Session
from mining.sources.tool_uses import ToolUse

_COMMITTED_ON = re.compile(r"(?m)^\[(\S+)(?: \(root-commit\))? [0-9a-f]{7,40}\] ")


class Checkouts:
    """Follows one session. Git knows only today's branches, so they are taken from the transcript."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._home = scope.as_it_was(session.id, session.cwd, claim=False)
        self._recorded = ""
        self._branches: dict[Path, str] = {}  # by a checkout's root
        self._scope_of = cache(self._find_scope)

    def at(self, folder: Path) -> tuple[Scope, Checkout]:
        """Return a folder's scope and checkout. A worktree whose branch the transcript does not tell has none."""
        found = self._scope_of(folder)
        added = [root for root in self._branches if folder.is_relative_to(root) and root not in found.root.parents]
        root = max(added, key=lambda each: len(each.parts), default=found.root)
        return found, Checkout(root, self._branches.get(root, ""))

    def before(self, use: ToolUse, done: list[Step]) -> None:
        """Take in what a call's record tells of the branches on which it ran."""
        if use.branch != self._recorded:
            self._recorded = self._branches[self._home.root] = use.branch
        commits = [step for step in done if step.programs and step.programs[0][0] == "git" and not step.branch]
        commits = [step for step in commits if "commit" in step.programs[0]]
        for step, branch in zip(commits, _COMMITTED_ON.findall(use.output), strict=False):
            self._branches[self.at(step.folder)[1].root] = branch

    def after(self, succeeded: list[Step]) -> None:
        """Follow the commands that switched branch or added a worktree."""
        for step in succeeded:
            match step.programs[:1]:
                case [("git", "worktree", "add", *words)]:
                    self._add_worktree(step.folder, words)
                case [words] if branch := steps.branch_switched_to(words):
                    self._branches[self.at(step.folder)[1].root] = branch

    def _add_worktree(self, folder: Path, words: list[str]) -> None:
        operands = [word for word in words if not word.startswith("-")]
        new = [name for option, name in pairwise(words) if option in ("-b", "-B")]
        if new and new[0] in operands:
            operands.remove(new[0])
        if operands:
            root = Path(os.path.normpath(folder / operands[0]))
            self._branches[root] = next(iter([*new, *operands[1:]]), root.name)

    def _find_scope(self, folder: Path) -> Scope:
        """Outside any repository the session's own rules hold, as they do in the hooks."""
        found = scope.as_it_was(self._session.id, str(folder), claim=False)
        if found.excluded or found.in_repository:
            return found
        project = projects.canonical(self._session.project_id or self._home.project)
        return Scope(project, self._home.root, "", excluded=False, parents=self._home.parents)

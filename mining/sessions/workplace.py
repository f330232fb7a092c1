"""Where a session's work was done, which need not be where it started."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from django.db import transaction

from memories import projects
from memories.models import Project
from memories.projects import Scope, scope
from mining.models import Role, Session, TurnKind
from mining.sessions import lifecycle
from mining.sources.turns import Turn

_PATH = re.compile(r"""(?<![^\s"'=(])(?:~|\.\.)?/[^\s"';&|()<>\0]+""")


class Workplace:
    """Follows one read of a session, an exchange at a time."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._scope_of = cache(partial(scope.as_it_was, session.id))
        self._is_excluded = cache(_is_excluded)
        self._was_in_excluded = False
        self._latest: Scope | None = None
        self._worked_in: Counter[Scope] = Counter()  # exchanges, by their repository

    @property
    def home(self) -> Scope:
        """The scope under which the session is filed so far."""
        return self._scope_of(self._session.cwd)

    def of(self, exchange: list[Turn]) -> Scope:
        """Return an exchange's scope. Talk that touches no repository is about the one last worked in."""
        session, found = self._session, self.home
        folders = [turn.cwd for turn in exchange]
        files = [file for turn in exchange for file in turn.files]
        if set(folders) - {session.cwd, ""} or (files and not found.in_repository):
            found = scope.worked_in(session.id, session.cwd, folders, files)
        if found.in_repository:
            self._latest = found
            self._worked_in[found] += 1
        return self._latest or found

    def allowed(self, turns: Iterable[Turn]) -> list[Turn]:
        """Return the turns, less what was said in an excluded folder or about one that the agent reached into."""
        return [kept for turn in turns if (kept := self._allowed(turn))]

    def _allowed(self, turn: Turn) -> Turn | None:
        was_in_excluded = self._was_in_excluded
        self._was_in_excluded = bool(turn.cwd) and self._scope_of(turn.cwd, claim=False).excluded
        files = [file for file in turn.files if not self._is_excluded(str(Path(file).parent))]
        commands: dict[str, str] = {TurnKind.FAILURE: turn.about, TurnKind.CURE: f"{turn.about}\n{turn.text}"}
        is_about_excluded = files != turn.files or self._names_excluded(commands.get(turn.kind, ""), turn.cwd)
        if self._was_in_excluded or (is_about_excluded and turn.role != Role.USER):
            return None
        # After a `cd` into an excluded folder, commands run there without naming it.
        ran_there = was_in_excluded or self._names_excluded("\n".join(turn.ran), turn.cwd)
        return replace(turn, files=files, ran=[] if ran_there else turn.ran)

    def _names_excluded(self, commands: str, folder: str) -> bool:
        paths = [Path(folder, os.path.expanduser(path)) for path in _PATH.findall(commands)]  # noqa: PTH111
        return any(self._is_excluded(os.path.normpath(path)) for path in paths)

    def settle(self) -> Scope:
        """File the session under the repository most worked in. Once it is in a repository, it stays there."""
        session, home = self._session, self.home
        Project.objects.register(each.project for each in (home, *self._worked_in))
        ranked = [each for each, _ in self._worked_in.most_common() if not (each.excluded and home.in_repository)]
        main = next(iter(ranked), home)
        if main.project == home.project or (home.in_repository and session.project_id):
            if session.cwd:
                session.project_id = session.project_id or home.project
            return home
        with transaction.atomic():
            if home.in_repository:
                session.messages.filter(project="").update(project=home.project)
            session.messages.filter(project=main.project).update(project="")
            lifecycle.update(session, project_id=main.project, cwd=str(main.root))
        return main


def _is_excluded(folder: str) -> bool:
    # Asking would make a project of every repository that the agent looked into.
    return projects.has_exclusions() and projects.scope_of(folder, claim=False).excluded

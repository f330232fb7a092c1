"""Where a session's work was done, which need not be where it started."""

import os
import re
from collections import Counter
from collections.abc import Sequence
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
        self._exchanges: Counter[Scope] = Counter()

    @property
    def home(self) -> Scope:
        """The scope under which the session is filed so far."""
        return self._scope_of(self._session.cwd)

    def of(self, exchange: Sequence[Turn]) -> Scope:
        """Return an exchange's scope. Talk that touches no repository is about the one last worked in."""
        start = self._session.cwd
        folders = [turn.cwd for turn in exchange]
        files = [file for turn in exchange for file in turn.files]
        has_stayed = set(folders) <= {start, ""} and (self.home.in_repository or not files)
        found = self.home if has_stayed else scope.worked_in(self._session.id, start, folders, files)
        if found.in_repository:
            self._latest = found
            self._exchanges[found] += 1
        return self._latest or found

    def allowed(self, exchange: Sequence[Turn]) -> list[Turn]:
        """Return the turns, less what was said in an excluded folder or about one that the agent reached into."""
        kept = []
        for turn in exchange:
            if turn.cwd and self._scope_of(turn.cwd, claim=False).excluded:
                self._was_in_excluded = True
                continue
            # After a `cd` into an excluded folder, commands run there without naming it.
            if self._was_in_excluded or any(map(self._is_excluded, _paths_in("\n".join(turn.ran), turn.cwd))):
                turn = replace(turn, ran=[])
            self._was_in_excluded = False
            files = [file for file in turn.files if not self._is_excluded(str(Path(file).parent))]
            if turn.role == Role.USER:
                kept.append(replace(turn, files=files))
            elif files == turn.files and not any(map(self._is_excluded, _paths_in_commands(turn))):
                kept.append(turn)
        return kept

    def settle(self) -> Scope:
        """File the session under the repository most worked in. Once it is in a repository, it stays there."""
        session, home = self._session, self.home
        Project.objects.register(each.project for each in (home, *self._exchanges))
        is_settled = home.in_repository and session.project_id
        worked_in = [each for each, _ in self._exchanges.most_common() if not (each.excluded and home.in_repository)]
        if is_settled or not worked_in or worked_in[0].project == home.project:
            if session.cwd:
                session.project_id = session.project_id or home.project
            return home
        main = worked_in[0]
        with transaction.atomic():
            if home.in_repository:
                session.messages.filter(project="").update(project=home.project)
            session.messages.filter(project=main.project).update(project="")
            lifecycle.update(session, project_id=main.project, cwd=str(main.root))
        return main


def _is_excluded(folder: str) -> bool:
    # Asking would make a project of every repository that the agent looked into.
    return projects.has_exclusions() and projects.scope_of(folder, claim=False).excluded


def _paths_in_commands(turn: Turn) -> list[str]:
    """Return the paths in a turn's commands that can lead out of its own folder."""
    if turn.role != Role.TOOL:
        return []
    commands = f"{turn.about}\n{turn.text}" if turn.kind == TurnKind.CURE else turn.about
    return _paths_in(commands, turn.cwd)


def _paths_in(commands: str, folder: str) -> list[str]:
    paths = [re.sub(r"^~", lambda _: str(Path.home()), path) for path in _PATH.findall(commands)]
    return [os.path.normpath(Path(folder, path)) for path in paths]

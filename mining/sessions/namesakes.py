"""Parting the folders outside git that an earlier version took for one project, because they have one name."""

from collections import defaultdict
from pathlib import Path

from memories import projects
from memories.models import Project
from memories.notes.note import folded
from memories.projects import scope
from memories.vault import audit, writer
from mining.models import Session
from mining.sessions import origins


def separate() -> None:
    """Leave the name to the first such folder, and move each other's sessions and mined notes to its own project."""
    groups: dict[tuple[str, str], list[Session]] = defaultdict(list)
    for session in Session.objects.exclude(project="").exclude(cwd="").order_by("modified"):
        groups[projects.canonical(session.project_id), folded(Path(session.cwd).name)].append(session)
    for (shared, _), sessions in groups.items():
        if len({each.cwd for each in sessions}) < 2:
            continue
        with audit.action(f"the parting of the folders named {shared}"):
            for session in sessions:
                own = scope.as_it_was(session.id, session.cwd)
                if not own.in_repository and own.project != shared:
                    _move(session, shared, own.project)


def _move(session: Session, shared: str, own: str) -> None:
    Project.objects.register([own])
    if projects.is_project_excluded(shared):
        projects.set_excluded(own, True)
    with writer.change(audit.MINER) as change:
        for memory in origins.notes_from(session):
            if memory.project_id == shared:
                change.update(memory, project=own)
    Session.objects.filter(id=session.id).update(project=own)

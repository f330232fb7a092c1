"""Erasing conversations: their dialogue, its index, and the prompts in the recall log."""

from collections.abc import Sequence

from memories import projects
from memories.errors import MememError, NotFoundError
from mining.conversations import ingest, messages
from mining.models import Session
from recall.models import Delivery


def forget_sessions(sessions: Sequence[Session]) -> int:
    for session in sessions:
        if session.unread:  # or the turns that it shares with a fork are not known
            ingest.read_session(session)
    Delivery.objects.filter(session__in=[session.id for session in sessions]).delete()
    return messages.forget(sessions)


def forget_project(name: str) -> int:
    project = projects.canonical(name)
    sessions = list(Session.objects.filter(project__in=messages.names_of(project)))
    visitors = messages.forget_visits_to(project)
    if not sessions and not visitors:
        raise NotFoundError(f"No session belongs to the project {name!r}")
    Delivery.objects.filter(project=project).delete()
    return forget_sessions(sessions) + visitors


def find_session(id: str) -> Session:
    """By its id, or by the first eight characters of it."""
    found = list(Session.objects.filter(id=id))
    if not found and len(id) >= 8:
        found = list(Session.objects.filter(id__startswith=id)[:5])
    if len(found) > 1:
        ids = ", ".join(each.id for each in found)
        raise MememError(f"More than one session starts with {id}; give the whole id: {ids}")
    if not found:
        raise NotFoundError(f"No session has the id {id!r}")
    return found[0]

"""Which notes fitted a project's recent sessions, given or not. It is kept in memory and written after the reply."""

import threading
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from datetime import date
from functools import lru_cache, partial
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from memories.curation import usage
from memories.system import deferred
from recall.models import Visit

SESSIONS = 20
_DOUBT = 8  # sessions added to the count, so that a match or two in the first few is not taken for a habit
_MOST_KEPT = 5000

_lock = threading.Lock()


def record(session: str, project: str, matches: Mapping[str, float]) -> None:
    """The session is at work in the project, and these notes fitted something in it, each as surely as it says."""
    _report_work(settings.MEMEM.dir, timezone.localdate(), project)
    with _lock:
        visit = _visit(session, project)
        surer = {id: round(fit, 2) for id, fit in matches.items() if round(fit, 2) > visit.matches.get(id, 0)}
        if surer:
            visit.matches = visit.matches | surer
            deferred.submit(partial(_save, visit))


def report_matches(ids: Iterable[str]) -> None:
    """Tidying proposes to retire the notes that are never reported here."""
    for id in ids:
        _report_match(settings.MEMEM.dir, timezone.localdate(), id)


def shares(project: str) -> Mapping[str, float]:
    """For each note, roughly the share of recent sessions that it fitted."""
    with _lock:
        visits = list(_recent(settings.MEMEM.dir, project))
    totals: Counter[str] = Counter()
    for visit in visits:
        totals.update(visit.matches)
    return {id: total / (len(visits) + _DOUBT) for id, total in totals.items()}


def trim() -> None:
    if newest := Visit.objects.order_by("-pk").values_list("pk", flat=True).first():
        Visit.objects.filter(pk__lte=newest - _MOST_KEPT).delete()


def _visit(session: str, project: str) -> Visit:
    visits = _recent(settings.MEMEM.dir, project)
    for visit in visits:
        if visit.session == session:
            return visit
    resumed = Visit.objects.filter(session=session, project=project).first()
    visit = resumed or Visit(session=session, project_id=project)
    visits.appendleft(visit)
    deferred.submit(partial(_save, visit))
    return visit


@lru_cache(maxsize=100)
def _recent(state_dir: Path, project: str) -> deque[Visit]:
    return deque(Visit.objects.filter(project=project).order_by("-pk")[:SESSIONS], SESSIONS)


def _save(visit: Visit) -> None:
    values = {"matches": visit.matches, "started": visit.started}
    Visit.objects.update_or_create(session=visit.session, project_id=visit.project_id, defaults=values)


# The caches make each of these one write a day, however often a hook calls it.
@lru_cache(maxsize=100)
def _report_work(state_dir: Path, day: date, project: str) -> None:
    deferred.submit(partial(usage.record_work_day, project))


@lru_cache(maxsize=2000)
def _report_match(state_dir: Path, day: date, id: str) -> None:
    deferred.submit(partial(usage.record_matches, [id]))

"""The time by which things are erased for their age. A clock that is wrong for less than a day cannot move it."""

from datetime import datetime, timedelta

from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone
from pydantic import AwareDatetime, BaseModel

from memories.system.state import StateFile

_DAY = timedelta(days=1)


class ClockReadings(BaseModel):
    confirmed: AwareDatetime | None = None  # the clock was past this on two looks a day apart
    latest: AwareDatetime | None = None


FILE = StateFile("clock.json", ClockReadings)


def confirmed_now() -> datetime:
    """Return the time, but at most two days past the last reading that a later one has confirmed."""
    now, before = timezone.now(), FILE.read_or(ClockReadings())
    latest = min(now, before.latest or _first_use())
    confirmed = min(latest, before.confirmed or latest)
    if now - latest >= _DAY:
        confirmed, latest = latest, now
    if (readings := ClockReadings(confirmed=confirmed, latest=latest)) != before:
        FILE.write(readings)
    return min(now, confirmed + 2 * _DAY)


def _first_use() -> datetime:
    first: datetime = MigrationRecorder(connection).migration_qs.earliest("applied").applied
    return first

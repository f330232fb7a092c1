"""The time by which things are erased for their age."""

from datetime import datetime, timedelta

from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone
from pydantic import AwareDatetime, BaseModel

from memories.system.state import StateFile

_DAY = timedelta(days=1)


class ClockReadings(BaseModel):
    confirmed: AwareDatetime | None = None  # the clock was past this on two looks a day apart
    latest: AwareDatetime | None = None


_FILE = StateFile("clock.json", ClockReadings)


def confirmed_now() -> datetime:
    """Return the time by which things are erased for their age, which a clock that is wrong for a day cannot move.

    It is at most two days past the last reading that a later one has confirmed.
    """
    now, before = timezone.now(), _FILE.read_or(ClockReadings())
    latest: datetime = min(now, before.latest or MigrationRecorder.Migration.objects.earliest("applied").applied)
    confirmed = min(latest, before.confirmed or latest)
    if now - latest >= _DAY:
        confirmed, latest = latest, now
    if (readings := ClockReadings(confirmed=confirmed, latest=latest)) != before:
        _FILE.write(readings)
    return min(now, confirmed + 2 * _DAY)

"""Noticing new and changed transcripts, without reading one."""

import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memories import projects
from memories.errors import MememError
from mining import control, profiles, sources
from mining.models import Message, Session, State
from mining.sessions import ingest, lifecycle, messages, positions, privacy
from mining.sources.source import Transcript


def scan() -> None:
    """Look through every agent's folders for transcripts that are new or have changed."""
    _notice(chain.from_iterable(source.transcripts() for source in sources.SOURCES), Session.objects.all())


def notice(path: Path) -> Session:
    """Look at one transcript, wherever it is."""
    for source in sources.SOURCES:
        if os.path.isfile(path) and (transcript := source.recognise(path)):  # noqa: PTH113  long names fail in Path
            known = Session.objects.filter(id=transcript.id)
            _notice([transcript], known)
            return known.get()
    raise MememError(f"{path} is not a transcript file")


def look_now(transcript: str) -> None:
    """Have a session mined that has ended or is being compacted."""
    if session := read_now(transcript):  # first, since an old session that was only opened is still history
        lifecycle.mine_now(session)
    control.wake()


def read_now(transcript: str) -> Session | None:
    """Read the session that a hook has come from, if it lies in an agent's own folders."""
    path = Path(transcript.replace("\0", ""))
    profiles.register(str(path))
    if any(source.watches(path) for source in sources.SOURCES):
        with suppress(MememError):  # a session with no prompt has no file
            session = notice(path)
            ingest.read_session(session)
            return session
    return None


def reconsider_excluded() -> None:
    """Take excluded sessions out of the queue. Readmit those whose exclusion is lifted, or whose plugin is back."""
    if projects.has_exclusions():
        queued = Session.objects.filter(state__in=[*lifecycle.OPEN, State.PARKED])
        for session in filter(privacy.is_excluded, queued.only("cwd", "project", "barred")):
            lifecycle.exclude(session)
    excluded = Session.objects.filter(state=State.EXCLUDED, barred="")
    for session in excluded.only("cwd", "project", "barred", "agent", "profile"):
        if not (privacy.is_excluded(session) or privacy.lacks_plugin(session)):
            lifecycle.readmit(session)


def restore_positions() -> None:
    """After the database came back from a backup, catch up with what was mined or forgotten since."""
    recorded = positions.load()
    for id, session in Session.objects.exclude(state=State.FORGOTTEN).in_bulk(recorded).items():
        position = recorded[id]
        if position.status == State.FORGOTTEN:
            messages.forget([session])
        elif position.offset is not None and position.offset > session.mined_to:
            Message.objects.filter(session=session, position__lte=position.offset).update(mined=True)
            lifecycle.update(session, mined_to=position.offset, extracted=None, stamp="")


def _notice(found: Iterable[Transcript], sessions: QuerySet[Session]) -> None:
    """Add a session for each new transcript, and mark those whose file has changed as unread."""
    known = set(sessions.values_list("id", "path", "stamp"))
    changed = [each for each in found if (each.id, each.path, _stamp(each)) not in known]
    if not changed:
        return
    since = {source.agent: source.watched_since() for source in sources.SOURCES}
    ids, new = set(sessions.values_list("id", flat=True)), []
    with transaction.atomic():
        for transcript in changed:
            is_recent = transcript.stat.st_mtime >= since[transcript.agent]
            if transcript.id in ids:
                lifecycle.file_changed(transcript.id, is_recent=is_recent, **_fields(transcript))
            else:
                new.append(_new_session(transcript, is_recent=is_recent))
        Session.objects.bulk_create(new, ignore_conflicts=True)


def _new_session(transcript: Transcript, *, is_recent: bool) -> Session:
    position = positions.load().get(transcript.id)
    session = Session(id=transcript.id, agent=transcript.agent, **_fields(transcript))
    session.state = lifecycle.first_state(position, is_recent=is_recent)
    if session.state == State.WAITING and privacy.lacks_plugin(session):  # or it would be mined once that is back
        session.state = State.EXCLUDED
    if position:
        session.mined_to = transcript.stat.st_size if position.offset is None else position.offset
    return session


def _fields(transcript: Transcript) -> dict[str, object]:
    # A file from the future, after the clock was set back, would otherwise never settle.
    modified = min(datetime.fromtimestamp(transcript.stat.st_mtime, UTC), timezone.now())
    return {
        "path": transcript.path,
        "profile": transcript.profile,
        "stamp": _stamp(transcript),
        "modified": modified,
        "unread": True,
    }


def _stamp(transcript: Transcript) -> str:
    return f"{transcript.stat.st_mtime_ns}:{transcript.stat.st_size}"

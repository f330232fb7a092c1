"""Noticing new and changed transcripts, without reading one."""

import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memories import projects
from memories.errors import MememError
from mining import control, profiles
from mining.models import Message, Session, State
from mining.sessions import exclusions, ingest, lifecycle, messages, positions
from mining.sessions.positions import Position
from mining.sources import registry
from mining.sources.source import Transcript


def scan() -> None:
    """Look through every agent's folders for transcripts that are new or have changed."""
    found: dict[str, Transcript] = {}
    for source in registry.SOURCES:
        for transcript in source.transcripts():
            # The same session in two folders is a copy, and the longer one is the later.
            if transcript.id not in found or transcript.stat.st_size > found[transcript.id].stat.st_size:
                found[transcript.id] = transcript
    _notice(found.values(), Session.objects.all())


def notice(path: Path) -> Session:
    """Look at one transcript, wherever it is."""
    transcript = registry.recognise(path) if os.path.isfile(path) else None  # noqa: PTH113  Path.is_file raises on names that are too long
    if not transcript:
        raise MememError(f"{path} is not a transcript file")
    known = Session.objects.filter(id=transcript.id)
    _notice([transcript], known)
    return known.get()


def look_now(transcript: str) -> None:
    """Have a session mined that has ended or is being compacted."""
    if session := read_now(transcript):  # first, since an old session that was only opened is still history
        lifecycle.mine_now(session)
    control.wake()


def read_now(transcript: str) -> Session | None:
    """Read the session that a hook has come from, if it lies in an agent's own folders."""
    path = Path(transcript.replace("\0", ""))
    profiles.register(str(path))
    if any(source.watches(path) for source in registry.SOURCES):
        with suppress(MememError):  # a session with no prompt has no file
            session = notice(path)
            ingest.read_session(session)
            return session
    return None


def reconsider_excluded() -> None:
    """Take excluded sessions out of the queue. Readmit those whose exclusion is lifted, or whose plugin is back."""
    if projects.has_exclusions():
        queued = Session.objects.filter(state__in=[*lifecycle.OPEN, State.PARKED])
        for session in filter(exclusions.is_excluded, queued.only("cwd", "project", "barred")):
            lifecycle.exclude(session)
    excluded = Session.objects.filter(state=State.EXCLUDED, barred="")
    for session in excluded.only("cwd", "project", "barred", "agent", "profile"):
        if not (exclusions.is_excluded(session) or exclusions.lacks_plugin(session)):
            lifecycle.readmit(session)


def restore_positions() -> None:
    """After the database came back from a backup, catch up with what was mined or forgotten since."""
    recorded = positions.load()
    for session in list(Session.objects.all()):
        if not (position := recorded.get(session.id)):
            continue
        if position.status == State.FORGOTTEN and session.state != State.FORGOTTEN:
            messages.forget([session])
        elif position.offset is not None and position.offset > session.mined_to:
            Message.objects.filter(session=session, position__lte=position.offset).update(mined=True)
            lifecycle.update(session, mined_to=position.offset, extracted=None, stamp="")


def _notice(found: Iterable[Transcript], sessions: QuerySet[Session]) -> None:
    """Add a session for each new transcript, and mark those whose file has changed as unread."""
    known = {id: (path, stamp) for id, path, stamp in sessions.values_list("id", "path", "stamp")}
    changed, unknown = [], []
    for transcript in found:
        if transcript.id not in known:
            unknown.append(transcript)
        elif known[transcript.id] != (transcript.path, _stamp(transcript)):
            changed.append(transcript)
    if not (changed or unknown):
        return
    since = {source.agent: source.watched_since() for source in registry.SOURCES}
    recorded = positions.load() if unknown else {}
    new = [_new_session(each, recorded.get(each.id), since[each.agent]) for each in unknown]
    with transaction.atomic():
        Session.objects.bulk_create(new, ignore_conflicts=True)
        for each in changed:
            lifecycle.file_changed(each.id, is_recent=each.stat.st_mtime >= since[each.agent], **_fields(each))


def _new_session(transcript: Transcript, position: Position | None, since: float) -> Session:
    session = Session(id=transcript.id, agent=transcript.agent, **_fields(transcript))
    session.state = lifecycle.first_state(position, is_recent=transcript.stat.st_mtime >= since)
    if session.state == State.WAITING and exclusions.lacks_plugin(session):  # or it would be mined once that is back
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

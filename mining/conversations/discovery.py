"""Noticing new and changed transcripts, without opening one."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Case, F, Value, When
from django.utils import timezone

from memories import projects
from memories.errors import MememError
from memories.system.files import encodable
from mining import control
from mining.conversations import messages, positions
from mining.conversations.positions import Position
from mining.environment import claude_dir
from mining.models import Message, Session, State


def scan() -> None:
    found: dict[str, tuple[str, os.stat_result]] = {}
    for path, stat in _transcripts():
        id = _session_id(path)
        # The same session in two folders is a copy, and the longer one is the later.
        if id not in found or stat.st_size > found[id][1].st_size:
            found[id] = path, stat
    _notice(found, {id: (path, stamp) for id, path, stamp in Session.objects.values_list("id", "path", "stamp")})


def notice(path: Path) -> Session:
    """Look at one transcript, wherever it is."""
    if path.suffix.lower() != ".jsonl" or not os.path.isfile(path):  # noqa: PTH113  Path.is_file raises on names that are too long
        raise MememError(f"{path} is not a transcript file")
    id = _session_id(str(path))
    known = Session.objects.filter(id=id)
    _notice({id: (str(path.absolute()), path.stat())}, {each.id: (each.path, each.stamp) for each in known})
    return known.get()


def look_now(transcript: str) -> None:
    """A session has ended or is being compacted. Only our own folders are read, whatever a hook names."""
    path = Path(os.path.realpath(transcript.replace("\0", "")))
    if path.suffix == ".jsonl" and any(path.is_relative_to(folder.resolve()) for folder in folders()):
        with suppress(MememError):  # a session with no prompt has no file
            Session.objects.filter(id=notice(Path(transcript)).id).update(requested=True)
    control.wake()


def folders() -> list[Path]:
    return [claude_dir() / "projects", *settings.MEMEM.extra_session_dirs]


def reconsider_excluded() -> None:
    """A session that is no longer excluded waits, like any earlier one, until the user asks."""
    for cwd in set(Session.objects.filter(state=State.EXCLUDED).values_list("cwd", flat=True)):
        if not projects.is_excluded(cwd):
            Session.objects.filter(state=State.EXCLUDED, cwd=cwd).update(state=State.HISTORY, unread=True)


def restore_positions() -> None:
    """After the database came back from a backup, catch up with what was mined or forgotten since."""
    recorded = positions.load()
    for session in list(Session.objects.all()):
        if not (position := recorded.get(session.id)):
            continue
        if position.status == State.FORGOTTEN != session.state:
            messages.forget([session])
        elif position.offset is not None and position.offset > session.mined_to:
            Message.objects.filter(session=session, position__lte=position.offset).update(mined=True)
            Session.objects.filter(id=session.id).update(mined_to=position.offset, extracted=None, stamp="")


def _notice(found: dict[str, tuple[str, os.stat_result]], known: dict[str, tuple[str, str]]) -> None:
    changed = {id: file for id, file in found.items() if known.get(id) != (file[0], _stamp(file[1]))}
    if not changed:
        return
    recorded = positions.load() if changed.keys() - known.keys() else {}
    since = control.installed_at()
    new = [_new_session(id, *file, recorded.get(id), since) for id, file in changed.items() if id not in known]
    with transaction.atomic():
        Session.objects.bulk_create(new, ignore_conflicts=True)
        for id in changed.keys() & known.keys():
            path, stat = changed[id]
            if os.path.realpath(path) != os.path.realpath(known[id][0]):  # the turns' ids tell what is new in it
                Session.objects.filter(id=id, read_to__gt=0).update(read_to=0, mined_to=0, ruled_to=0)
            # Work that goes on in an earlier session makes it a present one. Once it is read, the reader judges that.
            resumed = [State.HISTORY] if stat.st_mtime >= since else []
            Session.objects.filter(id=id).exclude(state=State.FORGOTTEN).update(
                path=path,
                stamp=_stamp(stat),
                modified=_modified(stat),
                unread=True,
                state=Case(When(state__in=resumed, read_to=0, then=Value(State.WAITING)), default=F("state")),
            )


def _new_session(id: str, path: str, stat: os.stat_result, position: Position | None, since: float) -> Session:
    session = Session(id=id, path=path, stamp=_stamp(stat), modified=_modified(stat), unread=True)
    session.state = State.HISTORY if stat.st_mtime < since else State.WAITING
    if position:
        session.mined_to = stat.st_size if position.offset is None else position.offset
        if position.status in (State.COMPLETE, State.SKIPPED, State.FORGOTTEN):
            session.state = position.status
    return session


def _transcripts() -> Iterator[tuple[str, os.stat_result]]:
    own, *extra = folders()
    yield from _walk(str(own), depth=1)
    for folder in extra:  # which may be a project's folder, a `projects` folder, or the one above that
        yield from _walk(str(folder / "projects" if (folder / "projects").is_dir() else folder), depth=2)


def _walk(folder: str, depth: int) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(OSError), os.scandir(folder) as items:
        for item in items:
            with suppress(OSError):  # deleted while we were looking
                if item.name.endswith(".jsonl") and not item.name.startswith((".", "agent-")):
                    yield encodable(item.path), item.stat()
                elif depth and item.is_dir() and item.name != "subagents":
                    yield from _walk(item.path, depth - 1)


def _session_id(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".jsonl")


def _stamp(stat: os.stat_result) -> str:
    return f"{stat.st_mtime_ns}:{stat.st_size}"


def _modified(stat: os.stat_result) -> datetime:
    """A file from the future, after the clock was set back, would otherwise never settle."""
    return min(datetime.fromtimestamp(stat.st_mtime, UTC), timezone.now())

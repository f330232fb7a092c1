"""The stored dialogue: redacted turns and their search index. It outlives Claude Code's own clean-up."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memories import projects
from memories.safety.redaction import clean
from memories.search.terms import any_of, terms
from memories.system import backup, state
from memories.system.files import encodable
from mining.conversations import positions
from mining.models import Message, Session, State
from mining.sources.claude_records import ClaudeReader as Reader
from mining.sources.turns import Turn

PART_CHARS = 20_000  # a longer turn is stored in parts, so that the model can be given any of them


def store(session: Session, turns: Sequence[Turn], root: Path) -> list[Message]:
    """Add the turns that are not stored yet, under this session or the one it was forked from."""
    messages = {each.uuid: each for turn in turns for each in _messages(session, turn, root)}
    indexed = {uuid: " ".join(terms(message.text)) for uuid, message in messages.items()}
    with transaction.atomic():
        known = set(Message.objects.filter(uuid__in=list(messages)).values_list("uuid", flat=True))
        new = Message.objects.bulk_create([each for each in messages.values() if each.uuid not in known])
        with connection.cursor() as cursor:
            rows = [(each.pk, indexed[each.uuid]) for each in new]
            cursor.executemany("INSERT INTO dialogue_terms (rowid, text) VALUES (%s, %s)", rows)
    return new


def search(wanted: Sequence[str], project: str | None, limit: int) -> list[int]:
    """The keys of the messages that match best."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT t.rowid FROM dialogue_terms AS t CROSS JOIN mining_message AS m ON m.id = t.rowid"
            " CROSS JOIN mining_session AS s ON s.id = m.session_id"
            " WHERE dialogue_terms MATCH %s AND (%s IS NULL OR s.project = %s) ORDER BY bm25(dialogue_terms) LIMIT %s",
            [any_of(wanted), project, project, limit],
        )
        return [key for (key,) in cursor.fetchall()]


def forget(sessions: Iterable[Session]) -> int:
    """Erase sessions' dialogue everywhere, and never read them again. Their memories stay."""
    sessions = list(sessions)
    ids = [session.id for session in sessions]
    for session in sessions:
        session.state, session.error = State.FORGOTTEN, ""
        positions.record(session)
    blank: dict[str, object] = {"title": "", "problem": "", "error": "", "recalled": [], "extracted": None}
    Session.objects.filter(id__in=ids).update(state=State.FORGOTTEN, unread=False, requested=False, **blank)
    _erase(Message.objects.filter(Q(session__in=ids) | Q(pk__in=_held_by_forks(sessions))))
    for damaged in state.path("").glob("memem.db.damaged*"):
        damaged.unlink()
    if backup.file().exists():
        backup.make()
    return len(ids)


def expire() -> None:
    """Erase dialogue older than MEMEM_DIALOGUE_DAYS, except what waits to be mined and is on disk anyway."""
    cutoff = timezone.now() - timedelta(days=settings.MEMEM.dialogue_days)
    old = Message.objects.filter(said_at__lt=cutoff).exclude(text="")
    unmined = old.filter(mined=False, session__state__in=[State.HISTORY, State.WAITING, State.FAILED, State.PARKED])
    paths = set(unmined.values_list("session", "session__path"))
    _erase(old.exclude(mined=False, session__in=[id for id, path in paths if not path or Path(path).exists()]))


def _held_by_forks(sessions: Sequence[Session]) -> list[int]:
    """Shared turns are stored once, under whichever session was read first."""
    in_project = Message.objects.filter(session__project__in={each.project for each in sessions})
    if not (others := list(in_project.exclude(session__in=sessions).values_list("pk", "uuid"))):
        return []
    uuids: set[str] = set()
    for path in filter(None, (each.path for each in sessions)):
        with suppress(OSError):
            uuids.update(encodable(turn.uuid[:150]) for turn in Reader(Path(path)))
    return [key for key, uuid in others if uuid.partition("#")[0] in uuids]


def _erase(messages: QuerySet[Message]) -> None:
    """The empty rows stay, so that a fork of the session cannot bring the text back."""
    if not (keys := list(messages.values_list("pk"))):
        return
    with transaction.atomic(), connection.cursor() as cursor:
        messages.update(text="", files=[], branch="", mined=True)
        cursor.executemany("DELETE FROM dialogue_terms WHERE rowid = %s", keys)
        # FTS5 only marks a row as deleted until its segments are merged.
        cursor.execute("INSERT INTO dialogue_terms (dialogue_terms) VALUES ('optimize')")
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _messages(session: Session, turn: Turn, root: Path) -> list[Message]:
    text = clean(turn.text).strip()
    files = [clean(projects.relative(file, root)) for file in turn.files]
    return [
        Message(
            session=session,
            uuid=encodable(turn.uuid[:150]) + (f"#{start}" if start else ""),
            role=turn.role,
            text=text[start : start + PART_CHARS],
            said_at=turn.said_at or session.modified,
            branch=clean(turn.branch[:200]),
            files=files,
            position=turn.position,
            mined=turn.position <= session.mined_to,
        )
        for start in range(0, len(text), PART_CHARS)
    ]

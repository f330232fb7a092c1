"""The stored dialogue and its full-text index.

Turns are redacted, are kept once however many forks hold them, and outlive the transcripts.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.utils.text import Truncator

from memories import projects
from memories.checks.output import error_lines, lines_of
from memories.projects import scope
from memories.safety.echoes import Echoes
from memories.safety.redaction import clean, clean_output
from memories.search import languages
from memories.search.terms import any_of, indexed, terms
from memories.system import backup, clock, state
from memories.vault import erasures
from mining.models import Message, Occurrence, Role, Session, State, TurnKind
from mining.sessions import lifecycle
from mining.sources.turns import Turn

PART_CHARS = 20_000  # a longer turn is stored in parts, so that the model can be given any of them
_ABOUT_CHARS = 500
PASTE_CHARS = 40_000  # nobody types more than this
_PASTE_END_CHARS = 6_000
_PASTE_ERRORS = 40
_LONG_CHARS = 200


def store(session: Session, turns: Iterable[Turn], root: Path, echoes: Echoes, *, project: str = "") -> list[Message]:
    """Redact and add the turns that are not stored yet, under this session or the one it was forked from."""
    return add(session, chain.from_iterable(_messages(session, turn, root, echoes, project) for turn in turns))


def add(session: Session, messages: Iterable[Message]) -> list[Message]:
    """Save and index a session's redacted messages. Returns those that were new."""
    by_uuid = {message.uuid: message for message in messages}
    erased = erasures.current()
    for uuid in erased.turns.keys() & by_uuid.keys():
        message = by_uuid[uuid]
        message.text, message.about, message.files, message.ran = erased.text_of(uuid, message.text), "", [], []
        if not message.text:
            message.folder, message.branch, message.mined = "", "", True
    entries = {uuid: _index_entry(message) for uuid, message in by_uuid.items()}  # slow, so not under the lock
    with transaction.atomic():
        known = Message.objects.filter(uuid__in=list(by_uuid))
        session.inherited.add(*known.exclude(session=session).values_list("pk", flat=True))
        for uuid in known.values_list("uuid", flat=True):
            if ran := by_uuid.pop(uuid).ran:  # an older reader did not keep them
                Message.objects.filter(uuid=uuid, ran=[]).exclude(text="").update(ran=ran)
        new = Message.objects.bulk_create(by_uuid.values())
        _add_to_index((message.pk, entries[message.uuid]) for message in new)
    return new


def search(
    wanted: Sequence[str],
    project: str | None,
    limit: int,
    *,
    since: datetime | None = None,
    before: datetime | None = None,
) -> list[int]:
    """Return the keys of the messages that match best."""
    conditions = ["dialogue_terms MATCH %s"]
    values: list[str | None] = [any_of(wanted)]
    if project:
        names = names_of(project)
        conditions.append(f"COALESCE(NULLIF(m.project, ''), s.project) IN ({', '.join(['%s'] * len(names))})")
        values += names
    if since:
        conditions.append("m.said_at >= %s")
        values.append(connection.ops.adapt_datetimefield_value(since))
    if before:
        conditions.append("m.said_at < %s")
        values.append(connection.ops.adapt_datetimefield_value(before))
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT t.rowid FROM dialogue_terms AS t CROSS JOIN mining_message AS m ON m.id = t.rowid"
            " CROSS JOIN mining_session AS s ON s.id = m.session_id"
            f" WHERE {' AND '.join(conditions)} ORDER BY bm25(dialogue_terms) LIMIT %s",
            [*values, limit],
        )
        return [key for (key,) in cursor.fetchall()]


def frequencies(wanted: Sequence[str]) -> tuple[dict[str, int], int]:
    """Return how many messages have each term, and how many there are."""
    counts = {}
    with connection.cursor() as cursor:
        for term in wanted:
            cursor.execute("SELECT count(*) FROM dialogue_terms WHERE dialogue_terms MATCH %s", [any_of([term])])
            counts[term] = cursor.fetchone()[0]
    return counts, Message.objects.count()


def names_of(project: str) -> list[str]:
    """Return the names that a project's dialogue is stored under, which may be those of when it was read."""
    present = projects.canonical(project)
    stored = Session.objects.exclude(project="").values_list("project", flat=True).distinct()
    return list({present, *(name for name in stored if projects.canonical(name) == present)})


def of_turns(uuids: Iterable[str]) -> QuerySet[Message]:
    """Return the messages that store these turns, with all parts of a long one."""
    names = list(map(_stored_name, uuids))
    found = Q(uuid__in=names)
    for second in Message.objects.filter(uuid__in=[f"{name}#{PART_CHARS}" for name in names]):
        found |= Q(uuid__startswith=second.uuid.removesuffix(str(PART_CHARS)))
    return Message.objects.filter(found)


def first_words(session: Session) -> str:
    """Return a title for a session that has none: the start of its first prompt in its own project."""
    turns = session.dialogue().filter(project="")
    first = turns.filter(role=Role.USER).first() or turns.first()
    return Truncator(" ".join(first.in_full[:1000].split())).chars(100) if first else ""


def drop(session: Session, messages: QuerySet[Message]) -> None:
    """Take messages out of a session. Those that a fork holds as well become the fork's."""
    with transaction.atomic():
        session.inherited.remove(*messages.filter(forks=session))
        for fork in _forks_holding(messages.filter(session=session)):
            _hand_over(messages.filter(session=session), fork)
        own = messages.filter(session=session)
        _remove_from_index(own)
        own.delete()


def forget(sessions: Iterable[Session]) -> int:
    """Erase sessions' dialogue everywhere, and never read them again. Their memories stay."""
    sessions = list(sessions)
    ids = {session.id for session in sessions}
    _erase_retellings(sessions)
    for session in sessions:
        _settle_shared_turns(session, ids)
        lifecycle.forget(session)
        scope.forget(session.id)
    _erase_for_good(Message.objects.filter(session__in=ids))
    return len(ids)


def forget_visits_to(project: str) -> int:
    """Erase what other projects' sessions said while they worked in this one. Returns how many did."""
    visits = Message.objects.filter(project__in=names_of(project)).exclude(text="")
    ids = set(visits.values_list("session", flat=True))
    if ids:
        Session.objects.filter(id__in=ids).update(handoff=None, extracted=None)
        _erase_for_good(visits)
    return len(ids)


def expire() -> None:
    """Erase dialogue older than MEMEM_DIALOGUE_DAYS, except what waits to be mined and is on disk anyway."""
    cutoff = clock.confirmed_now() - timedelta(days=settings.MEMEM.dialogue_days)
    old = Message.objects.filter(said_at__lt=cutoff).exclude(text="")
    unmined = old.filter(mined=False, session__state__in=[State.HISTORY, State.WAITING, State.FAILED, State.PARKED])
    paths = set(unmined.values_list("session", "session__path"))
    has_text = Exists(Message.objects.filter(session=OuterRef("pk")).exclude(text=""))
    _erase(old.exclude(mined=False, session__in=[id for id, path in paths if not path or Path(path).exists()]))
    # A title is the first prompt, or sums it up, so it goes with the first turn.
    first_turn = Message.objects.filter(session=OuterRef("pk")).order_by("position", "pk").values("text")[:1]
    Session.objects.alias(opening=Subquery(first_turn)).filter(opening="").exclude(title="").update(title="")
    is_old = Q(last_turn_at__lt=cutoff) | Q(modified__lt=cutoff, handoff__isnull=False)
    Session.objects.filter(is_old, ~has_text).update(handoff=None, last_turn_at=None)


def _settle_shared_turns(session: Session, forgotten: set[str]) -> None:
    """Move each turn that a session shares with a fork to the one it was said in, from the one that was read first."""
    has_turns_of_its_own = session.messages.filter(forks=None).exists()
    for other in _forks_holding(session.messages.all()).exclude(id__in=forgotten):
        if session.is_fork or (has_turns_of_its_own and not other.is_fork):
            _hand_over(session.messages.all(), other)
    for other in Session.objects.filter(messages__forks=session).distinct():
        if not session.is_fork and (other.is_fork or not has_turns_of_its_own):
            _hand_over(other.messages.all(), session)


def _erase_retellings(sessions: list[Session]) -> None:
    """Erase what the remaining sessions were told of these, such as a hand-off. They keep the terms of that."""
    told = Session.objects.filter(project__in={each.project_id for each in sessions}).exclude(recalled=[])
    others = set(told.only("recalled")) - set(sessions)
    said: set[str] = set()
    for session in sessions if others else []:
        said.update(terms(f"{session.title} {session.handoff} {session.branch} {session.edited}"))
        for message in session.dialogue().iterator():
            said.update(terms(message.in_full))
    for other in others:
        kept = [text for text in other.recalled if 2 * len(said.intersection(text.split())) < len(text.split())]
        lifecycle.update(other, recalled=kept)


def _forks_holding(messages: QuerySet[Message]) -> QuerySet[Session]:
    return Session.objects.filter(inherited__in=messages).exclude(state=State.FORGOTTEN).distinct()


def _hand_over(messages: QuerySet[Message], fork: Session) -> None:
    keys = list(messages.filter(forks=fork).values_list("pk", flat=True))
    with transaction.atomic():
        Message.objects.filter(pk__in=keys).update(session=fork)
        fork.inherited.remove(*keys)
        lifecycle.take_up_unmined(fork)


def _erase_for_good(messages: QuerySet[Message]) -> None:
    """Erase messages, and the older copies of the database that hold them."""
    # Recorded first, or they would be read again after a loss of the database, as part of another session.
    with erasures.FILE.editing() as record:
        record.turns.update({uuid: [] for uuid in messages.values_list("uuid", flat=True)})
    _erase(messages)
    for damaged in state.path("").glob("memem.db.damaged*"):
        damaged.unlink()
    if backup.file().exists():
        backup.make()


def _erase(messages: QuerySet[Message]) -> None:
    """Blank messages. The empty rows stay, so that a fork of the session cannot bring the text back."""
    if not messages.exists():
        return
    with transaction.atomic():
        _remove_from_index(messages)
        messages.update(text="", about="", files=[], ran=[], folder="", branch="", mined=True, on_request=False)
    _purge_index()


def _messages(session: Session, turn: Turn, root: Path, echoes: Echoes, project: str) -> list[Message]:
    def redacted(text: str) -> str:
        return clean(echoes.hide(text))

    text = (clean_output(echoes.hide(turn.text)) if turn.kind == TurnKind.FAILURE else redacted(turn.text)).strip()
    # Only once it is clean: a cut could part a private passage from its tag, or a key from its first line.
    if turn.role == Role.USER or turn.kind == TurnKind.REPORT:
        text = cut_paste(text)
    folder = Path(projects.relative(turn.cwd, root) if turn.cwd else "")
    return [
        Message(
            session=session,
            uuid=f"{_stored_name(turn.uuid)}#{start}".removesuffix("#0"),
            role=turn.role,
            kind=turn.kind,
            text=text[start : start + PART_CHARS],
            about=redacted(turn.about)[:_ABOUT_CHARS],
            said_at=turn.said_at or session.modified,
            branch=redacted(turn.branch[:200]),
            folder="" if folder.is_absolute() or not folder.parts else redacted(folder.as_posix()),
            files=[redacted(projects.relative(file, root)) for file in turn.files],
            ran=[] if start else list(map(echoes.hide, turn.ran)),  # the reader has cleaned them
            project_id=project,
            position=turn.position,
            mined=turn.position <= session.mined_to,
        )
        for start in range(0, len(text), PART_CHARS)
    ]


def cut_paste(text: str) -> str:
    """Cut a huge paste down to its two ends, where the user's own words are, and the error lines between them."""
    if len(text) <= PASTE_CHARS:
        return text
    middle = text[_PASTE_END_CHARS:-_PASTE_END_CHARS]
    errors = error_lines(lines_of(middle), _PASTE_ERRORS)
    notice = f"[{len(middle):,} pasted characters are left out here, but for their error lines]"
    return "\n".join([text[:_PASTE_END_CHARS], notice, *errors, "[…]", text[-_PASTE_END_CHARS:]])


def _stored_name(uuid: str) -> str:
    return uuid[:150].replace("\0", "")


def reindex(keys: Sequence[int]) -> None:
    """Index messages whose text has changed, and leave no trace of the old text."""
    changed = Message.objects.filter(pk__in=keys)
    with transaction.atomic():
        _remove_from_index(changed)
        _index(changed)
    _purge_index()


@transaction.atomic
def rebuild_index() -> None:
    """Index all messages anew, for an upgrade that may have changed how text is read."""
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM dialogue_terms")
    _index(Message.objects.exclude(text=""))


def _index(messages: QuerySet[Message]) -> None:
    _add_to_index((message.pk, _index_entry(message)) for message in messages.iterator())


def _index_entry(message: Message) -> str:
    text = f"{message.about} {message.text}"
    # With no word of another language in it, a long text is English, code or a log. Other stems would be slow noise.
    if len(text) > _LONG_CHARS and text.isascii() and not languages.guess(text).evident:
        return " ".join(terms(text))
    return indexed(text)


def _add_to_index(entries: Iterable[tuple[int, str]]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany("INSERT INTO dialogue_terms (rowid, text) VALUES (%s, %s)", entries)  # type: ignore[arg-type]


def _remove_from_index(messages: QuerySet[Message]) -> None:
    """Remove all that was derived from these messages' text."""
    Occurrence.objects.filter(message__in=messages).delete()
    with connection.cursor() as cursor:
        cursor.executemany("DELETE FROM dialogue_terms WHERE rowid = %s", list(messages.values_list("pk")))


def _purge_index() -> None:
    """Wipe removed entries from the disk. FTS5 only marks them, and the write-ahead log keeps old pages."""
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO dialogue_terms (dialogue_terms) VALUES ('optimize')")
        if not connection.in_atomic_block:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")

"""Taking a transcript's new lines into the stored dialogue. No model is involved."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from django.db.models import Max, QuerySet
from django.template.defaultfilters import pluralize
from django.utils.text import Truncator

from memories import projects
from memories.curation import usage
from memories.models import Memory
from memories.projects import Scope, excluded_folders
from memories.safety.redaction import clean
from memories.search.terms import terms
from memories.system import state
from memories.vault import erasures
from mining.models import Message, Role, Session, TurnKind
from mining.sessions import exclusions, lifecycle, messages, misheard, origins, privacy
from mining.sessions.workplace import Workplace
from mining.sources import registry
from mining.sources.reader import LOOK_BACK_BYTES, Reader
from mining.sources.records import open_transcript
from mining.sources.source import Source
from mining.sources.turns import Turn

logger = logging.getLogger(__name__)

READER_VERSION = 2  # raise it when the readers find more, and sessions read before gain that for search
CITATION = re.compile(r"(?<![0-9A-Za-z])[0-9a-f]{8}(?![0-9A-Za-z])")
_BATCH_TURNS, _BATCH_CHARS = 300, 500_000
_MARK_BYTES = 4096
_UNFINISHED = "its last line is half-written"
_MAX_RECALLED = 500
_MAX_EDITED = 200


def read_session(session: Session) -> None:
    """Store what is new in a session's transcript. Any process may call this at any time."""
    with state.lock("read"):
        session.refresh_from_db()
        source = registry.named(session.agent)
        if source and session.path and session.state not in lifecycle.CLOSED:
            if session.read_to and session.reader_version < misheard.FIRST_SOUND_READER:
                misheard.correct_by_form(session)
            try:
                _read(session, source)
            except FileNotFoundError:
                logger.info("The transcript of %s is gone", session.short_id)
            except OSError as error:
                lifecycle.update(session, problem=f"it cannot be read: {error.strerror}")
        # If a scan saw the file grow meanwhile, it stays unread.
        Session.objects.filter(id=session.id, stamp=session.stamp).update(unread=False)


def bytes_to_read(session: Session) -> int:
    """Return how much a read would go through, as far as the last scan can tell."""
    size = int(session.stamp.partition(":")[2] or 0)
    if session.reader_version < READER_VERSION or size < session.read_to:
        return size
    return size - max(0, session.read_to - LOOK_BACK_BYTES)


def _read(session: Session, source: Source) -> None:
    if (bar := exclusions.bar_before_reading(session)) or exclusions.lacks_plugin(session):
        lifecycle.exclude(session, barred=bar)
        return
    if excluded_folders.current().mistakes or erasures.damage():
        lifecycle.update(session, stamp="")  # so that a scan finds it again
        return
    path, is_first = Path(session.path), not session.read_to
    if _is_rewritten(session, path):
        lifecycle.start_over(session)
    is_outdated = bool(session.read_to) and session.reader_version < READER_VERSION
    if is_outdated and not session.extracted:
        messages.drop(session, session.messages.filter(mined=False))  # they come back in order, among the new ones
    start = 0 if is_outdated else session.read_to
    reading = _Reading(session, holds_back_old_turns=is_outdated)
    reader = source.reader(path, start)
    is_admitted = reading.store(reader)
    if is_admitted and start and reader.needs_whole_file:
        start, reader = 0, source.reader(path)
        is_admitted = reading.store(reader)
    if is_admitted:
        if is_outdated and not reader.skipped:
            misheard.drop_unheard(session, reading.heard)
        _drop_abandoned(session, reader)
        reading.finish(reader, is_whole=not start)
        lifecycle.was_read(session, since=source.watched_since(), is_first=is_first, new_prompt=reading.new_prompt)


class _Reading:
    """Stores the turns that a reader finds, a batch at a time."""

    def __init__(self, session: Session, *, holds_back_old_turns: bool) -> None:
        self.new_prompt: Message | None = None  # the latest
        self._session, self._workplace = session, Workplace(session)
        self._holds_back_old_turns = holds_back_old_turns
        self.heard: set[str] = set()  # the uuids of the user's turns
        self._cited: set[str] = set()
        self._echoes = privacy.echoes_in(session.agent, session.path)

    def store(self, reader: Reader) -> bool:
        """Store a reader's turns. Returns False if the session turns out to be excluded, or is forgotten meanwhile."""
        for batch in _batches(reader):
            if not self._admit(reader) or lifecycle.is_forgotten(self._session):
                return False
            self.heard.update(turn.uuid for exchange in batch for turn in exchange if turn.role == Role.USER)
            for scope, exchanges in groupby(batch, self._workplace.of):
                self._store(scope, [turn for exchange in exchanges for turn in self._workplace.allowed(exchange)])
        return self._admit(reader)

    def finish(self, reader: Reader, *, is_whole: bool) -> None:
        session = self._session
        scope = self._workplace.settle()
        if scope.excluded:
            lifecycle.exclude(session)
            return
        reader.title = self._echoes.hide(reader.title)
        lifecycle.update(
            session,
            **_session_fields(session, reader, scope.root, is_whole=is_whole),
            read_to=reader.position,
            read_mark=_mark(reader.path, reader.position),
            reader_version=READER_VERSION,
        )
        if self._echoes:  # the user may since have marked as private what earlier reads stored
            privacy.clean_session(session, self._echoes.hide)
        if self._cited:
            usage.count_uses(Memory.objects.named(sorted(self._cited)).values_list("id", flat=True))

    def _admit(self, reader: Reader) -> bool:
        session = self._session
        session.cwd = session.cwd or reader.cwd.replace("\0", "")
        bar = exclusions.bar_found_by(reader)
        if bar or (session.cwd and self._workplace.home.excluded):
            lifecycle.exclude(session, barred=bar, cwd=session.cwd)
            return False
        return True

    def _store(self, scope: Scope, turns: list[Turn]) -> None:
        if scope.excluded or not turns:
            return
        turns = [privacy.hidden_in(turn, self._echoes) for turn in turns]
        project = "" if scope.project == self._workplace.home.project else scope.project
        new = messages.store(self._session, turns, scope.root, project=project)
        if self._holds_back_old_turns:
            Message.objects.filter(pk__in=[message.pk for message in new if message.mined]).update(on_request=True)
        for message in new:
            if message.position <= self._session.read_to:  # an earlier read has counted it
                continue
            if message.role == Role.USER:
                self.new_prompt = message
            elif message.role == Role.ASSISTANT and not message.mined:
                self._cited.update(CITATION.findall(message.text))


def _drop_abandoned(session: Session, reader: Reader) -> None:
    """Drop the stored turns that the user has taken back."""
    if reader.abandoned and (abandoned := messages.of_turns(reader.abandoned)).exists():
        origins.question_notes_from(session, abandoned)
        if abandoned.filter(mined=True).exists():
            lifecycle.update(session, handoff=None)  # it tells of what was taken back
        messages.drop(session, abandoned)
        session.title = ""  # and so may this, which is found again


def _batches(reader: Reader) -> Iterator[list[list[Turn]]]:
    """Yield the turns as lists of exchanges: each is a prompt and the turns that follow it."""
    batch: list[list[Turn]] = []
    count = size = 0
    for turn in reader:
        if not batch or (turn.role == Role.USER and turn.kind in (TurnKind.TEXT, TurnKind.COMMAND)):
            batch.append([])
        batch[-1].append(turn)
        count, size = count + 1, size + len(turn.text)
        if count >= _BATCH_TURNS or size >= _BATCH_CHARS:
            yield batch
            batch, count, size = [], 0, 0
    if batch:
        yield batch


def _is_rewritten(session: Session, path: Path) -> bool:
    with open_transcript(path) as file:
        if file.seek(0, os.SEEK_END) < session.read_to:
            return True
    return bool(session.read_mark) and session.read_mark != _mark(path, session.read_to)


def _mark(path: Path, position: int) -> str:
    """Return a digest of both ends of what has been read."""
    length = min(position, _MARK_BYTES)
    with open_transcript(path) as file:
        start = file.read(length)
        file.seek(position - length)
        return hashlib.sha256(start + file.read(length)).hexdigest()


def _session_fields(session: Session, reader: Reader, root: Path, *, is_whole: bool) -> dict[str, object]:
    """Return what a read tells of a session besides its turns, joined with what earlier reads found."""
    work = session.dialogue().exclude(kind=TurnKind.COMMAND)  # `/model opus` by itself is none
    was_attended = not is_whole and session.last_turn_at and not session.automated
    # These go into its project's hand-offs, so none may tell of another project that it visited.
    own = session.dialogue().filter(project="")
    has_visited = session.messages.exclude(project="").exists()
    title = "" if has_visited else "".join(_unerased(session, [clean(reader.title)[:200]])) or session.title
    branch = own.exclude(branch="").values_list("branch", flat=True).last()
    link = clean(reader.pull_request)[:300] or session.pull_request
    recalled, edited = _unerased(session, _statements(reader.recalled)), _unerased(session, _edited(reader, root))
    return {
        "title": title or _first_words(own),
        "cwd": session.cwd,
        "project": session.project_id,
        "branch": branch or ("" if has_visited else session.branch),
        "last_turn_at": work.aggregate(last=Max("said_at"))["last"],
        "problem": _problem("" if is_whole else session.problem, reader),
        "recalled": list(dict.fromkeys(session.recalled + recalled))[-_MAX_RECALLED:],
        "edited": list(dict.fromkeys(session.edited + edited))[-_MAX_EDITED:],
        "pull_request": "" if has_visited and f"/{session.project_id}/" not in link else link,
        "automated": (reader.automated or session.automated) and not reader.attended and not was_attended,
        "is_fork": session.is_fork or reader.is_fork,
    }


def _unerased(session: Session, texts: list[str]) -> list[str]:
    erased = erasures.current().session_texts
    return [text for text in texts if erasures.digest(session.id, text) not in erased]


def _edited(reader: Reader, root: Path) -> list[str]:
    """Return the edited files, without scratch files and plans, which lie outside the project."""
    files = [projects.relative(file, root) for file in reader.edited]
    return [clean(file) for file in files if not Path(file).is_absolute()]


def _statements(recalled: list[str]) -> list[str]:
    """Return the terms of each paragraph or list item that memem showed the agent."""
    parts = [part for text in recalled for part in re.split(r"\n(?=\n|- )", clean(text))]
    return [" ".join(list(dict.fromkeys(terms(part)))[:300]) for part in parts if part.strip()]


def _first_words(turns: QuerySet[Message]) -> str:
    first = turns.filter(role=Role.USER).first() or turns.first()
    return Truncator(" ".join(first.in_full[:1000].split())).chars(100) if first else ""


def _problem(earlier: str, reader: Reader) -> str:
    """Describe the lines that this read and earlier ones skipped."""
    parts = [part for part in earlier.split("; ") if part.startswith("skipped")]
    parts += [f"skipped {count} line{pluralize(count)} ({why})" for why, count in reader.skipped.items()]
    parts = parts[-10:]
    if reader.unfinished:
        parts.append(_UNFINISHED)
    return clean("; ".join(parts))

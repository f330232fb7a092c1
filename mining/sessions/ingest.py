"""Taking a transcript's new lines into the stored dialogue, under the project that they are about. No model is used."""

import hashlib
import logging
import re
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path

from django.db.models import Max, QuerySet
from django.template.defaultfilters import pluralize

from memories import projects
from memories.curation import review, usage
from memories.models import Memory, ProposalKind
from memories.projects import Scope, excluded_folders
from memories.safety.redaction import clean
from memories.search.terms import terms
from memories.system import state
from memories.vault import erasures
from mining import sources
from mining.models import Message, Role, Session, TurnKind
from mining.sessions import lifecycle, messages, origins, privacy, upgrades
from mining.sessions.workplace import Workplace
from mining.sources.reader import Reader
from mining.sources.records import open_transcript
from mining.sources.source import Source
from mining.sources.turns import Turn

logger = logging.getLogger(__name__)

READER_VERSION = 2  # raise it when the readers find more, and sessions read before gain that for search
CITATION = re.compile(r"(?<![0-9A-Za-z])[0-9a-f]{8}(?![0-9A-Za-z])")
_BATCH_TURNS, _BATCH_CHARS = 300, 500_000
_MARK_BYTES = 4096
_UNFINISHED = "its last line is half-written"
_TAKEN_BACK = "It was mined from a turn that you later took back by rewinding the conversation."
_MAX_RECALLED = 500
_MAX_EDITED = 200


def read_session(session: Session) -> None:
    """Store what is new in a session's transcript. Any process may call this at any time."""
    with state.lock("read"):
        session.refresh_from_db()
        source = sources.named(session.agent)
        if source and session.path and session.state not in lifecycle.CLOSED:
            try:
                _read(session, source)
            except FileNotFoundError:
                logger.info("The transcript of %s is gone", session.short_id)
            except OSError as error:
                lifecycle.update(session, problem=f"it cannot be read: {error.strerror}")
        # If a scan saw the file grow meanwhile, it stays unread.
        Session.objects.filter(id=session.id, stamp=session.stamp).update(unread=False)


def start_of_read(session: Session) -> int:
    """Return where the next read of a transcript starts. What an older reader has read is read again."""
    return session.read_to if session.reader_version >= READER_VERSION else 0


def take_back(session: Session, abandoned: QuerySet[Message]) -> None:
    """Drop stored turns that the user has taken back, and send the notes that rest only on them to Review."""
    own = abandoned.filter(session=session, forks=None)
    # The agent may repeat a thing that the user has taken back, which does not make it hold.
    standing = session.messages.exclude(pk__in=own).exclude(role=Role.ASSISTANT)
    for memory in origins.notes_resting_on(session, own, standing):
        review.propose(ProposalKind.REWOUND, [memory], _TAKEN_BACK)
    if abandoned.filter(mined=True).exists():
        lifecycle.update(session, handoff=None)  # it tells of what was taken back
    messages.drop(session, abandoned)
    session.title = ""  # and so may this, which is found again


def _read(session: Session, source: Source) -> None:
    if (bar := privacy.bar_before_reading(session)) or privacy.lacks_plugin(session):
        lifecycle.exclude(session, barred=bar)
        return
    if excluded_folders.current().mistakes or erasures.damage():
        lifecycle.update(session, stamp="")  # so that a scan finds it again
        return
    path, is_first = Path(session.path), not session.read_to
    mark = _mark(path, session.read_to)
    if not mark or session.read_mark not in ("", mark):  # the file was rewritten
        lifecycle.start_over(session)
    start = start_of_read(session)
    is_outdated = start < session.read_to
    if is_outdated and not session.extracted:
        messages.drop(session, session.messages.filter(mined=False))  # they come back in order, among the new ones
    reading, reader = _Reading(session, is_outdated=is_outdated), source.reader(path, start)
    is_admitted = reading.store(reader)
    if is_admitted and start and reader.needs_whole_file:
        start, reader = 0, source.reader(path)
        is_admitted = reading.store(reader)
    # What is dropped may be another's words, such as a plan. They can be stored only once their uuid is free.
    if is_admitted and is_outdated and not reader.skipped and upgrades.drop_unheard(session, reading.heard):
        is_admitted = reading.store(source.reader(path))
    if is_admitted:
        reading.finish(reader, is_whole=not start)
        lifecycle.was_read(session, since=source.watched_since(), is_first=is_first, new_prompt=reading.new_prompt)


def _mark(path: Path, position: int) -> str:
    """Return a digest of both ends of what has been read, or an empty string if the file is shorter than that."""
    length = min(position, _MARK_BYTES)
    with open_transcript(path) as file:
        start = file.read(length)
        file.seek(position - length)
        end = file.read(length)
    return hashlib.sha256(start + end).hexdigest() if len(end) == length else ""


class _Reading:
    """Stores the turns that a reader finds, a batch at a time."""

    def __init__(self, session: Session, *, is_outdated: bool) -> None:
        self.new_prompt: Message | None = None  # the latest
        self._session, self._is_outdated = session, is_outdated
        self.heard: set[str] = set()  # the uuids of the user's turns
        self._cited: set[str] = set()
        self._echoes = privacy.echoes_in(session.agent, session.path)
        self._workplace = Workplace(session)

    def store(self, reader: Reader) -> bool:
        """Store a reader's turns. Returns False if the session turns out to be excluded, or is forgotten meanwhile."""
        session = self._session
        for batch in _batches(reader):
            session.cwd = session.cwd or reader.cwd.replace("\0", "")
            bar = privacy.bar_found_by(reader)
            if bar or (session.cwd and self._workplace.home.excluded):
                lifecycle.exclude(session, barred=bar, cwd=session.cwd)
                return False
            if lifecycle.is_forgotten(session):
                return False
            self.heard.update(turn.uuid for turn in chain(*batch) if turn.role == Role.USER)
            for place, exchanges in groupby(batch, self._workplace.of):
                turns = self._workplace.allowed(chain(*exchanges))
                if not place.excluded:
                    self._store(place, turns)
        return True

    def finish(self, reader: Reader, *, is_whole: bool) -> None:
        """Store what a read tells of a session besides its turns, joined with what earlier reads found."""
        session = self._session
        if (abandoned := messages.of_turns(reader.abandoned)).exists():
            take_back(session, abandoned)
        place = self._workplace.settle()
        if place.excluded:
            lifecycle.exclude(session)
            return
        work = session.dialogue().exclude(kind=TurnKind.COMMAND)  # `/model opus` by itself is none
        recalled = session.recalled + _unerased(session, _statements(reader.recalled))
        lifecycle.update(
            session,
            **self._handoff_fields(reader, place.root),
            cwd=session.cwd,
            project=session.project_id,
            last_turn_at=work.aggregate(last=Max("said_at"))["last"],
            problem=_problem("" if is_whole else session.problem, reader),
            recalled=list(dict.fromkeys(recalled))[-_MAX_RECALLED:],
            automated=reader.automated and not reader.attended,
            is_fork=session.is_fork or reader.is_fork,
            read_to=reader.position,
            read_mark=_mark(reader.path, reader.position),
            reader_version=READER_VERSION,
        )
        if self._echoes:  # the user may since have marked as private what earlier reads stored
            privacy.clean_session(session, self._echoes.hide)
        if self._cited:
            usage.count_uses(Memory.objects.named(sorted(self._cited)).values_list("id", flat=True))

    def _handoff_fields(self, reader: Reader, root: Path) -> dict[str, object]:
        """Return what goes into its project's hand-offs, and so may not tell of another project that it visited."""
        session = self._session
        title = "".join(_unerased(session, [clean(self._echoes.hide(reader.title))[:200]])) or session.title
        branch, link = session.branch, clean(reader.pull_request)[:300] or session.pull_request
        if session.messages.exclude(project="").exists():
            title, branch, link = "", "", link if f"/{session.project_id}/" in link else ""
        branches = session.dialogue().filter(project="").exclude(branch="").values_list("branch", flat=True)
        # Scratch files and plans lie outside the project.
        edited = [clean(projects.relative(file, root)) for file in reader.edited]
        edited = _unerased(session, [file for file in edited if not Path(file).is_absolute()])
        return {
            "title": title or messages.first_words(session),
            "branch": branches.last() or branch,
            "edited": list(dict.fromkeys(session.edited + edited))[-_MAX_EDITED:],
            "pull_request": link,
        }

    def _store(self, place: Scope, turns: list[Turn]) -> None:
        project = "" if place.project == self._workplace.home.project else place.project
        for message in messages.store(self._session, turns, place.root, self._echoes, project=project):
            if message.position <= self._session.read_to:  # an earlier read has counted it
                if self._is_outdated and message.mined:
                    Message.objects.filter(pk=message.pk).update(on_request=True)
            elif message.role == Role.USER:
                self.new_prompt = message
            elif message.role == Role.ASSISTANT and not message.mined:
                self._cited.update(CITATION.findall(message.text))


def _batches(reader: Reader) -> Iterator[list[list[Turn]]]:
    """Yield the turns as lists of exchanges: each is a prompt and the turns that follow it. The last may be empty."""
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
    yield batch


def _unerased(session: Session, texts: list[str]) -> list[str]:
    erased = erasures.current().session_texts
    return [text for text in texts if erasures.digest(session.id, text) not in erased]


def _statements(recalled: list[str]) -> list[str]:
    """Return the terms of each paragraph or list item that memem showed the agent."""
    parts = re.split(r"\n(?=\n|- )", "\n\n".join(map(clean, recalled)))
    return [" ".join(list(dict.fromkeys(terms(part)))[:300]) for part in filter(str.strip, parts)]


def _problem(earlier: str, reader: Reader) -> str:
    """Describe the lines that this read and earlier ones skipped."""
    parts = re.findall(r"skipped [^;]*", earlier)
    parts += [f"skipped {count} line{pluralize(count)} ({why})" for why, count in reader.skipped.items()]
    if reader.unfinished:
        parts.append(_UNFINISHED)
    return clean("; ".join(parts[-10:]))

"""Taking a transcript's new lines into the stored dialogue. No model is involved."""

import logging
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from memories import projects, usage
from memories.models import Memory
from memories.safety.redaction import clean
from memories.search.terms import terms
from memories.system.files import encodable
from mining.conversations import messages
from mining.models import Message, Role, Session, State
from mining.sources.claude_records import ClaudeReader as Reader
from mining.sources.turns import Turn

logger = logging.getLogger(__name__)

CITATION = re.compile(r"(?<![0-9A-Za-z])[0-9a-f]{8}(?![0-9A-Za-z])")
_UNFINISHED = "its last line is half-written"
_BATCH_TURNS, _BATCH_CHARS = 300, 500_000
_MAX_RECALLED = 500


def read_session(session: Session) -> None:
    row = Session.objects.filter(id=session.id).exclude(state=State.FORGOTTEN)
    if session.path and session.state not in (State.FORGOTTEN, State.EXCLUDED):
        try:
            _read(session)
        except FileNotFoundError:
            logger.info("The transcript of %s is gone", session.short_id)
        except OSError as error:
            row.update(problem=f"it cannot be read: {error.strerror}")
    # If a scan saw the file grow meanwhile, it stays unread.
    Session.objects.filter(id=session.id, stamp=session.stamp).update(unread=False)


def _read(session: Session) -> None:
    row = Session.objects.filter(id=session.id).exclude(state=State.FORGOTTEN)
    path = Path(session.path)
    if path.stat().st_size < session.read_to:  # rewritten; the turns' ids tell what is new
        session.read_to = session.mined_to = 0
        row.update(mined_to=0, ruled_to=0)
    reader = Reader(path, session.read_to)
    is_excluded = cache(projects.is_excluded)
    cited: set[str] = set()
    for turns in _batches(reader):
        session.cwd = session.cwd or encodable(reader.cwd)
        if is_excluded(session.cwd) or not row.exists():
            break
        allowed = [turn for turn in turns if not is_excluded(encodable(turn.cwd))]
        new = messages.store(session, allowed, projects.root_of(session.cwd))
        cited |= _citations(new)
        if session.read_to and any(each.role == Role.USER for each in new):
            row.filter(state=State.HISTORY).update(state=State.WAITING)
    if is_excluded(cwd := session.cwd or encodable(reader.cwd)):
        row.update(state=State.EXCLUDED, cwd=cwd, requested=False)
        return
    row.update(
        cwd=cwd,
        project=session.project or (projects.for_folder(cwd) if cwd else ""),
        read_to=reader.position,
        title=clean(reader.title)[:200] or session.title or _first_words(session),
        problem=_problem(session, reader),
        recalled=list(dict.fromkeys(session.recalled + _statements(reader.recalled)))[-_MAX_RECALLED:],
    )
    if session.messages.filter(mined=False).exists():
        row.filter(state=State.COMPLETE).update(state=State.WAITING)
    usage.count_uses(Memory.objects.named(sorted(cited)).values_list("id", flat=True))


def _batches(reader: Reader) -> Iterator[list[Turn]]:
    batch: list[Turn] = []
    size = 0
    for turn in reader:
        batch.append(turn)
        size += len(turn.text)
        if len(batch) >= _BATCH_TURNS or size >= _BATCH_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _citations(messages: list[Message]) -> set[str]:
    said = [each.text for each in messages if each.role == Role.ASSISTANT and not each.mined]
    return {id for text in said for id in CITATION.findall(text)}


def _statements(recalled: list[str]) -> list[str]:
    """The terms of each paragraph or list item that memem showed Claude."""
    parts = [part for text in recalled for part in re.split(r"\n(?=\n|- )", clean(text))]
    return [" ".join(list(dict.fromkeys(terms(part)))[:300]) for part in parts if part.strip()]


def _first_words(session: Session) -> str:
    first = session.messages.filter(role=Role.USER).order_by("pk").first()
    return " ".join(first.text[:100].split()) if first else ""


def _problem(session: Session, reader: Reader) -> str:
    earlier = [part for part in session.problem.split("; ") if part.startswith("skipped") and session.read_to]
    skipped = [f"skipped {count} line{'s' * (count > 1)} ({kind})" for kind, count in reader.skipped.items()]
    return clean("; ".join([*(earlier + skipped)[-10:], *[_UNFINISHED] * reader.unfinished]))

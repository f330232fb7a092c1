"""What a read tells of a session besides its turns."""

import re
from pathlib import Path

from django.db.models import Max
from django.template.defaultfilters import pluralize
from django.utils.text import Truncator

from memories import projects
from memories.safety.redaction import clean
from memories.search.terms import terms
from mining.models import Role, Session, TurnKind
from mining.sources.reader import Reader

_UNFINISHED = "its last line is half-written"
_MAX_RECALLED = 500
_MAX_EDITED = 200


def of(session: Session, reader: Reader, root: Path, *, branch: str, is_whole: bool) -> dict[str, object]:
    """The session's fields, with what earlier reads found."""
    work = session.dialogue().exclude(kind=TurnKind.COMMAND)  # `/model opus` by itself is none
    was_attended = not is_whole and session.last_turn_at and not session.automated
    return {
        "title": clean(reader.title)[:200] or session.title or _first_words(session),
        "cwd": session.cwd,
        "project": session.project_id,
        "branch": clean(branch)[:200],
        "last_turn_at": work.aggregate(last=Max("said_at"))["last"],
        "problem": _problem("" if is_whole else session.problem, reader),
        "recalled": list(dict.fromkeys(session.recalled + _statements(reader.recalled)))[-_MAX_RECALLED:],
        "edited": list(dict.fromkeys(session.edited + _edited(reader, root)))[-_MAX_EDITED:],
        "pull_request": clean(reader.pull_request)[:300] or session.pull_request,
        "automated": (reader.automated or session.automated) and not reader.attended and not was_attended,
        "is_fork": session.is_fork or reader.is_fork,
    }


def _edited(reader: Reader, root: Path) -> list[str]:
    """Without scratch files and plans, which lie outside the project."""
    files = [projects.relative(file, root) for file in reader.edited]
    return [clean(file) for file in files if not Path(file).is_absolute()]


def _statements(recalled: list[str]) -> list[str]:
    """The terms of each paragraph or list item that memem showed the agent."""
    parts = [part for text in recalled for part in re.split(r"\n(?=\n|- )", clean(text))]
    return [" ".join(list(dict.fromkeys(terms(part)))[:300]) for part in parts if part.strip()]


def _first_words(session: Session) -> str:
    first = session.dialogue().filter(role=Role.USER).first() or session.dialogue().first()
    return Truncator(" ".join(first.in_full[:1000].split())).chars(100) if first else ""


def _problem(earlier: str, reader: Reader) -> str:
    parts = [part for part in earlier.split("; ") if part.startswith("skipped")]
    parts += [f"skipped {count} line{pluralize(count)} ({why})" for why, count in reader.skipped.items()]
    parts = parts[-10:]
    if reader.unfinished:
        parts.append(_UNFINISHED)
    return clean("; ".join(parts))

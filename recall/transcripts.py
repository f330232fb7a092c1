"""Transcript search: the places in earlier conversations that match, each with how it began and ended."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Annotated

from django.db.models import Q
from django.utils import timezone
from django.utils.text import Truncator
from pydantic import BeforeValidator

from memories import projects
from memories.errors import NotFoundError
from memories.search.query import Query, understand
from memories.search.terms import share_within
from mining import sources
from mining.models import Message, Role, TurnKind
from mining.sessions import messages, privacy
from recall import threads

_MATCH_CHARS, _AROUND_CHARS = 1000, 500
_FEWEST_COMPARED = 5  # the passage that revises the best one may rank below the limit
_AS_GOOD, _GOOD_ENOUGH = 0.6, 0.4  # shares of another passage's coverage
_REVISES = re.compile(
    r"(?i)\b(?:instead|no longer|any ?more|from now on|after all|turns out|changed? (?:of plan|my mind|our mind)"
    r"|(?:switch|revert|replac|revis|mov|dropp?)(?:e|ed|ing)?)\b|改用|改成|改为|换成|不再|以后|回滚"
)
_OPENED_CHARS = 2000  # of each turn around an opened hit
DAY_FORMS = "YYYY-MM-DD, today, yesterday, or so many days or weeks ago, such as 3d or 2w"
_NAMED = {"today": "0d", "yesterday": "1d"}


@dataclass(frozen=True)
class Passage:
    session: str
    project: str
    date: date
    text: str
    coverage: float  # the share of the query that it has
    turn: int = 0  # the one that matched, which `open_hit` takes


@dataclass(frozen=True)
class TranscriptHit:
    match: Message
    turns: list[Message]  # those that its passage shows
    passage: Passage
    terms: set[str]  # those of the query that the passage has


@dataclass(frozen=True)
class Said:
    turn: int
    speaker: str
    time: datetime
    text: str


@dataclass(frozen=True)
class Opened:
    session: str
    project: str
    title: str
    turns: list[Said]


def search_transcripts(
    text: str,
    project: str | None = None,
    *,
    limit: int = 5,
    since: date | None = None,
    until: date | None = None,
    is_shown: Callable[[str, str], bool] | None = None,
) -> list[Passage]:
    """Return the passages that match best. Both days are local, and included. `is_shown` tests project, session."""
    query = understand(text)
    if not query.terms:
        return []
    before = start_of(until) + timedelta(days=1) if until else None
    most = max(limit, _FEWEST_COMPARED) * (40 if is_shown else 3)  # most of the best may be of another route
    keys = messages.search(query.entries, project, most, since=start_of(since) if since else None, before=before)
    return [each.passage for each in hits_among(keys, query, is_shown, max(limit, _FEWEST_COMPARED))[:limit]]


def hits_among(
    keys: list[int], query: Query, is_shown: Callable[[str, str], bool] | None, limit: int
) -> list[TranscriptHit]:
    """Return a hit for each thread that these turns are in. One that revises another comes before it."""
    found = Message.objects.select_related("session").in_bulk(keys)
    hits: list[TranscriptHit] = []
    shown: set[Message] = set()
    for match in (found[key] for key in keys if key in found):
        if len(hits) == limit:
            break
        if match in shown or (is_shown and not is_shown(_project_of(match), match.session_id)) or _is_excluded(match):
            continue
        hit = _hit(match, query)
        if not shown.issuperset(hit.turns):
            place = next((place for place, other in enumerate(hits) if revises(hit, other)), len(hits))
            hits.insert(place, hit)
        shown.update(hit.turns)
    return hits


def open_hit(turn: int, around: int = 5) -> Opened:
    """Return a turn in full, with so many turns before and after it."""
    hit = Message.objects.select_related("session").exclude(text="").filter(pk=turn).first()
    if not hit or _is_excluded(hit):
        raise NotFoundError(f"No stored turn has the number {turn}")
    turns = []
    for each in _with_neighbours(hit, around):
        text = each.in_full if each == hit else Truncator(each.in_full).chars(_OPENED_CHARS)
        turns.append(Said(each.pk, speaker_of(each, hit.session.agent), each.said_at, text))
    return Opened(hit.session_id, _project_of(hit), hit.session.title, turns)


def start_of(day: date) -> datetime:
    return timezone.make_aware(datetime.combine(day, time.min))


def speaker_of(message: Message, agent: str) -> str:
    if message.role == Role.USER:
        return "User"
    if message.role == Role.TOOL:
        return "Shell"
    source = sources.named(agent)
    return source.speaker if source else "Claude"


def agent_name(agent: str) -> str:
    source = sources.named(agent)
    return source.name if source else "Chat export"


def _is_excluded(message: Message) -> bool:
    if message.project_id and projects.is_project_excluded(message.project_id):
        return True
    return privacy.is_excluded(message.session)


def _project_of(message: Message) -> str:
    return projects.canonical(message.project_id or message.session.project_id)


def _with_neighbours(message: Message, count: int) -> list[Message]:
    turns = message.session.dialogue()
    is_earlier = Q(position__lt=message.position) | Q(position=message.position, pk__lt=message.pk)
    before = list(turns.filter(is_earlier).reverse()[:count])
    after = turns.exclude(is_earlier).exclude(pk=message.pk)[:count]
    nearby = [*reversed(before), message, *after]
    return [each for each in nearby if each.project_id == message.project_id]  # a session may visit other projects


def _hit(match: Message, query: Query) -> TranscriptHit:
    turns = threads.gist_of(threads.thread_of(match, query))
    gist = _hit_showing(turns, match, query)
    if match in turns:
        return gist
    # A failed command comes with its cure, which is the next turn.
    more = _with_neighbours(match, 1)[-2:] if match.kind == TurnKind.FAILURE else []
    fuller = _hit_showing(sorted({*turns, match, *more}, key=lambda each: (each.position, each.pk)), match, query)
    # A turn on the way may be an idea that was dropped, so it is shown only if it is what was searched for.
    return gist if gist.passage.coverage > _AS_GOOD * fuller.passage.coverage else fuller


def revises(hit: TranscriptHit, other: TranscriptHit) -> bool:
    """Return whether the hit is a later word on the same subject: it fits as well, or says that something changed."""
    if hit.passage.project != other.passage.project or hit.turns[-1].said_at <= other.turns[-1].said_at:
        return False
    says_so = len(hit.terms & other.terms) > 1 and any(_REVISES.search(each.text[:200]) for each in hit.turns)
    return hit.passage.coverage >= other.passage.coverage * (_GOOD_ENOUGH if says_so else 1)


def _hit_showing(turns: list[Message], match: Message, query: Query) -> TranscriptHit:
    lines = []
    for each in turns:
        excerpt = _excerpt(each.in_full, query, _MATCH_CHARS if each == match else _AROUND_CHARS)
        lines.append(f"{speaker_of(each, match.session.agent)}: {excerpt}")
    text = "\n".join(lines)
    terms, day = query.found_in(text), timezone.localdate(match.said_at)
    passage = Passage(match.session_id, _project_of(match), day, text, share_within(query.terms, terms), match.pk)
    return TranscriptHit(match, turns, passage, terms)


def _excerpt(text: str, query: Query, chars: int) -> str:
    """Return the stretch of a long turn that has most of the query."""
    if len(text) <= chars:
        return text
    starts = range(0, len(text) - chars // 2, chars // 2)
    start = max(starts, key=lambda start: len(query.found_in(text[start : start + chars])))
    excerpt = text[start : start + chars]
    if start:
        excerpt = "…" + re.sub(r"^[A-Za-z]{1,20} ", "", excerpt)
    return excerpt + "…" if start + chars < len(text) else excerpt


def parse_day(given: object) -> date:
    text = str(given).strip().lower()
    if ago := re.fullmatch(r"(\d{1,3})([dw])", _NAMED.get(text, text)):
        return timezone.localdate() - timedelta(days=int(ago[1]) * (7 if ago[2] == "w" else 1))
    with suppress(ValueError):
        day = date.fromisoformat(text)
        if 1970 <= day.year < 3000:
            return day
    raise ValueError(f"{str(given)[:40]!r} is not a day; give {DAY_FORMS}")


Day = Annotated[date, BeforeValidator(parse_day)]

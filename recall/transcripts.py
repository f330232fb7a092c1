"""Transcript search: the places in earlier conversations that match, each with its surrounding exchange."""

import re
from dataclasses import dataclass
from datetime import date

from django.utils import timezone

from memories import projects
from memories.search.commonness import share_within
from memories.search.query import understand
from memories.search.terms import terms
from mining.conversations import exclusions, messages
from mining.models import Message, Role

_MATCH_CHARS, _AROUND_CHARS = 1000, 500


@dataclass(frozen=True)
class Passage:
    session: str
    project: str
    date: date
    text: str
    coverage: float  # the share of the query that it has


def search_transcripts(text: str, project: str | None = None, *, limit: int = 5) -> list[Passage]:
    if not (wanted := understand(text).terms):
        return []
    keys = messages.search(wanted, project, 3 * limit)
    found = Message.objects.select_related("session").in_bulk(keys)
    passages: list[Passage] = []
    shown: set[int] = set()
    for key in keys:
        if key in found and key not in shown and len(passages) < limit:
            if exclusions.is_excluded(found[key].session):
                continue
            exchange = _exchange(found[key])
            shown |= {message.pk for message in exchange}
            passages.append(_passage(found[key], exchange, wanted))
    return passages


def _exchange(message: Message) -> list[Message]:
    turns = Message.objects.filter(session=message.session_id).exclude(text="")
    before = turns.filter(pk__lt=message.pk).order_by("-pk").first()
    after = turns.filter(pk__gt=message.pk).order_by("pk").first()
    return [each for each in (before, message, after) if each]


def _passage(match: Message, exchange: list[Message], wanted: list[str]) -> Passage:
    text = "\n".join(
        f"{'User' if each.role == Role.USER else 'Claude'}: "
        + _excerpt(each.in_full, set(wanted), _MATCH_CHARS if each == match else _AROUND_CHARS)
        for each in exchange
    )
    project = projects.canonical(match.session.project)
    day = timezone.localdate(match.said_at)
    return Passage(match.session_id, project, day, text, share_within(wanted, set(terms(text))))


def _excerpt(text: str, wanted: set[str], chars: int) -> str:
    """The stretch of a long turn that has most of the query."""
    if len(text) <= chars:
        return text
    starts = range(0, len(text) - chars // 2, chars // 2)
    start = max(starts, key=lambda start: len(wanted.intersection(terms(text[start : start + chars]))))
    excerpt = re.sub(r"^[A-Za-z]{1,20} " if start else "^", "", text[start : start + chars])
    return "…" * bool(start) + excerpt + "…" * (start + chars < len(text))

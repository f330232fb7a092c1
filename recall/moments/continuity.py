"""Picking up where earlier sessions stopped: one line at the start, and their hand-offs for a prompt that asks."""

from datetime import datetime, timedelta

from django.template.defaultfilters import pluralize
from django.utils import timezone

from memories.search.commonness import telling
from mining.conversations import handoffs
from mining.conversations.handoffs import Handoff
from recall import framing
from recall.framing import Context
from recall.models import Trigger
from recall.moments import looking_back
from recall.moments.place import Place

_HEADING = "memem: where earlier sessions in this project stopped"
_RECENT = timedelta(weeks=2)
_PART_CHARS = 110
_MOST_TO_CONTINUE = 3
_MOST_FOR_A_PERIOD = 10
_MOST_LOOKED_AT = 50


def tell_last_work(place: Place) -> None:
    if place.scope.excluded:
        return
    handoffs.catch_up(place.scope.project)
    last = _last(place, since=timezone.now() - _RECENT)
    if not last:
        return
    subject = framing.shortened(_subject(last), 2 * _PART_CHARS)
    branch = f", on {last.branch}" if last.branch else ""
    left = f" · Left: {framing.shortened(last.left, _PART_CHARS)}" if last.left else ""
    place.say(framing.aside(f"Last worked on here ({timezone.localdate(last.ended)}{branch}): {subject}{left}"))
    _log(place, "the session's start", [last])


def hand_over(place: Place, prompt: str) -> None:
    if place.scope.excluded or not looking_back.asks(prompt, is_first=not place.window.briefed):
        return
    handoffs.catch_up(place.scope.project)
    notes = place.frame(_HEADING)
    given = [each for each in _asked_for(place, prompt) if notes.add_text(_entry(each))]
    if given:
        place.say(notes.context().text)
        _log(place, prompt, given)
        place.name("picking up", [_subject(each) for each in given])


def _subject(handoff: Handoff) -> str:
    """A session with no title of its own is named by its first prompt, which may be "where were we?"."""
    if handoff.goal:
        return handoff.goal
    if not handoff.title or looking_back.asks(handoff.title, is_first=True):
        return handoff.last_request or handoff.title
    return handoff.title


def _log(place: Place, cause: str, given: list[Handoff]) -> None:
    """A hand-off is erased with its session, so the log of this one gets no copy of it."""
    sessions = ", ".join(each.session[:8] for each in given)
    place.log(Trigger.HANDOFF, cause, Context(f"From session{pluralize(given)} {sessions}"))


def _last(place: Place, since: datetime | None = None) -> Handoff | None:
    """The session that was just cleared, or else the latest on this branch, or else the latest."""
    project, session = place.scope.project, place.origin.session
    if cleared := handoffs.worked_in(project).filter(id=place.window.follows).first():
        return handoffs.of(cleared)
    for branch in dict.fromkeys([place.scope.branch, ""]):
        if found := handoffs.latest(project, since=since, branch=branch, but=session, limit=1):
            return found[0]
    return None


def _asked_for(place: Place, prompt: str) -> list[Handoff]:
    """Those of the days that it names come first, then those on its subject."""
    found = handoffs.latest(place.scope.project, but=place.origin.session, limit=_MOST_LOOKED_AT)
    period = looking_back.period(prompt, timezone.localdate())
    subject = set(telling(looking_back.subject(prompt)))
    last = _last(place)

    def fit(handoff: Handoff) -> tuple[bool, int, bool, datetime]:
        in_period = period is not None and period.first <= timezone.localdate(handoff.ended) <= period.last
        on_subject = len(subject.intersection(telling(f"{handoff.title} {handoff.text}")))
        return in_period, on_subject, handoff == last, handoff.ended

    since_period = [each for each in found if period and timezone.localdate(each.ended) >= period.first]
    if since_period:
        return sorted(since_period, key=fit, reverse=True)[:_MOST_FOR_A_PERIOD]
    return sorted(found, key=fit, reverse=True)[:_MOST_TO_CONTINUE]


def _entry(handoff: Handoff) -> str:
    ended = timezone.localtime(handoff.ended)
    return f"Session of {ended:%A %Y-%m-%d %H:%M}: {handoff.title}\n{handoff.text}"

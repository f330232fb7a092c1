"""Picks up where earlier sessions stopped: one line at the start, and their hand-offs for a prompt that asks."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from memories.search.terms import has_keywords, keywords_in
from mining.models import Role, Session
from mining.sessions import handoffs, privacy
from mining.sessions.handoffs import SessionHandoff
from recall import framing
from recall.events import resume_prompts
from recall.events.hook_context import HookContext
from recall.models import Trigger

_HEADING = "memem: where earlier sessions in this project stopped"
_RECENT = timedelta(weeks=2)
_PART_CHARS = 110
_MOST_TO_CONTINUE = 3
_MOST_FOR_A_PERIOD = 10
_MOST_LOOKED_AT = 50
_TURNS_OF_WORK = 10  # a session as long as this did something, whatever its prompts say
_SMALL_TALK = re.compile(r"(?i)\b(?:hiya|howdy|yo|ping|thanks?|bye|evening|codex|gemini)\b|[你您]好|在吗|谢谢|嗨")


def tell_last_work(hook: HookContext) -> None:
    """Say in one line what was last worked on in this project."""
    if hook.scope.excluded:
        return
    handoffs.catch_up(hook.scope.project)
    last = _last(hook, since=timezone.now() - _RECENT)
    if not last:
        return
    subject = framing.shortened(_subject(last), 2 * _PART_CHARS)
    branch = f", on {last.branch}" if last.branch else ""
    left = f" · Left: {framing.shortened(last.left, _PART_CHARS)}" if last.left else ""
    line = framing.aside(f"Last worked on here ({timezone.localdate(last.ended)}{branch}): {subject}{left}")
    hook.quote_sessions(Trigger.HANDOFF, "the session's start", line, [last.session])


def hand_over(hook: HookContext, prompt: str) -> None:
    """Give earlier sessions' hand-offs, if the prompt asks for them."""
    if hook.scope.excluded or not resume_prompts.asks_to_resume(prompt, is_first=not hook.window.briefed):
        return
    handoffs.catch_up(hook.scope.project)
    notes = hook.new_frame(_HEADING)
    given = [each for each in _asked_for(hook, prompt) if notes.add_text(_entry(each))]
    if given:
        hook.quote_sessions(Trigger.HANDOFF, prompt, notes.render().text, [each.session for each in given])
        hook.tell_user("picking up", [_subject(each) for each in given])


def _subject(handoff: SessionHandoff) -> str:
    """Return what a session was about. Its title may be only its first prompt, such as "where were we?"."""
    if handoff.goal:
        return handoff.goal
    if not _names_a_task(handoff.title):
        return handoff.last_request or handoff.title
    return handoff.title


def _last(hook: HookContext, since: datetime | None = None) -> SessionHandoff | None:
    """Return the session that was just cleared, or else the latest on this branch, or else the latest."""
    cleared = handoffs.worked_in(hook.scope.project).filter(id=hook.window.follows).first()
    if cleared and _is_work(cleared):
        return handoffs.of(cleared)
    for branch in dict.fromkeys([hook.scope.branch, ""]):
        if found := next(_work(hook, since=since, branch=branch), None):
            return found
    return None


def _work(hook: HookContext, *, since: datetime | None = None, branch: str = "") -> Iterator[SessionHandoff]:
    """Yield the hand-offs of real work, newest first. A program's runs count only where the user has done none."""
    sessions = handoffs.worked_in(hook.scope.project, since=since).exclude(id=hook.origin.session)
    own = sessions.filter(Q(automated=False) | Q(wanted=True))
    if any(map(_is_work, own[:_MOST_LOOKED_AT])):
        sessions = own
    if branch:
        sessions = sessions.filter(branch=branch)
    for session in sessions[:_MOST_LOOKED_AT]:
        if _is_work(session) and not privacy.is_excluded(session):
            yield handoffs.of(session)


def _is_work(session: Session) -> bool:
    """Return whether more happened in a session than a greeting, or a question about earlier ones."""
    if session.edited or session.pull_request:
        return True
    turns = list(session.dialogue()[:_TURNS_OF_WORK])
    prompts = [turn.in_full for turn in turns if turn.role == Role.USER]
    return len(turns) == _TURNS_OF_WORK or any(map(_names_a_task, prompts))


def _names_a_task(prompt: str) -> bool:
    if prompt.startswith("/memem") or resume_prompts.asks_to_resume(prompt, is_first=True):
        return False
    return has_keywords(resume_prompts.subject(_SMALL_TALK.sub(" ", prompt[:2000])))


def _asked_for(hook: HookContext, prompt: str) -> list[SessionHandoff]:
    """Return the hand-offs for a prompt: first those of the days that it names, then those on its subject."""
    found = list(_work(hook))
    period = resume_prompts.period(prompt, timezone.localdate())
    subject = set(keywords_in(resume_prompts.subject(prompt)))
    last = _last(hook)

    def fit(handoff: SessionHandoff) -> tuple[bool, int, bool, datetime]:
        in_period = period is not None and period.first <= timezone.localdate(handoff.ended) <= period.last
        on_subject = len(subject.intersection(keywords_in(f"{handoff.title} {handoff.text}")))
        return in_period, on_subject, handoff == last, handoff.ended

    since_period = [each for each in found if period and timezone.localdate(each.ended) >= period.first]
    if since_period:
        return sorted(since_period, key=fit, reverse=True)[:_MOST_FOR_A_PERIOD]
    return sorted(found, key=fit, reverse=True)[:_MOST_TO_CONTINUE]


def _entry(handoff: SessionHandoff) -> str:
    ended = timezone.localtime(handoff.ended)
    return f"Session of {ended:%A %Y-%m-%d %H:%M}: {handoff.title}\n{handoff.text}"

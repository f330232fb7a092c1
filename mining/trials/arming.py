"""Gives each new rule its trial, and then makes it a guard or offers that in Review."""

import hashlib
import logging
from contextlib import suppress

from django.conf import settings
from django.db.models import Q

from memories import projects
from memories.curation import review
from memories.errors import ConflictError, NotFoundError, UnreadableNoteError
from memories.exchange import syncing
from memories.models import Event, Memory, ProposalKind, TriedRule
from memories.notes.note import CONDITIONS, Note, SourceType
from memories.search import bans
from memories.vault import audit, succession, writer
from mining.lessons import evidence
from mining.lessons.decision import Speaker
from mining.models import Role
from mining.sessions import origins
from mining.trials import excuses, notices, replay, standing
from mining.trials.replay import Trial

logger = logging.getLogger(__name__)

_SESSIONS_PER_STOP = 5


def untried() -> list[Memory]:
    """Return the rules that could be guards, and have had no trial as they now stand."""
    if not settings.MEMEM.guard:
        return []
    has_keys = ~Q(**{key: [] for key in ("commands", "paths", *CONDITIONS)})
    candidates = Memory.objects.active().filter(has_keys, guard=False, self_armed=False, needs_review=False)
    tried = dict(TriedRule.objects.values_list("memory_id", "digest"))
    return [
        memory
        for memory in candidates
        if tried.get(memory.id) != _digest(memory)
        and _can_stop(memory.as_note())
        and not projects.is_project_excluded(memory.project_id)
        and not syncing.left_to_its_author(memory)
    ]


def settle(memories: list[Memory]) -> None:
    """Try these rules, and arm or offer each."""
    for memory, trial in zip(memories, replay.try_rules([each.as_note() for each in memories]), strict=True):
        # The mark comes first, so that a rule is never paid for twice.
        mark, is_first = TriedRule.objects.update_or_create(memory_id=memory.id, defaults={"digest": _digest(memory)})
        if _was_a_guard(memory):
            continue
        unless: list[str] = []
        if is_first and not _is_quiet(trial, memory) and (proposed := excuses.proposed(memory, trial)):
            [second] = replay.try_rules([proposed])
            if _is_quiet(second, memory) and excuses.keeps_refusals(trial, second):
                unless, trial = proposed.unless, second
        with suppress(ConflictError, NotFoundError, UnreadableNoteError):  # the user has changed it meanwhile
            mark.digest = _digest(_arm_or_offer(memory, trial, unless))
            mark.save()


def disarm(id: str, times: int) -> None:
    """Make a guard a watched rule again after it was overruled, unless it is the user who armed it."""
    memory = Memory.objects.active().filter(id=id, guard=True, self_armed=True).first()
    armings = Event.objects.filter(memory_id=id, before__guard=False, after__guard=True)
    if memory and not armings.exclude(actor=audit.MINER).exists():
        with audit.action(f"the unguarding of “{memory.title}”"), writer.change(audit.MINER) as change:
            change.update(memory, guard=False)
        notices.leave(memory, overruled=times)


def _arm_or_offer(memory: Memory, trial: Trial, unless: list[str]) -> Memory:
    arms = _is_quiet(trial, memory) and _is_the_users_standing_word(memory)
    with audit.action(f"the trial of “{memory.title}”"), writer.change(audit.MINER) as change:
        if arms or unless:
            fields = {"unless": unless or memory.unless, "guard": arms, "self_armed": arms}
            memory = change.update(memory, expected_hash=memory.file_hash, **fields)
    review.withdraw(ProposalKind.GUARD, memory)
    if arms:
        notices.leave(memory)
    else:
        review.propose(ProposalKind.GUARD, [memory], f"This rule is only watched. {trial.summary}")
    logger.info("Rule %s is %s. %s", memory.short_id, "now a guard" if arms else "offered as a guard", trial.summary)
    return memory


def _is_quiet(trial: Trial, memory: Memory) -> bool:
    """A break that the user refused, or that made them state the rule, is no history against it."""
    origin = origins.session_of(memory)
    stopped = {each.session for each in trial.breaks if not each.refused} - {origin.id if origin else ""}
    return len(stopped) * _SESSIONS_PER_STOP <= trial.sessions


def _is_the_users_standing_word(memory: Memory) -> bool:
    """The note's own keys are not proof enough: its quote must be in a turn that the user typed on this machine."""
    is_stated = memory.source_type == SourceType.MINED and memory.said_by == Speaker.USER and "habit" not in memory.tags
    session = origins.session_of(memory) if is_stated else None
    turn = evidence.locate(memory.evidence, session.dialogue().filter(role=Role.USER)) if session else None
    return turn is not None and standing.is_standing(memory.evidence, turn.text)


def _was_a_guard(memory: Memory) -> bool:
    """Return whether the user has turned its guard off, or undone its arming."""
    return Event.objects.filter(Q(before__guard=True) | Q(after__guard=True), memory_id=memory.id).exists()


def _can_stop(rule: Note) -> bool:
    only_reminds = rule.must_change and not (rule.must_run or rule.must_have or rule.must_not_have)
    return bans.is_checkable(rule) and not only_reminds


def _digest(memory: Memory) -> str:
    """Return what changes when the rule's checks do, or when it is said anew."""
    parts = [getattr(memory, key) for key in (*succession.RULE_KEYS, "project_id", "evidence", "said_by")]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

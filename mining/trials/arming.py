"""Guards that arm themselves: which rules become one after their trial, and telling the user."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import replace

from django.conf import settings
from django.db.models import Q
from pydantic import BaseModel

from memories import projects
from memories.curation import review
from memories.errors import ConflictError, NotFoundError, UnreadableNoteError
from memories.exchange import syncing
from memories.models import Event, Memory, ProposalKind, TriedRule
from memories.notes.note import CONDITIONS, Note, SourceType
from memories.search import bans
from memories.system import state
from memories.vault import audit, succession, writer
from mining.lessons import evidence
from mining.lessons.decision import Speaker
from mining.llm import gateway, routing
from mining.llm.backend import ModelError
from mining.llm.gateway import CallOrigin
from mining.models import Purpose, Role, Session
from mining.sessions import origins
from mining.trials import replay, standing
from mining.trials.replay import Trial

logger = logging.getLogger(__name__)

OVERRULINGS_TO_DISARM = 3
_SESSIONS_PER_STOP = 5
_FEWEST_ACCEPTED = 3  # breaks, before the model is asked for an exception
_MOST_SENT = 20
_MOST_EXCUSES = 3
# A notice waits as an empty file, so that a hook with nothing to say makes no query for it.
_NOTICES = "guard-notices"
_NEWS = {
    "armed": "[memem] now a guard: “{title}”. To take that back: {command} --off",
    "unarmed": "[memem] only watched, as many past sessions broke it: “{title}”. To guard it: {command}",
    "disarmed": "[memem] only watched again, as it kept being overruled: “{title}”. To guard it: {command}",
}


class Excuses(BaseModel):
    unless: list[str] = []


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
        if Event.objects.filter(Q(before__guard=True) | Q(after__guard=True), memory_id=memory.id).exists():
            continue  # the user has turned its guard off, or undone its arming
        unless: list[str] = []
        if is_first and not _is_quiet(trial, memory) and (proposed := _proposed_excuses(memory, trial)):
            [second] = replay.try_rules([replace(memory.as_note(), unless=proposed)])
            if _is_quiet(second, memory) and all(each in second.breaks for each in trial.breaks if each.refused):
                unless, trial = proposed, second
        with suppress(ConflictError, NotFoundError, UnreadableNoteError):  # the user has changed it meanwhile
            mark.digest = _digest(_arm_or_offer(memory, trial, unless))
            mark.save()


def armed_itself(id: str) -> bool:
    """Return whether the note is a guard that the user never asked for."""
    armings = Event.objects.filter(memory_id=id, before__guard=False, after__guard=True)
    is_guard = Memory.objects.active().filter(id=id, guard=True, self_armed=True).exists()
    return is_guard and not armings.exclude(actor=audit.MINER).exists()


def disarm(id: str) -> None:
    """Make a guard that armed itself a watched rule again."""
    memory = Memory.objects.get(id=id)
    with audit.action(f"the unguarding of “{memory.title}”"), writer.change(audit.MINER) as change:
        change.update(memory, guard=False)
    _leave_notice(memory, "disarmed")


def take_notices() -> list[str]:
    """Return the lines that wait to tell the user of a guard, if they are still true. Each is returned once."""
    lines = []
    for file in sorted(state.path(_NOTICES).glob("*armed")):
        with suppress(FileNotFoundError, Memory.DoesNotExist):  # another hook has taken it, or the note has changed
            file.unlink()
            memory = Memory.objects.active().get(key=int(file.stem), guard=file.suffix == ".armed")
            lines.append(_NEWS[file.suffix[1:]].format(title=memory.title, command=f"memem guard {memory.short_id}"))
    return lines


def _leave_notice(memory: Memory, news: str) -> None:
    state.path(_NOTICES).mkdir(mode=0o700, exist_ok=True)
    (state.path(_NOTICES) / f"{memory.key}.{news}").touch(mode=0o600)


def _proposed_excuses(memory: Memory, trial: Trial) -> list[str]:
    """Ask the model for the exception that the user makes to a rule. One that they wrote is left as it is."""
    if memory.source_type == SourceType.USER or memory.unless or not memory.commands:
        return []
    route = routing.of_note(memory.project_id, memory.source_session)
    sessions = Session.objects.in_bulk({each.session for each in trial.breaks})
    sendable = {id: session.project_id for id, session in sessions.items() if routing.of_session(session) == route}
    breaks = [each for each in trial.breaks if each.session in sendable][-_MOST_SENT:]
    if sum(not each.refused for each in breaks) < _FEWEST_ACCEPTED:
        return []
    data = {
        "rule": f"{memory.title}\n{memory.content[:1000]}",
        "breaks": [{"call": each.call, "refused": each.refused, "said_next": each.said_next} for each in breaks],
    }
    origin = CallOrigin([memory.project_id, *sendable.values()], route)
    try:
        reply = gateway.ask(Purpose.UNLESS, data, Excuses, origin=origin)
    except ModelError as error:
        logger.warning("Rule %s is given no exception: %s", memory.short_id, error)
        return []
    # An excuse must be in some call, and not in the rule's own command, where it would excuse all.
    calls, commands = "\n".join(each.call for each in breaks).casefold(), "\n".join(memory.commands).casefold()
    usable = evidence.usable_triggers(reply.unless)
    return [each for each in usable if each.casefold() in calls and each.casefold() not in commands][:_MOST_EXCUSES]


def _arm_or_offer(memory: Memory, trial: Trial, unless: list[str]) -> Memory:
    is_stated = _is_the_users_standing_word(memory)
    arms = is_stated and _is_quiet(trial, memory)
    with audit.action(f"the trial of “{memory.title}”"), writer.change(audit.MINER) as change:
        if arms or unless:
            fields = {"unless": unless or memory.unless, "guard": arms, "self_armed": arms}
            memory = change.update(memory, expected_hash=memory.file_hash, **fields)
    review.withdraw(ProposalKind.GUARD, memory)
    if is_stated:
        _leave_notice(memory, "armed" if arms else "unarmed")
    if not arms:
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


def _can_stop(rule: Note) -> bool:
    only_reminds = rule.must_change and not (rule.must_run or rule.must_have or rule.must_not_have)
    return bans.is_checkable(rule) and not only_reminds


def _digest(memory: Memory) -> str:
    """Return what changes when the rule's checks do, or when it is said anew."""
    parts = [getattr(memory, key) for key in (*succession.RULE_KEYS, "project_id", "evidence", "said_by")]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

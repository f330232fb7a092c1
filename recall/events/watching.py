"""Watches the user's rules as an agent works: stops a call that breaks a guard, and reminds of any other rule."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path

from django.conf import settings
from django.db.models import Q

from memories.checks import outcomes
from memories.checks.rules import Checkout, RuleCheck, Work, judge_call
from memories.checks.steps import Call, Step
from memories.curation.branches import BranchView
from memories.models import Memory, Revision
from memories.notes.note import CONDITIONS, GENERAL, Note
from memories.projects import scope_of
from memories.search import bans
from memories.system import deferred
from mining.llm import routing
from mining.sources import tool_uses
from mining.sources.turns import MEMEM_MARK
from mining.trials import arming, orders
from recall import deliveries, rule_log
from recall.events.hook_context import HookContext
from recall.events.protocol import Finished, HookAnswer, Prompted
from recall.framing import FramedText
from recall.models import RuleOutcome, Trigger

_STOPPED = "memem guard: this call was stopped, as it breaks a rule of the user's"
_HOW_TO_OVERRULE = "Follow the rule. If the call is right all the same, make the same call again, and it will run."
_BROKEN = "memem: that call broke a rule of the user's. Put it right if you can, and keep the rule from now on"
_UNFINISHED = "memem: a rule of the user's is not met yet. Meet it now, or tell the user why you did not"


def before(hook: HookContext, call: Call) -> str:
    """Judge a call that is about to run, and return the reason to stop it, if there is one."""
    window, work = hook.window, _work(hook)
    steps = call.steps(hook.origin.cwd)
    due = [each for each in judge(hook, steps, work.steps) if not _was_asked_for(hook, each, steps)]
    # What makes it the same call again. After another edit, a rule about edits is broken anew.
    edits = work.edit_count if any(each.rule.must_run for each in due) else 0
    name = hashlib.sha256(f"{replace(call, id='')!r} {edits}".encode(errors="replace")).hexdigest()[:16]
    if stopping := [each for each in due if each.stops and not _has_read_why(hook, call, (name, each.rule.id))]:
        reason = _explained(hook, _STOPPED, stopping, _HOW_TO_OVERRULE)
        hook.log_delivery(Trigger.GUARD, call.shown, reason, call=name)
        for each in stopping:
            _count(hook, each, RuleOutcome.STOPPED)
            window.stopped[name, each.rule.id] = call.id
            hook.tell_user("stopped", [each.rule.title])
        return reason.text.replace("\n", " ", 1)  # Claude Code shows the user only the first line
    for each in due:
        # A stop is overruled once, however often its call then runs.
        if each.stops and (name, each.rule.id) not in window.overruled:
            window.overruled.add((name, each.rule.id))
            _count(hook, each, RuleOutcome.OVERRULED)
            continue
        _count(hook, each, RuleOutcome.BROKEN)
        # A break is told once, and again only after the rule has been kept. A ban comes up by its trigger.
        if not each.wrong:
            window.reminded.discard(each.rule.id)
        elif each.rule.has_conditions and not each.stops and each.rule.id not in window.reminded:
            window.reminded.add(each.rule.id)
            window.to_remind.append(each)
    if call.edits:  # no hook follows an edit
        work.add(steps)
    return ""


def after(hook: HookContext, call: Call, output: str, *, failed: bool) -> None:
    """Keep what a call has done, for the rules that depend on it."""
    _work(hook).add(outcomes.as_done(call, hook.origin.cwd, output, failed=failed))


def remind(hook: HookContext, call: Call) -> None:
    """Give the agent the rules that its call broke."""
    broken, hook.window.to_remind = hook.window.to_remind, []
    if broken:
        hook.deliver(Trigger.BROKEN, call.shown, _explained(hook, _BROKEN, broken))
    for each in broken:
        hook.tell_user("rule broken", [each.rule.title])


def at_finish(hook: HookContext, event: Finished) -> HookAnswer:
    """Judge the end of a turn that changed files. A guard sends the agent back, once; any other rule tells the user."""
    work = _work(hook)
    work.prompt = ""  # the next turn may be one that nobody asked for, such as a scheduled one
    changed = work.changed
    due = judge(hook, work.end_turn(), work.steps)
    stopping = [each for each in due if each.stops]
    outcome = RuleOutcome.OVERRULED if work.sent_back else RuleOutcome.BROKEN
    answer = HookAnswer()
    if unmet := [f"{each.rule.title} ({each.wrong})" for each in due if each.wrong]:
        answer = HookAnswer(message=f"{MEMEM_MARK} rule not met: {'; '.join(unmet)}")
    # With no person there, a program would take the reply to memem for its answer.
    if stopping and not (work.sent_back or event.is_retry) and event.is_attended(hook.origin):
        work.sent_back, work.changed = True, changed  # so that the next finish is judged too
        outcome = RuleOutcome.STOPPED
        reason = _explained(hook, _UNFINISHED, stopping)
        hook.log_delivery(Trigger.FINISH, "", reason)
        answer = replace(answer, sends_back=f"{MEMEM_MARK} {reason.text}")
    for each in due:
        _count(hook, each, outcome if each.stops else RuleOutcome.BROKEN)
    return answer


def on_prompt(hook: HookContext, event: Prompted) -> None:
    work = _work(hook)
    # A subagent is prompted by the agent.
    work.prompt = event.text if event.stands_alone and not hook.origin.subagent else ""
    work.sent_back, work.changed = False, set()
    # An overruling lasts for its turn. A stop that waits for the user's word can still be overruled in this one.
    while hook.window.overruled:
        hook.window.stopped.pop(hook.window.overruled.pop(), None)


def is_watched(memory: Memory) -> bool:
    """Return whether the note speaks only when it is broken, and not whenever its command or file comes up."""
    return settings.MEMEM.guard and any(getattr(memory, key) for key in CONDITIONS)


def judge(hook: HookContext, steps: list[Step], history: list[Step]) -> list[RuleCheck]:
    """Judge each step by the rules of the repository that it acts on. Outside any, the session's own rules hold."""
    rules = _rules()

    @cache
    def checkout_at(folder: Path) -> Checkout:
        scope = hook.scope
        if str(folder) != hook.origin.cwd:
            found = scope_of(str(next(filter(os.path.isdir, (folder, *folder.parents)))), claim=False)
            scope = found if found.in_repository else scope
        projects, view = {*scope.projects, GENERAL}, BranchView(scope)
        holding = [rule for memory, rule in rules if memory.project_id in projects and view.holds(memory)]
        return Checkout(scope.root, scope.branch, holding)

    return judge_call(steps, history, checkout_at) if rules else []


def _rules() -> list[tuple[Memory, Note]]:
    return _rules_at(settings.MEMEM.dir, Revision.current()) if settings.MEMEM.guard else []


@lru_cache(maxsize=1)
def _rules_at(state_dir: Path, revision: int) -> list[tuple[Memory, Note]]:
    may_be_a_ban = Q(kind__in=bans.RULE_KINDS) & ~Q(commands=[], paths=[])
    found = Memory.objects.active().filter(may_be_a_ban | ~Q(guard=False, **{key: [] for key in CONDITIONS}))
    return [(memory, rule) for memory in found if bans.is_checkable(rule := memory.as_note())]


def _work(hook: HookContext) -> Work:
    """Return what the session has done. What it did before this server started is taken from its transcript."""
    origin = hook.origin
    work = deliveries.window(origin.session).work
    if not work.is_known and origin.transcript and any(rule.must_run or rule.must_change for _, rule in _rules()):
        with suppress(OSError):  # a new session has no transcript yet
            for use in tool_uses.in_session(origin.agent.name, Path(origin.transcript)):
                work.add(use.as_done(origin.cwd))
        work.end_turn()
    work.is_known = True
    return work


def _was_asked_for(hook: HookContext, judgement: RuleCheck, steps: list[Step]) -> bool:
    """Return whether the user's latest word lifts a guard that armed itself. One that the user armed always stops."""
    if not judgement.stops or not all(step.folder.is_relative_to(hook.origin.cwd) for step in steps):
        return False
    return orders.asks_for(_work(hook).prompt, judgement, steps) and arming.armed_itself(judgement.rule.id)


def _has_read_why(hook: HookContext, call: Call, stop: tuple[str, str]) -> bool:
    """Return whether this call was stopped before, in an earlier reply."""
    return stop in hook.window.stopped and not hook.origin.agent.in_one_reply(hook.window.stopped[stop], call.id)


def _count(hook: HookContext, judgement: RuleCheck, if_wrong: RuleOutcome) -> None:
    if hook.window.logged:
        hook.mark_in_use([judgement.rule.id])
        outcome = if_wrong if judgement.wrong else RuleOutcome.KEPT
        record = partial(rule_log.record_outcome, judgement.rule.id, hook.window.session, hook.scope.project, outcome)
        deferred.submit(record)


def _explained(hook: HookContext, heading: str, broken: list[RuleCheck], ending: str = "") -> FramedText:
    frame = hook.new_frame(heading, preface=False)
    if ending:
        frame.add_text(ending)
    wrong = {each.rule.id: each.wrong for each in broken}
    for memory in Memory.objects.filter(id__in=wrong):
        if _is_on_another_route(hook, memory):
            frame.add_text(f"[{memory.short_id}] is a rule of the repository that this acts on; ask the user.")
            frame.listed.append(memory.id)
        else:
            frame.add_whole_or_title(memory, lead=f"What is wrong: {wrong[memory.id]}.\n")
    return frame.render()


def _is_on_another_route(hook: HookContext, memory: Memory) -> bool:
    """Return whether the rule's text has never been to this session's endpoint."""
    if memory.project_id in hook.projects:
        return False
    ours, theirs = routing.of_project(hook.scope.project), routing.of_project(memory.project_id)
    return bool(ours and theirs) and not routing.is_on(ours, memory.project_id)

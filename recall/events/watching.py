"""Watches the user's rules as an agent works: stops a call that breaks a guard, and reminds of any other rule."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from django.conf import settings
from django.db.models import Q

from memories.checks import steps
from memories.checks.rules import FINISH, Checkout, Judgement, Work, judge
from memories.checks.steps import Call, Step
from memories.curation.checked_out import BranchView
from memories.models import Memory, Revision
from memories.notes.note import CONDITIONS, GENERAL, Note
from memories.projects import Scope, scope_of
from memories.search import bans
from memories.system import deferred
from mining.llm import routing
from mining.sources import tool_uses
from mining.sources.turns import MEMEM_MARK
from recall import deliveries, rule_log
from recall.events.hook_context import HookContext
from recall.events.protocol import Finished, HookAnswer
from recall.framing import FramedText
from recall.models import RuleOutcome, Trigger

_STOPPED = "memem guard: this call was stopped, as it breaks a rule of the user's"
_HOW_TO_OVERRULE = "Follow the rule. If the call is right all the same, make the same call again, and it will run."
_BROKEN = "memem: that call broke a rule of the user's. Put it right if you can, and keep the rule from now on"
_UNFINISHED = "memem: a rule of the user's is not met yet. Meet it now, or tell the user why you did not"


@dataclass(frozen=True)
class DueRule:
    """A rule that a call was judged by."""

    memory: Memory
    judgement: Judgement

    @property
    def stops(self) -> bool:
        return bool(self.judgement.wrong) and self.memory.guard and self.judgement.may_stop


def before(hook: HookContext, call: Call) -> str:
    """Judge a call that is about to run, and return the reason to stop it, if there is one."""
    work = _work(hook)
    done = steps_of(call, hook.origin.cwd)
    due = judge_steps(hook, done, work.steps)
    name = _name_of(call, due, work)
    stopping = [each for each in due if each.stops and not _is_overruled(hook, call, name, each.memory)]
    if stopping:
        _count(hook, stopping, RuleOutcome.STOPPED)
        reason = _explained(hook, _STOPPED, stopping, _HOW_TO_OVERRULE)
        hook.log_delivery(Trigger.GUARD, _cause(call), reason, call=name)
        hook.window.stopped |= {(name, each.memory.id): call.id for each in stopping}
        hook.tell_user("stopped", [each.memory.title for each in stopping])
        return reason.text
    for each in due:
        if each.stops:  # a stop is overruled once, however often its call then runs
            is_again = (name, each.memory.id) in hook.window.overruled
            _count(hook, [each], RuleOutcome.BROKEN if is_again else RuleOutcome.OVERRULED)
            hook.window.overruled.add((name, each.memory.id))
    _tally(hook, [each for each in due if not each.stops])
    if call.edits:  # no hook follows an edit
        work.add(done)
    return ""


def after(hook: HookContext, call: Call, output: str, *, failed: bool) -> None:
    """Keep what a call has done, for the rules that depend on it."""
    if settings.MEMEM.guard and not (call.edits and failed):
        done = steps_of(call, hook.origin.cwd)
        _work(hook).add(steps.as_done(done, call.command, output, failed=failed or call.in_background))


def remind(hook: HookContext, call: Call) -> None:
    """Give the agent the rules that its call broke."""
    broken = [DueRule(memory, Judgement(wrong)) for memory, wrong in hook.window.to_remind]
    hook.window.to_remind = []
    if broken:
        hook.deliver(Trigger.BROKEN, _cause(call), _explained(hook, _BROKEN, broken))
        hook.tell_user("rule broken", [each.memory.title for each in broken])


def at_finish(hook: HookContext, event: Finished) -> HookAnswer:
    """Judge the end of a turn that changed files. A guard sends the agent back, once; any other rule tells the user."""
    work = _work(hook)
    changed, work.changed_in_turn = work.changed_in_turn, set()
    scopes = {_scope_at(hook, folder) for folder in changed}
    due = {each.memory.id: each for scope in scopes for each in _judge_step(FINISH, work.steps, scope)}
    stopping = [each for each in due.values() if each.stops and not (work.sent_back or event.is_retry)]
    if stopping and not event.is_attended(hook.origin):  # a program would take the reply to memem for its answer
        stopping = []
    for each in due.values():
        if each.stops and work.sent_back:
            _count(hook, [each], RuleOutcome.OVERRULED)
        elif each not in stopping:
            _count(hook, [each], RuleOutcome.BROKEN if each.judgement.wrong else RuleOutcome.KEPT)
    unmet = [f"{each.memory.title} ({each.judgement.wrong})" for each in due.values() if each.judgement.wrong]
    message = f"{MEMEM_MARK} rule not met: {'; '.join(unmet)}" if unmet else ""
    if not stopping:
        return HookAnswer(message=message)
    work.sent_back, work.changed_in_turn = True, changed  # so that the next finish is judged too
    _count(hook, stopping, RuleOutcome.STOPPED)
    reason = _explained(hook, _UNFINISHED, stopping)
    hook.log_delivery(Trigger.FINISH, "", reason)
    return HookAnswer(message=message, sends_back=f"{MEMEM_MARK} {reason.text}")


def on_prompt(hook: HookContext) -> None:
    work = _work(hook)
    work.sent_back, work.changed_in_turn = False, set()
    # An overruling lasts for its turn. A stop that waits for the user's word can still be overruled in this one.
    window = hook.window
    window.stopped = {key: call_id for key, call_id in window.stopped.items() if key not in window.overruled}
    window.overruled = set()


def is_watched(memory: Memory) -> bool:
    """Return whether the note speaks only when it is broken, and not whenever its command or file comes up."""
    return settings.MEMEM.guard and any(getattr(memory, key) for key in CONDITIONS)


def steps_of(call: Call, cwd: str) -> list[Step]:
    folder = Path(cwd or "/", call.folder)
    if call.mcp_tool:
        return [steps.of_mcp_call(call.mcp_tool, call.arguments, folder)]
    edits = [steps.of_edit(name, call.added.get(name, ""), folder) for name in call.edits]
    return [*edits, *steps.of_line(call.command, folder)]


def judge_steps(hook: HookContext, done: list[Step], history: list[Step]) -> list[DueRule]:
    """Return each rule that was due at one of a call's steps, with its first break if there was one."""
    if not _rules_by_project():
        return []
    due: dict[str, DueRule] = {}
    earlier = list(history)
    scope_at = lru_cache(partial(_scope_at, hook))
    for step in done:
        folders = {step.folder, *(file.parent for file in step.changes)}
        for scope in set(map(scope_at, folders)):
            for each in _judge_step(step, earlier, scope):
                if each.memory.id not in due or not due[each.memory.id].judgement.wrong:
                    due[each.memory.id] = each
        earlier.append(step)
    return list(due.values())


def _judge_step(step: Step, history: list[Step], scope: Scope) -> list[DueRule]:
    checkout = Checkout(scope.root, scope.branch)
    rules = _rules_by_project()
    due = []
    for project in {*scope.projects, GENERAL}:
        for memory, rule in rules.get(project, []):
            judgement = judge(rule, step, history, checkout)
            if judgement and BranchView(scope).holds(memory):
                due.append(DueRule(memory, judgement))
    return due


def _scope_at(hook: HookContext, folder: Path) -> Scope:
    """Return the repository that is acted on. Outside any, the session's own rules hold."""
    if str(folder) == hook.origin.cwd:
        return hook.scope
    existing = next(filter(os.path.isdir, (folder, *folder.parents)), folder)
    scope = scope_of(str(existing), claim=False)
    return scope if scope.in_repository else hook.scope


def _rules_by_project() -> dict[str, list[tuple[Memory, Note]]]:
    return _rules_at(settings.MEMEM.dir, Revision.current()) if settings.MEMEM.guard else {}


@lru_cache(maxsize=1)
def _rules_at(state_dir: Path, revision: int) -> dict[str, list[tuple[Memory, Note]]]:
    found: dict[str, list[tuple[Memory, Note]]] = {}
    may_be_a_ban = Q(kind__in=bans.RULE_KINDS) & ~Q(commands=[], paths=[])
    for memory in Memory.objects.active().filter(may_be_a_ban | ~Q(guard=False, **{key: [] for key in CONDITIONS})):
        if bans.is_checkable(rule := memory.as_note()):
            found.setdefault(memory.project_id, []).append((memory, rule))
    return found


def _work(hook: HookContext) -> Work:
    """Return what the session has done, its subagents included."""
    work = deliveries.window(hook.origin.session).work
    if not work.is_known:
        work.is_known = True
        _read_earlier_work(hook, work)
    return work


def _read_earlier_work(hook: HookContext, work: Work) -> None:
    """Take from the transcript what the session did before this server started, if any rule depends on that."""
    origin = hook.origin
    rules = [rule for found in _rules_by_project().values() for _, rule in found]
    if not origin.transcript or not any(rule.must_run or rule.must_change for rule in rules):
        return
    with suppress(OSError):  # a new session has no transcript yet
        for use in tool_uses.in_session(origin.agent.name, Path(origin.transcript)):
            if use.took_effect:
                work.add(steps.as_done(use.as_steps(origin.cwd), use.command, use.output, failed=use.failed))
    work.changed_in_turn = set()


def _name_of(call: Call, due: list[DueRule], work: Work) -> str:
    """Return what makes it the same call again. After another edit, a rule about edits is broken anew."""
    edits = work.edit_count if any(each.memory.must_run for each in due) else 0
    return hashlib.sha256(f"{replace(call, id='')!r} {edits}".encode(errors="replace")).hexdigest()[:16]


def _is_overruled(hook: HookContext, call: Call, name: str, memory: Memory) -> bool:
    """Return whether this call was stopped before, in an earlier reply, so that the agent has read the reason."""
    if (name, memory.id) not in hook.window.stopped:
        return False
    return not hook.origin.agent.in_one_reply(hook.window.stopped[name, memory.id], call.id)


def _tally(hook: HookContext, due: list[DueRule]) -> None:
    """Count rules that stop nothing. A break is told once, and again only after the rule has been kept."""
    window = hook.window
    for each in due:
        if not each.judgement.wrong:
            window.reminded.discard(each.memory.id)
        elif each.memory.id not in window.reminded and is_watched(each.memory):  # a ban comes up by its trigger
            window.reminded.add(each.memory.id)
            window.to_remind.append((each.memory, each.judgement.wrong))
        _count(hook, [each], RuleOutcome.BROKEN if each.judgement.wrong else RuleOutcome.KEPT)


def _count(hook: HookContext, due: Iterable[DueRule], outcome: RuleOutcome) -> None:
    ids = [each.memory.id for each in due]
    if ids and hook.window.logged:
        hook.mark_in_use(ids)
        deferred.submit(partial(rule_log.record, ids, hook.window.session, hook.scope.project, outcome))


def _explained(hook: HookContext, heading: str, broken: list[DueRule], ending: str = "") -> FramedText:
    frame = hook.new_frame(heading, preface=False)
    if ending:
        frame.add_text(ending)
    for each in broken:
        if _is_on_another_route(hook, each.memory):
            frame.add_text(f"[{each.memory.short_id}] is a rule of the repository that this acts on; ask the user.")
            frame.listed.append(each.memory.id)
        else:
            frame.add_whole_or_title(each.memory, lead=f"What is wrong: {each.judgement.wrong}.\n")
    return frame.render()


def _is_on_another_route(hook: HookContext, memory: Memory) -> bool:
    """Return whether the rule's text has never been to this session's endpoint."""
    if memory.project_id in hook.projects:
        return False
    ours, theirs = routing.of_project(hook.scope.project), routing.of_project(memory.project_id)
    return bool(ours and theirs) and not routing.is_on(ours, memory.project_id)


def _cause(call: Call) -> str:
    return call.command or ", ".join(call.edits) or call.mcp_tool

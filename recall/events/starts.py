"""Answers the start of a context: a session's, a subagent's, or what is left after compaction."""

import threading
from collections import deque

from memories.models import Memory, Revision
from recall import deliveries, session_start
from recall.events import continuity, new_rules
from recall.events.hook_context import HookContext
from recall.events.protocol import Delegated, Ended, Start, SubagentStarted
from recall.framing import FramedText
from recall.models import Trigger

_tasks: deque[Delegated] = deque(maxlen=100)  # whose subagents have yet to start, oldest first
_tasks_lock = threading.Condition()
_TURN_SECONDS = 0.9  # under the hook's patience
_cleared: dict[str, str] = {}  # by folder, the session whose successor is about to start


def on_start(hook: HookContext, how: Start) -> None:
    if how == Start.CLEAR:
        hook.window.briefed = False
        hook.window.follows = _cleared.pop(hook.origin.cwd, "")
    if hook.origin.agent.is_one_shot(hook.origin):  # the list comes after its prompt, or resuming would drop both
        hook.window.clear()
        hook.window.started = False
    elif how in (Start.CLEAR, Start.COMPACT):
        hook.window.clear()
        hook.deliver(Trigger.RESET, how, _opening_text(hook, with_last_work=how == Start.CLEAR))
        new_rules.give(hook, Revision.current())
    elif not hook.window.started:
        hook.deliver(Trigger.START, how, _opening_text(hook, with_last_work=how == Start.NEW))


def on_end(event: Ended) -> None:
    if event.cleared:
        _cleared[event.origin.cwd] = event.origin.session
    if event.forgets:
        window = deliveries.window(event.origin.session)
        window.clear()
        window.started = False


def make_up_for_start(hook: HookContext) -> None:
    """Give the start list now, if the server was not up in time for the context's start."""
    if not hook.window.started:
        hook.deliver(Trigger.LATE_START, "", _opening_text(hook, with_last_work=not hook.origin.subagent))


def on_delegation(event: Delegated) -> None:
    """Keep the task for its subagent, whose own start does not say what it is."""
    with _tasks_lock:
        # Subagents of one kind that start together cannot be told apart, so each waits for the one before to start.
        _tasks_lock.wait_for(lambda: not any(_is_twin(each, event) for each in _tasks), _TURN_SECONDS)
        _tasks.append(event)


def _is_twin(one: Delegated, other: Delegated) -> bool:
    return (one.origin.session, one.kind) == (other.origin.session, other.kind)


def drop_waiting_tasks(session: str) -> None:
    """Forget the session's tasks. One whose subagent has not started by the user's next prompt was refused."""
    with _tasks_lock:
        for task in [each for each in _tasks if each.origin.session == session]:
            _tasks.remove(task)


def on_subagent_start(hook: HookContext, event: SubagentStarted) -> None:
    if task := _take_task(event):
        fitting = [each.memory for each in hook.rank(task) if each.passes and hook.is_needed(each.memory)]
        hook.mark_in_use(memory.id for memory in fitting)
        hook.deliver_notes(Trigger.TASK, task, fitting)
    if not hook.window.started:
        hook.deliver(Trigger.START, event.kind, _opening_text(hook, with_last_work=False))
    new_rules.give(hook, Revision.current())


def _take_task(event: SubagentStarted) -> str:
    with _tasks_lock:
        tasks = [each for each in _tasks if each.origin.session == event.origin.session]
        by_id = [each for each in tasks if event.call_id and each.call_id == event.call_id]
        by_kind = [each for each in tasks if each.kind in (event.kind, "")]
        found = by_id or by_kind
        if not found:
            return ""
        _tasks.remove(found[0])
        _tasks_lock.notify_all()
        return found[0].task


def _opening_text(hook: HookContext, *, with_last_work: bool) -> FramedText:
    room = hook.room
    if with_last_work:
        continuity.tell_last_work(hook)
    listing = hook.new_frame(session_start.HEADING)

    def is_wanted(memory: Memory) -> bool:
        return hook.is_needed(memory) and hook.is_for_here(memory)

    return session_start.start_list(listing, hook.projects, is_wanted, taken=room - hook.room)

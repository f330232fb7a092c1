"""The start of a context: a session's, a subagent's, or what is left after compaction."""

import threading
from collections import deque

from recall import deliveries, session_start
from recall.framing import Context
from recall.models import Trigger
from recall.moments import continuity
from recall.moments.events import Delegated, Ended, Start, SubagentStarted
from recall.moments.place import Place

_tasks: deque[Delegated] = deque(maxlen=100)  # whose subagents have yet to start, oldest first
_tasks_lock = threading.Lock()
_cleared: dict[str, str] = {}  # by folder, the session whose successor is about to start


def on_start(place: Place, how: Start) -> None:
    if how == Start.CLEAR:
        place.window.briefed = False
        place.window.follows = _cleared.pop(place.origin.cwd, "")
    if how in (Start.CLEAR, Start.COMPACT):
        place.window.empty()
        place.give(Trigger.RESET, how, _list(place, with_last_work=how == Start.CLEAR))
    elif not place.window.started:
        place.give(Trigger.START, how, _list(place, with_last_work=how == Start.NEW))


def on_end(event: Ended) -> None:
    if event.cleared:
        _cleared[event.origin.cwd] = event.origin.session
    if event.forgets:
        window = deliveries.window(event.origin.session[:200])
        window.empty()
        window.started = False


def make_up_for_start(place: Place) -> None:
    """The server may not have been up in time for the context's start."""
    if not place.window.started:
        place.give(Trigger.LATE_START, "", _list(place, with_last_work=not place.origin.subagent))


def on_delegation(event: Delegated) -> None:
    """A subagent's own start does not say what its task is."""
    with _tasks_lock:
        _tasks.append(event)


def drop_waiting_tasks(session: str) -> None:
    """A task whose subagent has not started by the user's next prompt was refused."""
    with _tasks_lock:
        for task in [each for each in _tasks if each.origin.session == session]:
            _tasks.remove(task)


def on_subagent_start(place: Place, event: SubagentStarted) -> None:
    if task := _take_task(event):
        fitting = [each.memory for each in place.rank(task) if each.passes and place.lacks(each.memory)]
        place.report(memory.id for memory in fitting)
        place.give_notes(Trigger.TASK, task, fitting)
    if not place.window.started:
        place.give(Trigger.START, event.kind, _list(place, with_last_work=False))


def _take_task(event: SubagentStarted) -> str:
    with _tasks_lock:
        tasks = [each for each in _tasks if each.origin.session == event.origin.session]
        by_id = [each for each in tasks if event.call_id and each.call_id == event.call_id]
        by_kind = [each for each in tasks if each.kind in (event.kind, "")]
        found = by_id or by_kind
        if not found:
            return ""
        _tasks.remove(found[0])
        return found[0].task


def _list(place: Place, *, with_last_work: bool) -> Context:
    room = place.room
    if with_last_work:
        continuity.tell_last_work(place)
    listing = place.frame(session_start.HEADING)
    return session_start.start_list(listing, place.projects, place.lacks, taken=room - place.room)

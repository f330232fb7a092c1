"""A session's first briefing. It is the only model call that a user waits for, so it has a deadline."""

import logging
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Literal

from django.conf import settings
from django.db import connection

from memories import projects
from memories.curation import review
from memories.exchange import playbooks
from memories.models import Memory
from memories.safety.injection import injection_reason
from memories.search import semantic
from memories.search.query import understand
from mining import health
from mining.llm import gateway, ledger, routing
from mining.llm.backend import ModelError
from mining.llm.gateway import Obstacle
from mining.llm.route import Route
from mining.models import Outcome, Purpose
from recall import framing
from recall.framing import Frame
from recall.ranking import Ranked
from recall.transcripts import search_transcripts

logger = logging.getLogger(__name__)

DEADLINE_SECONDS = 8
MAX_TIMEOUTS = 3
TOO_SLOW = f"the model timed out {MAX_TIMEOUTS} times in a row"
_AT_ONCE = 4
_WORTH_A_LOOK = 0.1  # the model can judge doubtful memories, which the gate alone must leave out
MAX_MEMORIES = 8
_FEWEST_TO_SUM_UP = 3  # one or two notes are their own briefing
_MAX_REPLY_BYTES = 3200  # about 800 tokens, in English or Chinese
_CITED = re.compile(r"[\[(]([0-9a-f]{8})[]),]")
_NOTHING = re.compile(r"(?i)\W*none\W*(?:\n|$)")
_CAUSES: dict[str, str] = {
    Obstacle.NO_MODEL: "claude CLI missing",
    Obstacle.NO_ROUTE: "the session's endpoint or key is not known",
    Obstacle.CAPPED: "daily cap reached",
    Obstacle.LIMIT: "usage limit",
    Obstacle.LOGGED_OUT: "{backend} logged out",
    Obstacle.DENIED: "model access denied",
    Obstacle.OFFLINE: "the model cannot be reached",
    Obstacle.DOWN: "the API is failing",
}

_pool = ThreadPoolExecutor(_AT_ONCE, "briefing")
_slots = threading.BoundedSemaphore(_AT_ONCE)


@dataclass(frozen=True)
class Briefing:
    text: str
    ids: list[str]
    assembly: Literal["model", "local"]


def assemble(
    prompt: str,
    project: str | None,
    ranked: list[Ranked],
    is_wanted: Callable[[Memory], bool],
    frame: Frame,
    *,
    route: Route | None = None,
    local: bool = False,
) -> Briefing:
    """Have the model write the briefing if it can and may, and otherwise give the memories that pass the gate."""
    deadline = time.monotonic() + DEADLINE_SECONDS - 0.5  # the rest is for the search, and the hook's way back
    sure = [each.memory for each in ranked if each.passes and is_wanted(each.memory)]
    # A model might leave out that a note is disputed.
    disputed = [each.memory for each in ranked if review.dispute_warning(each.memory, frame.project)]
    local = local or len(sure) < _FEWEST_TO_SUM_UP or any(memory in disputed for memory in sure)
    local = local or bool(project and projects.is_project_excluded(project))

    def may_send(memory: Memory) -> bool:
        return _may_send(route, memory.project_id, memory.source_session)

    if sure and not local and not obstacle(route) and all(map(may_send, sure)):
        likely = [each.memory for each in ranked if each.confidence >= _WORTH_A_LOOK and not each.passes]
        likely = [memory for memory in likely if memory not in disputed]
        offered = [*sure, *(memory for memory in likely if may_send(memory) and is_wanted(memory))]
        # The model's own deadline leaves time to put a timeout in the ledger.
        call = partial(_call_model, prompt, project, offered[:MAX_MEMORIES], route, deadline - 0.5)
        reply = _reply_by(deadline, call)
        if written := _from_reply(reply, offered, sure, frame):
            return written
    for memory in sure:
        frame.add_whole(memory)
    return Briefing(frame.render().text, frame.ids, "local")


def obstacle(route: Route | None = None) -> str:
    """Return why briefings are local now: "setting", TOO_SLOW, one of the gateway's reasons, or "" if they are not."""
    if settings.MEMEM.assembly == "local" or not ledger.is_consent_known():
        return "setting"
    return gateway.obstacle(Purpose.BRIEFING, route) or (TOO_SLOW if is_too_slow() else "")


def is_too_slow() -> bool:
    """Return whether today's latest briefings all timed out. Calls that waited at the same time count as one."""
    if settings.MEMEM.assembly == "local":
        return False
    calls = ledger.today().filter(purpose=Purpose.BRIEFING).exclude(outcome=Outcome.STARTED)
    moments = 0
    later_start = None
    for outcome, started, seconds in calls.order_by("-started").values_list("outcome", "started", "seconds"):
        if outcome != Outcome.TIMEOUT:
            break
        if later_start is None or started + timedelta(seconds=seconds) <= later_start:
            moments += 1
        later_start = started
    return moments >= MAX_TIMEOUTS


def assembly_state(route: Route | None = None) -> str:
    """Return how briefings are made now, in words that follow "assembly" in the banner."""
    route = route or routing.usual()
    reason = obstacle(route) or (Obstacle.LOGGED_OUT if health.is_logged_out(route) else "")
    if reason == TOO_SLOW:
        return f"local for today ({TOO_SLOW})"
    if reason not in _CAUSES:
        return "local" if reason else "OK"
    fallback = "local recall" if semantic.describe().semantic == "on" else "FTS-only recall"
    backend = gateway.backend_for(route)
    return f"degraded ({_CAUSES[reason].format(backend=backend.name if backend else 'claude')} — {fallback})"


def _may_send(route: Route | None, project: str, session: str) -> bool:
    return not projects.is_project_excluded(project) and routing.may_send(route, project, session)


def _reply_by(deadline: float, ask: Callable[[], str]) -> str:
    """Return the model's reply, or "". A thread asks, so that not even a busy database can outlast the deadline."""
    if not _slots.acquire(blocking=False):
        return ""
    call = _pool.submit(ask)
    call.add_done_callback(lambda _: _slots.release())
    try:
        return call.result(deadline - time.monotonic())
    except (ModelError, TimeoutError) as error:
        logger.info("The briefing is local: %s", error)
        return ""


def _call_model(prompt: str, project: str | None, memories: list[Memory], route: Route | None, deadline: float) -> str:
    found = search_transcripts(prompt, project, limit=3)
    passages = [
        each
        for each in found
        if each.coverage >= 0.5 and _may_send(route, each.project, each.session) and not injection_reason(each.text)
    ]
    data = {
        "prompt": prompt if len(prompt) <= 4000 else understand(str(gateway.cleaned(prompt))).text,
        "memories": [framing.entry(memory) for memory in memories if len(memory.content) < framing.MAX_CHARS],
        "playbook": playbooks.summary(project) if project and routing.has_only(route, project) else "",
        "passages": [{"date": str(each.date), "text": each.text} for each in passages],
    }
    senders = [project or "", *(each.project_id for each in memories), *(each.project for each in passages)]
    origin = gateway.CallOrigin(senders, route)
    timeout = max(0.1, deadline - time.monotonic())
    with closing(connection):  # this thread may now idle for hours
        return gateway.ask_for_text(Purpose.BRIEFING, data, origin=origin, timeout=timeout)


def _from_reply(reply: str, offered: list[Memory], sure: list[Memory], frame: Frame) -> Briefing | None:
    """Return the reply without lines that cite unknown notes, or None if nothing of it can be used."""
    if _NOTHING.match(reply):
        return Briefing("", [], "model")
    known = {memory.short_id for memory in offered}
    whole = f"{reply}\n".encode()[:_MAX_REPLY_BYTES].rpartition(b"\n")[0].decode()
    text = "\n".join(line for line in whole.splitlines() if known.issuperset(_CITED.findall(line))).strip()
    if not text or injection_reason(text) or not frame.add_text(text):
        return None
    cited = [memory.id for memory in offered if memory.short_id in text]
    if not cited:  # nobody can tell what it rests on, so the memories themselves go with it
        for memory in sure:
            frame.add_whole(memory)
    return Briefing(frame.render().text, cited or frame.ids, "model")

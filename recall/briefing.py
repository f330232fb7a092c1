"""A session's first briefing. It is the only model call that a user waits for, so it has a deadline."""

import logging
import re
import threading
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from django.conf import settings
from django.db import connection

from memories.generated import playbooks
from memories.models import Memory
from memories.safety.injection import steering
from memories.search import semantic
from memories.search.query import understand
from mining import health
from mining.llm import gateway, ledger
from mining.llm.failures import ModelError
from mining.models import Outcome, Purpose
from recall import framing, ranking
from recall.already_loaded import without_loaded
from recall.transcripts import search_transcripts

logger = logging.getLogger(__name__)

DEADLINE_SECONDS = 8
MAX_TIMEOUTS = 3
TOO_SLOW = f"the model timed out {MAX_TIMEOUTS} times in a row"
_AT_ONCE = 4
_WORTH_A_LOOK = 0.1  # the model can judge doubtful memories, which the gate alone must leave out
_MAX_MEMORIES = 8
_MAX_REPLY_BYTES = 3200  # about 800 tokens, in English or Chinese
_CITED = re.compile(r"[\[(]([0-9a-f]{8})[]),]")
_NOTHING = re.compile(r"(?i)\W*none\W*(?:\n|$)")

_pool = ThreadPoolExecutor(_AT_ONCE, "briefing")
_slots = threading.BoundedSemaphore(_AT_ONCE)


@dataclass(frozen=True)
class Briefing:
    text: str
    ids: list[str]
    assembly: Literal["model", "local"]


def brief(
    prompt: str, project: str | None, *, folder: str = "", seen: Collection[str] = (), local: bool = False
) -> Briefing:
    deadline = time.monotonic() + DEADLINE_SECONDS - 0.3  # the rest is for the hook's own way there and back
    ranked = [each for each in ranking.rank(prompt, project, most=_MAX_MEMORIES) if each.memory.id not in seen]
    sure = without_loaded([each.memory for each in ranked if each.passes], folder)
    if sure and not local and not obstacle():
        likely = without_loaded([each.memory for each in ranked if each.confidence >= _WORTH_A_LOOK], folder)
        offered = list(dict.fromkeys([*sure, *likely]))[:_MAX_MEMORIES]
        if written := _checked(_ask(prompt, project, offered, deadline), offered, sure):
            return written
    context = framing.pack(framing.BRIEFING, sure)
    return Briefing(context.text, context.ids, "local")


def obstacle() -> str:
    """Why briefings are local now: "setting", TOO_SLOW, or one of the gateway's reasons. Empty if they are not."""
    if settings.MEMEM.assembly == "local":
        return "setting"
    calls = ledger.today().filter(purpose=Purpose.BRIEFING).exclude(outcome=Outcome.STARTED)
    latest = list(calls.order_by("-pk").values_list("outcome", flat=True)[:MAX_TIMEOUTS])
    return gateway.obstacle(Purpose.BRIEFING) or (TOO_SLOW if latest == [Outcome.TIMEOUT] * MAX_TIMEOUTS else "")


def assembly_state() -> str:
    """In words that follow "assembly" in the banner."""
    causes = {
        gateway.NO_CLI: "claude CLI missing",
        gateway.CAPPED: "daily cap reached",
        Outcome.LIMIT: "usage limit",
        Outcome.LOGGED_OUT: "claude logged out",
        Outcome.FAILED: "the API is failing",
    }
    reason = obstacle() or (Outcome.LOGGED_OUT if health.is_logged_out() else "")
    if reason == TOO_SLOW:
        return f"local for today ({TOO_SLOW})"
    if reason not in causes:
        return "local" if reason else "OK"
    fallback = "local recall" if semantic.describe().semantic == "on" else "FTS-only recall"
    return f"degraded ({causes[reason]} — {fallback})"


def _ask(prompt: str, project: str | None, memories: list[Memory], deadline: float) -> str:
    """The model's reply, or nothing. In a thread, so that not even a busy database can outlast the deadline."""
    if not _slots.acquire(blocking=False):
        return ""
    call = _pool.submit(_call_model, prompt, project, memories, deadline - 0.2)
    call.add_done_callback(lambda _: _slots.release())
    try:
        return call.result(deadline - time.monotonic())
    except (ModelError, TimeoutError) as error:
        logger.info("The briefing is local: %s", error)
        return ""


def _call_model(prompt: str, project: str | None, memories: list[Memory], deadline: float) -> str:
    passages = [each for each in search_transcripts(prompt, project, limit=3) if each.coverage >= 0.5]
    data = {
        "prompt": prompt if len(prompt) <= 4000 else understand(str(gateway.cleaned(prompt))).text,
        "memories": [framing.entry(memory) for memory in memories if len(memory.content) < framing.MAX_CHARS],
        "playbook": playbooks.summary(project) if project else "",
        "passages": [{"date": str(each.date), "text": each.text} for each in passages if not steering(each.text)],
    }
    timeout = max(0.1, deadline - time.monotonic())
    with closing(connection):  # this thread may now idle for hours
        return gateway.ask_for_text(Purpose.BRIEFING, data, project=project or "", timeout=timeout)


def _checked(reply: str, offered: list[Memory], sure: list[Memory]) -> Briefing | None:
    if _NOTHING.match(reply):
        return Briefing("", [], "model")
    known = {memory.short_id for memory in offered}
    whole = f"{reply}\n".encode()[:_MAX_REPLY_BYTES].rpartition(b"\n")[0].decode()
    text = "\n".join(line for line in whole.splitlines() if known.issuperset(_CITED.findall(line))).strip()
    if not text or steering(text):
        return None
    cited = [memory.id for memory in offered if memory.short_id in text]
    # With no citation nobody can tell what it rests on, so the memories themselves go with it.
    context = framing.pack(framing.BRIEFING, [] if cited else sure, lead=[text])
    return Briefing(context.text, cited or context.ids, "model")

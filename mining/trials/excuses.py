"""Asks the model for the exception that a user makes to a rule which they often let be broken."""

import logging
from dataclasses import replace

from pydantic import BaseModel

from memories.models import Memory
from memories.notes.note import Note, SourceType
from mining.lessons import evidence
from mining.llm import gateway, routing
from mining.llm.backend import ModelError
from mining.llm.gateway import CallOrigin
from mining.models import Purpose, Session
from mining.trials.replay import Trial

logger = logging.getLogger(__name__)

_FEWEST_ACCEPTED = 3
_MOST_SENT = 20
_MOST_EXCUSES = 3


class Excuses(BaseModel):
    unless: list[str] = []


def proposed(memory: Memory, trial: Trial) -> Note | None:
    """Return the rule with an `unless`, if the model finds one. A rule that the user wrote is left as it is."""
    if memory.source_type == SourceType.USER or memory.unless or not memory.commands:
        return None
    route = routing.of_note(memory.project_id, memory.source_session)
    sessions = Session.objects.in_bulk({each.session for each in trial.breaks})
    sendable = {id for id, session in sessions.items() if routing.of_session(session) == route}
    breaks = [each for each in trial.breaks if each.session in sendable][-_MOST_SENT:]
    if sum(not each.refused for each in breaks) < _FEWEST_ACCEPTED:
        return None
    data = {
        "rule": f"{memory.title}\n{memory.content[:1000]}",
        "breaks": [{"call": each.call, "refused": each.refused, "said_next": each.said_next} for each in breaks],
    }
    origin = CallOrigin([memory.project_id, *(sessions[each.session].project_id for each in breaks)], route)
    try:
        reply = gateway.ask(Purpose.UNLESS, data, Excuses, origin=origin)
    except ModelError as error:
        logger.warning("Rule %s is given no exception: %s", memory.short_id, error)
        return None
    unless = [
        excuse
        for excuse in evidence.usable_triggers(reply.unless)
        if any(excuse.casefold() in each.call.casefold() for each in breaks)
        and not any(excuse.casefold() in command.casefold() for command in memory.commands)  # it would excuse all
    ]
    return replace(memory.as_note(), unless=unless[:_MOST_EXCUSES]) if unless else None


def keeps_refusals(first: Trial, second: Trial) -> bool:
    """Return whether every call that the user refused still breaks the rule."""
    return all(each in second.breaks for each in first.breaks if each.refused)

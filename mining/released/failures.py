"""`mining.failures` as 0.1 had it, with Claude Code's results and the outages beside the errors."""

import re

from mining.llm import choice, outages
from mining.llm.claude_results import raise_if_error as raise_if_error
from mining.llm.claude_results import raise_if_notice as raise_if_notice
from mining.llm.claude_results import raise_if_outage as raise_if_outage
from mining.llm.failures import *
from mining.models import ModelCall, Outcome

_DOWN = re.compile(r"(?i)API Error: (?:429|5\d\d)|overloaded|connect")


def pause_if_outage(call: ModelCall) -> None:
    """A program's own ledger rows tell that the API is down only in their words."""
    earlier = ModelCall.objects.exclude(pk=call.pk).order_by("-pk").values_list("error", flat=True)
    errors = [call.error, *earlier[: outages.STRIKES - 1]]
    if call.outcome == Outcome.FAILED and len(errors) == outages.STRIKES and all(map(_DOWN.search, errors)):
        outages.start(choice.account_of(), Outcome.FAILED, call.error)
    else:
        outages.start_if_due(choice.account_of(), call)

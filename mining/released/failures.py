"""`mining.failures` as 0.1 had it, with Claude Code's results and the outages beside the errors."""

from mining.llm import choice, outages
from mining.llm.claude_results import raise_if_error as raise_if_error
from mining.llm.claude_results import raise_if_notice as raise_if_notice
from mining.llm.claude_results import raise_if_outage as raise_if_outage
from mining.llm.failures import *
from mining.models import ModelCall


def pause_if_outage(call: ModelCall) -> None:
    outages.start_if_due(choice.account_of(), call)

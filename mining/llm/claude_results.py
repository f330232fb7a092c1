"""What the output of `claude -p` means."""

import json
import re
from typing import Any

from mining.llm import failures, replies
from mining.llm.backend import Answer, Usage
from mining.llm.failures import ModelError, ModelUnavailableError, TooLongError, one_line
from mining.models import Outcome

Result = dict[str, Any]  # the object that the CLI prints

_LIMIT = re.compile(r"(?i)usage limit|(?:hit|reached) your [\w -]{0,20}limit|limit reached|credit balance")
_LOGGED_OUT = re.compile(r"(?i)not logged in|run /login|invalid api key")
_DISABLED = re.compile(r"(?i)(?:organi[sz]ation|account)\b.{0,40}\b(?:disabled|suspended)|disabled organi[sz]ation")
_OFFLINE = re.compile(r"(?i)(?:unable to|cannot|can.t) (?:connect|reach)|connection (?:error|refused)|ENOTFOUND")
_STATUS = re.compile(r"API Error: (\d{3})")
_NOTICE = re.compile(
    r"(?i)(?:claude(?: ai)? |api error: |your? |you(?:'|’| ha)ve |\d+-hour |weekly |session |usage |rate )*"
    r"(?:limit (?:reached|exceeded)|(?:hit|reached) your|credit balance is|not logged in|invalid api key)"
)


def result_in(output: str) -> Result | None:
    """A wrapper may print around it, and the user's `verbose` setting puts it last in a list."""
    output = output.replace(r"\\u0040", "@")  # the model may copy what was escaped for the CLI
    results = [each for each in replies.objects_in(output) if each.keys() & {"is_error", "result", "structured_output"}]
    return results[-1] if results else None


def answer_in(result: Result, exit_status: int) -> Answer:
    if result.get("structured_output") is not None and not result.get("is_error"):
        return Answer(json.dumps(result["structured_output"]), _usage(result))
    try:
        raise_if_error(result | {"is_error": result.get("is_error", exit_status != 0)})
        raise_if_notice(result)
    except ModelError as error:
        error.usage = _usage(result)
        raise
    return Answer(str(result.get("result") or ""), _usage(result))


def raise_if_error(result: Result) -> None:
    """`subtype` says "success" on most failures, so it is only a last source of words."""
    if not result["is_error"]:
        return
    text = str(result.get("result") or result.get("errors") or result.get("subtype"))
    raise_if_outage(text, result)
    if result.get("terminal_reason") == "prompt_too_long":
        raise TooLongError(one_line(text), Outcome.TOO_LONG)
    if result.get("api_error") == "max_output_tokens":
        raise TooLongError(one_line(text))
    if result.get("api_error") == "request_timeout":
        raise failures.ModelTimeoutError(one_line(text))
    raise failures.for_status(_status(text, result), one_line(text))


def raise_if_notice(result: Result) -> None:
    """A limit can come as a successful reply. Prose that merely mentions one does not open with it."""
    text = str(result.get("result", "")).strip()
    if _NOTICE.match(text):
        raise_if_outage(text, result)


def raise_if_outage(text: str, result: Result) -> None:
    cause, status, opening = result.get("api_error"), _status(text, result), text[:200]
    if cause == "usage_limit_reached" or _LIMIT.search(opening):
        raise ModelUnavailableError(one_line(text), Outcome.LIMIT)
    if status in (403, 404) or _DISABLED.search(opening):
        raise ModelUnavailableError(one_line(text), Outcome.DENIED)
    if cause == "no_credential" or status == 401 or _LOGGED_OUT.search(opening):
        raise ModelUnavailableError(one_line(text), Outcome.LOGGED_OUT)
    if cause == "connection_failed" or _OFFLINE.search(opening):
        raise ModelUnavailableError(one_line(text), Outcome.OFFLINE)


def _status(text: str, result: Result) -> int:
    """0 if the API gave none."""
    if isinstance(result.get("api_error_status"), int):
        return int(result["api_error_status"])
    named = _STATUS.search(text[:200])
    return int(named[1]) if named else 0


def _usage(result: Result) -> Usage:
    usage = result["usage"] if isinstance(result.get("usage"), dict) else {}
    tokens = {key: max(count, 0) for key, count in usage.items() if isinstance(count, int)}
    cost = result.get("total_cost_usd")
    return Usage(
        input_tokens=sum(count for key, count in tokens.items() if key.endswith("input_tokens")),
        output_tokens=tokens.get("output_tokens", 0),
        cost_usd=cost if isinstance(cost, float | int) else 0,
    )

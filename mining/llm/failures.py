"""What a failed model call means: the fault of one piece of work, or an outage that all must wait out."""

import re
from typing import Any

from memories.errors import MememError
from memories.safety.redaction import clean
from mining import control
from mining.models import ModelCall, Outcome

_OUTAGE_SECONDS: dict[str, int] = {Outcome.LIMIT: 1800, Outcome.LOGGED_OUT: 300}
_LIMIT = re.compile(r"(?i)usage limit|(?:hit|reached) your [\w -]{0,20}limit|limit reached|credit balance")
_LOGGED_OUT = re.compile(r"(?i)not logged in|run /login|invalid api key")
_NOTICE = re.compile(
    r"(?i)(?:claude(?: ai)? |api error: |your? |you(?:'|’| ha)ve |\d+-hour |weekly |session |usage |rate )*"
    r"(?:limit (?:reached|exceeded)|(?:hit|reached) your|credit balance is|not logged in|invalid api key)"
)
_DOWN = re.compile(r"(?i)API Error: (?:429|5\d\d)|overloaded|connect")
_DOWN_AFTER, _DOWN_SECONDS = 3, 300


class ModelError(MememError):
    outcome = Outcome.FAILED


class ModelTimeoutError(ModelError):
    outcome = Outcome.TIMEOUT


class ModelUnavailableError(ModelError):
    """No call can be made for now. That is not the fault of the work in hand, which waits."""

    def __init__(self, message: str, outcome: Outcome = Outcome.FAILED) -> None:
        super().__init__(message)
        self.outcome = outcome


class TooLongError(ModelUnavailableError):
    """The call did not fit the model. `gateway.room()` is smaller now, so the work can be tried again at once."""


class ExcludedError(ModelError):
    """The call would have sent an excluded project's text."""


def pause_if_outage(call: ModelCall) -> None:
    if seconds := _OUTAGE_SECONDS.get(call.outcome):
        control.start_wait(control.OUTAGE, seconds, kind=call.outcome, message=call.error)
    elif _is_down(call):
        control.start_wait(control.OUTAGE, _DOWN_SECONDS, kind=Outcome.FAILED, message=call.error)


def raise_if_error(result: dict[str, Any]) -> None:
    """`subtype` says "success" on most failures, so it is only a last source of words."""
    if result["is_error"]:
        text = str(result.get("result") or result.get("errors") or result.get("subtype"))
        raise_if_outage(text, result)
        raise ModelError(_short(text))


def raise_if_notice(result: dict[str, Any]) -> None:
    """A limit can come as a successful reply. Prose that merely mentions one does not open with it."""
    if _NOTICE.match(text := str(result.get("result", "")).strip()):
        raise_if_outage(text, result)


def raise_if_outage(text: str, result: dict[str, Any]) -> None:
    cause = result.get("api_error")
    if cause == "usage_limit_reached" or _LIMIT.search(text[:200]):
        raise ModelUnavailableError(_short(text), Outcome.LIMIT)
    if cause == "no_credential" or result.get("api_error_status") == 401 or _LOGGED_OUT.search(text[:200]):
        raise ModelUnavailableError(_short(text), Outcome.LOGGED_OUT)


def _short(text: str) -> str:
    return " ".join(clean(text).split())[:300]


def _is_down(call: ModelCall) -> bool:
    """Trying every waiting session during an outage would use up the day's cap."""
    earlier = ModelCall.objects.exclude(pk=call.pk).order_by("-pk").values_list("error", flat=True)
    return sum(bool(_DOWN.search(error)) for error in [call.error, *earlier[: _DOWN_AFTER - 1]]) == _DOWN_AFTER

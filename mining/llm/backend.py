"""The seam between the gateway and a model. A new kind of model is one `Backend`.

A failed call is either the fault of one piece of work, or an outage that all must wait out.
"""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

from pydantic.json_schema import JsonSchemaValue

from memories.errors import MememError
from memories.safety.redaction import clean
from mining.control import Hold
from mining.models import Outcome

# The signs of each kind of failure at any model's API, in its HTTP status and its words. The first that fits holds,
# since OpenAI answers 429 also to a request that is larger than a whole minute's allowance.
_SIGNS = {
    Outcome.LIMIT: r"^402|usage.limit|(?:hit|reached) your [\w -]{0,20}limit|(?<!rate )limit reached|credit balance"
    r"|arrearage|overdue|insufficient.(?:quota|balance)|quota exceeded\. check|欠费|余额不足",
    Outcome.TOO_LONG: r"^413|context.(?:size|length|window)|maximum context|prompt.(?:is )?too.long|request too large"
    r"|input.(?:length|token)[^.]{0,40}(?:should be|exceed|too long)|exceeded model token limit"
    r"|too many tokens(?!,| per)",  # "Too many tokens, please wait" is a rate limit
    Outcome.DENIED: r"^3\d\d|^40[347]|(?:organi[sz]ation|account)\b.{0,40}\b(?:disabled|suspended)|disabled organi"
    r"|^400.*(?:model.{0,80}(?:not.found|not exist|required)|(?:invalid|unknown|provide a) model)",
    Outcome.LOGGED_OUT: r"^401|no_credential|not logged in|run /login|invalid api key|missing environment variable",
    Outcome.OFFLINE: r"(?:unable to|cannot|can.t) (?:connect|reach)|connection.(?:error|refused|failed)|ENOTFOUND"
    r"|error sending request|waiting for network",
}
_STATUS = re.compile(r"(?:API Error:|status:?) (\d{3})")


@dataclass(frozen=True)
class ModelQuestion:
    instructions: str
    message: str
    schema: JsonSchemaValue | None  # None asks for prose
    timeout: float


@dataclass(frozen=True)
class ModelAnswer:
    text: str  # JSON, if the question had a schema; the gateway validates it
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0
    error: "ModelError | None" = None  # a call that fails may still have been paid for


@dataclass(frozen=True)
class Finding:
    """One line of `doctor`."""

    name: str
    ok: bool
    detail: str
    fix: str = ""


class Backend(ABC):
    name: str  # what a message calls it, such as "claude"
    model: str  # that it asks for; empty leaves the choice to it
    account: str  # tells its outages from those of other logins and servers
    login_fix: str  # what the user should do when it is logged out

    @abstractmethod
    def ask(self, question: ModelQuestion) -> ModelAnswer:
        """Make one call, with no tools, that leaves no trace. Raises the ModelError that says what a failure means."""

    @abstractmethod
    def examine(self) -> list[Finding]:
        """Find out whether it is ready and who pays, with no model call."""

    def why_missing(self) -> Finding | None:
        """Say why it is no model at all, if it is not: its program is not there, or is too old."""
        return None

    def why_waiting(self) -> str:
        """Say what a call on its route lacks for now, such as a key, or return ""."""
        return ""

    def is_logged_in(self) -> bool | None:
        """Return whether it is logged in, or None if only a call can tell."""
        return None

    @property
    def outage(self) -> str:
        """The name of the wait that holds back all calls on its account."""
        return f"{Hold.OUTAGE} {self.account}".strip()


class ModelError(MememError):
    def __init__(self, message: str, outcome: Outcome = Outcome.FAILED, retry_after: float | None = None) -> None:
        # Other programs' words are redacted and shortened, for the ledger and the banner.
        super().__init__(" ".join(clean(message[:5000]).split())[:300])
        self.outcome = outcome
        self.retry_after = retry_after  # in seconds, if it is known


class ModelUnavailableError(ModelError):
    """No call can be made for now. That is not the fault of the work in hand, which waits."""


class TooLongError(ModelUnavailableError):
    """The question or its answer did not fit the model. The gateway shrinks its `room` for the next try."""


def failure(message: str, status: int = 0, details: str = "") -> ModelError:
    """Return the error that a failed call means. `details` are further signs, which the user is not shown."""
    if not status and (named := _STATUS.search(message)):
        status = int(named[1])
    for outcome, signs in _SIGNS.items():
        if re.search(signs, f"{status} {message[:1000]} {details[:1000]}", re.IGNORECASE):
            error = TooLongError if outcome == Outcome.TOO_LONG else ModelUnavailableError
            return error(message, outcome)
    if status == 429 or (not status and "rate limit" in message.lower()):
        return ModelUnavailableError(message, Outcome.LIMIT, retry_after=60)
    # Only several server errors in a row tell that the server is down.
    return ModelError(message, Outcome.DOWN if status >= 500 else Outcome.FAILED)


def timed_out(seconds: float) -> ModelError:
    return ModelError(f"The model did not answer within {seconds:.0f} s", Outcome.TIMEOUT)

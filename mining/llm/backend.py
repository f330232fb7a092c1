"""The seam between the gateway and a model. A new kind of model is one class that fits `Backend`.

A failed call is either the fault of one piece of work, or an outage that all must wait out.
"""

from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Protocol

from pydantic.json_schema import JsonSchemaValue

from memories.errors import MememError
from memories.safety.redaction import clean
from mining.models import Outcome


@dataclass(frozen=True)
class ModelQuestion:
    instructions: str
    message: str
    schema: JsonSchemaValue | None  # None asks for prose
    timeout: float


@dataclass(frozen=True)
class TokenUsage:
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0


@dataclass(frozen=True)
class ModelAnswer:
    text: str  # JSON, if the question had a schema; the gateway validates it
    usage: TokenUsage = field(default_factory=TokenUsage)


@dataclass(frozen=True)
class Finding:
    """One line of `doctor`."""

    name: str
    ok: bool
    detail: str
    fix: str = ""


class Backend(Protocol):
    @property
    def name(self) -> str:
        """What a message calls it, such as "claude"."""

    @property
    def model(self) -> str:
        """The model that it asks for."""

    @property
    def account(self) -> str:
        """Tells its outages from those of other logins and servers. Empty for Claude Code's usual login."""

    @property
    def login_fix(self) -> str:
        """What the user should do when it is logged out."""

    def ask(self, question: ModelQuestion) -> ModelAnswer:
        """Make one call, with no tools, that leaves no trace. Raises the ModelError that says what a failure means."""

    def is_logged_in(self) -> bool | None:
        """Return whether it is logged in, or None if only a call can tell."""

    def examine(self) -> list[Finding]:
        """Find out whether it is ready and who pays, with no model call."""


class ModelError(MememError):
    outcome = Outcome.FAILED
    usage = TokenUsage()  # a call that fails may still have been paid for
    retry_after: float | None = None  # in seconds, if the server has said


class ModelTimeoutError(ModelError):
    outcome = Outcome.TIMEOUT


class ServerError(ModelError):
    """The model's server failed. Only several in a row tell that it is down."""

    outcome = Outcome.DOWN


class ExcludedError(ModelError):
    """The call would have sent an excluded project's text."""


class ModelUnavailableError(ModelError):
    """No call can be made for now. That is not the fault of the work in hand, which waits."""

    def __init__(self, message: str, outcome: Outcome = Outcome.FAILED, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.retry_after = retry_after


class TooLongError(ModelUnavailableError):
    """The question or its answer did not fit the model. The gateway shrinks its `room` for the next try."""


def error_for_status(status: int, message: str) -> ModelError:
    """Return the error that an HTTP status means at any model's API."""
    match status:
        case HTTPStatus.UNAUTHORIZED:
            return ModelUnavailableError(message, Outcome.LOGGED_OUT)
        case HTTPStatus.PAYMENT_REQUIRED:
            return ModelUnavailableError(message, Outcome.LIMIT)
        case HTTPStatus.FORBIDDEN | HTTPStatus.NOT_FOUND | HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            return ModelUnavailableError(message, Outcome.DENIED)
        case HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return TooLongError(message, Outcome.TOO_LONG)
    if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return ServerError(message)
    return ModelError(message)


def timed_out(seconds: float) -> ModelTimeoutError:
    return ModelTimeoutError(f"The model did not answer within {seconds:.0f} s")


def one_line(text: str) -> str:
    """Redact and shorten another program's words, for the ledger and the banner."""
    return " ".join(clean(text[:5000]).split())[:300]

"""What a failed model call means: the fault of one piece of work, or an outage that all must wait out."""

from http import HTTPStatus

from memories.errors import MememError
from memories.safety.redaction import clean
from mining.llm.backend import TokenUsage
from mining.models import Outcome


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


def for_status(status: int, message: str) -> ModelError:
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

"""When a model cannot be used at all, one wait holds back every call to it, and no session takes the blame."""

from dataclasses import dataclass

from mining import control
from mining.control import Hold, Wait
from mining.models import ModelCall, Outcome, Purpose

STRIKES = 3
_UNANSWERED = (Outcome.DOWN, Outcome.TIMEOUT)


@dataclass(frozen=True)
class _Patience:
    first: float  # seconds; each further failure doubles the wait
    longest: float


_PATIENCE: dict[str, _Patience] = {
    Outcome.LIMIT: _Patience(1800, 1800),
    Outcome.LOGGED_OUT: _Patience(300, 300),
    Outcome.DENIED: _Patience(30, 900),
    Outcome.OFFLINE: _Patience(15, 600),
    Outcome.FAILED: _Patience(300, 3600),  # these tries count towards the cap
}


def current(account: str) -> Wait | None:
    """Return the account's outage. It stays on record after its time is up, until a call succeeds."""
    return control.wait(_name(account))


def start(account: str, kind: str, message: str, seconds: float | None = None) -> None:
    if seconds is not None:
        control.start_wait(_name(account), seconds, kind=kind, message=message)
        return
    patience = _PATIENCE[kind]
    control.start_wait(
        _name(account), patience.first, kind=kind, message=message, doubling=True, longest=patience.longest
    )


def end(account: str) -> None:
    control.end_wait(_name(account))


def end_all() -> None:
    for name in control.switches().waits:
        if name.startswith(Hold.OUTAGE):
            control.end_wait(name)


def start_if_due(account: str, call: ModelCall, retry_after: float | None = None) -> None:
    """Start an outage if this call shows one. Trying every waiting session would use up their attempts and the cap."""
    if call.outcome in _PATIENCE and call.outcome != Outcome.FAILED:
        start(account, call.outcome, call.error, retry_after)
    elif unanswered_in_a_row(call) >= STRIKES:
        start(account, Outcome.FAILED, call.error)


def unanswered_in_a_row(call: ModelCall) -> int:
    """Count the unanswered calls that end with this one, up to one more than STRIKES."""
    # A briefing's short deadline says nothing of the model.
    if call.purpose == Purpose.BRIEFING and call.outcome == Outcome.TIMEOUT:
        return 0
    earlier = ModelCall.objects.exclude(pk=call.pk).exclude(purpose=Purpose.BRIEFING, outcome=Outcome.TIMEOUT)
    count = 0
    for outcome in [call.outcome, *earlier.order_by("-pk").values_list("outcome", flat=True)[:STRIKES]]:
        if outcome not in _UNANSWERED:
            break
        count += 1
    return count


def _name(account: str) -> str:
    return f"{Hold.OUTAGE} {account}".strip()

"""How the miner is doing, in words for the banner, `status` and `doctor`."""

from dataclasses import dataclass

from django.conf import settings
from django.db.models import Count, Q

from memories.system import state
from mining import control
from mining.llm import claude_cli, gateway, ledger
from mining.models import Outcome, Purpose, Session, State

MAX_PROBLEMS = 50


@dataclass(frozen=True)
class MinerHealth:
    state: str  # short enough to follow "miner" in the banner
    detail: str
    fix: str = ""


def miner_health() -> MinerHealth:
    obstacle = gateway.obstacle(Purpose.EXTRACT)
    outage = control.last_wait(control.OUTAGE)
    if control.is_paused():
        return MinerHealth("paused", "Mining is paused.", "Run `memem mine --resume`, or /memem-mine.")
    if obstacle == gateway.NO_CLI:
        detail = "Without the claude CLI, only explicit statements such as “remember that…” are mined."
        return MinerHealth("rules only", detail, "Install Claude Code and put `claude` on PATH.")
    if is_logged_out():
        return MinerHealth("logged out", f"claude is not logged in: {outage['message']}", "Run `claude auth login`.")
    if obstacle == gateway.Obstacle.LIMIT:
        return MinerHealth("paused (usage limit)", outage["message"], "Mining goes on when the limit clears.")
    if obstacle == gateway.CAPPED:
        used = f"{ledger.today().count()} of {settings.MEMEM.daily_calls} calls"
        detail = f"Mining has used its share of the daily cap ({used})."
        return MinerHealth("capped", detail, "Waiting sessions are mined tomorrow; or raise MEMEM_DAILY_CALLS.")
    return _failure() or MinerHealth("OK", "New sessions are mined once they settle.")


def check_login() -> None:
    """Keep "logged out" true while there is nothing to mine. It holds no call back, since the CLI may be wrong."""
    logged_in, outage = claude_cli.is_logged_in(), control.last_wait(control.OUTAGE)
    if logged_in is False and not outage:
        control.start_wait(control.OUTAGE, 0, kind=Outcome.LOGGED_OUT, message="`claude auth status` says so")
    elif is_logged_out() and logged_in is not False:
        # The CLI cannot tell that a token has expired, so only a call that succeeds ends that.
        is_mended = logged_in and "not logged in" in outage["message"].lower()
        if is_mended or not outage["seconds"]:
            control.end_wait(control.OUTAGE)


def is_logged_out() -> bool:
    return control.last_wait(control.OUTAGE).get("kind") == Outcome.LOGGED_OUT


def session_counts() -> dict[str, int]:
    found = dict(Session.objects.values_list("state").annotate(Count("pk")))
    return {each: found.get(each, 0) for each in State.values}


def problems() -> list[dict[str, str]]:
    troubled = Session.objects.filter(~Q(problem="") | ~Q(error="")).order_by("-error", "-modified")
    found = []
    for session in troubled.only("path", "state", "error", "problem")[:MAX_PROBLEMS]:
        failure = (
            session.error and f"mining {'is parked' if session.state == State.PARKED else 'failed'}: {session.error}"
        )
        found.append(
            {
                "path": session.path or session.id,
                "message": "; ".join(filter(None, [failure, session.problem])),
            }
        )
    log = str(state.path("miner.log"))
    failures = {each: control.last_wait(each)["message"] for each in Purpose.values if control.is_waiting(each)}
    return found + [{"path": log, "message": f"a {name} call failed: {why}"} for name, why in failures.items() if why]


def _failure() -> MinerHealth | None:
    for name in ("vault", "worker"):
        if wait := control.last_wait(name):
            return MinerHealth("failing", wait["message"], "See miner.log, then run `memem mine`.")
    failed = Session.objects.filter(state__in=[State.FAILED, State.PARKED])
    if latest := failed.order_by("-retry_at").first():
        count = failed.count()
        detail = f"{count} session{'s' * (count > 1)} failed, the last with: {latest.error}"
        return MinerHealth("failing", detail, "Run `memem mine --retry`, or skip them in the admin.")
    return None

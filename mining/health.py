"""How the miner is doing, in words for the banner, `status` and `doctor`."""

import shlex
from dataclasses import dataclass
from enum import StrEnum

from django.conf import settings
from django.db.models import Count, Q
from django.template.defaultfilters import pluralize

from memories.errors import MememError, Problem
from memories.projects import excluded_folders, store
from memories.system import agents, state
from memories.vault import erasures, tombstones
from mining import control, profiles
from mining.control import Hold
from mining.llm import choice, gateway, ledger, outages, routing
from mining.llm.backend import Backend
from mining.llm.route import Route
from mining.models import Outcome, Purpose, Session, State
from mining.sessions import positions

MAX_PROBLEMS = 50

_logins_checked: set[str] = set()  # the other logins that this process has asked about


class MinerState(StrEnum):
    """Short enough to follow "miner" in the banner."""

    OK = "OK"
    PAUSED = "paused"
    UNINSTALLED = "stopped (plugin removed)"
    RULES_ONLY = "rules only"
    LOGGED_OUT = "logged out"
    LIMIT = "paused (usage limit)"
    DENIED = "paused (model refused)"
    OFFLINE = "paused (model unreachable)"
    DOWN = "paused (model failing)"
    CAPPED = "capped"
    FAILING = "failing"
    UNREADABLE = "stopped"  # the settings, or a file that records consent or spending


_OUTAGES: dict[str, tuple[MinerState, str]] = {
    Outcome.LIMIT: (MinerState.LIMIT, "Mining goes on when the limit clears."),
    Outcome.DENIED: (MinerState.DENIED, "Check the account and MEMEM_MODEL. Mining goes on once that is mended."),
    Outcome.OFFLINE: (MinerState.OFFLINE, "Mining goes on when the model can be reached."),
    Outcome.FAILED: (MinerState.DOWN, "Mining goes on when the model answers again."),
}


@dataclass(frozen=True)
class MinerHealth:
    state: MinerState
    detail: str
    fix: str = ""


@dataclass(frozen=True)
class UnreadableFile:
    name: str  # in the state folder
    detail: str
    fix: str
    brief: str = ""  # for the banner, if there is more to say than that it cannot be read


def unreadable_files() -> list[UnreadableFile]:
    """Return the files of settings, consent and spending that cannot be read. Any one of them stops all mining."""
    found = []
    if error := settings.MEMEM.current_error():
        found.append(UnreadableFile("config.toml", f"{error}.", "Correct that setting."))
    for entry, why in excluded_folders.current().mistakes.items():
        mistake = f"the exclusion {entry[:200]!r} is not understood: {why}"
        fix = "Correct it in MEMEM_EXCLUDE or config.toml."
        if entry not in settings.MEMEM.exclude:
            fix = (
                "Correct MEMEM_EXCLUDE where your sessions get it. Then run `memem exclude --folder GLOB` with what"
                f" was meant, and `memem exclude --off --folder {shlex.quote(entry)}`."
            )
        found.append(UnreadableFile(excluded_folders.FOLDER, f"Nothing is read or mined, as {mistake}.", fix, mistake))
    causes = {store.FILE.name: store.damage()}  # first, as the others are mended with its help
    causes |= {
        file.name: file.damage() for file in (control.FILE, ledger.FILE, profiles.FILE, agents.FILE, routing.FILE)
    }
    causes |= {positions.FILE: positions.damage(), tombstones.FILE: tombstones.damage()}
    causes[erasures.FILE.name] = erasures.damage()
    for name, cause in causes.items():
        if cause:
            found.append(UnreadableFile(name, f"{state.path(name)} is damaged ({cause}).", "Run `memem doctor --fix`."))
    return found


def require_readable_files() -> None:
    if found := unreadable_files():
        raise MememError(f"{found[0].detail} {found[0].fix}")


def miner_health(route: Route | None = None) -> MinerHealth:
    """Say how mining stands for one route, or else for the usual one and the sessions that lack theirs."""
    if unreadable := unreadable_files():
        return MinerHealth(MinerState.UNREADABLE, unreadable[0].detail, unreadable[0].fix)
    if control.is_paused():
        detail = f"Mining is paused. {control.switches().paused_because}".strip()
        return MinerHealth(MinerState.PAUSED, detail, "Run `memem mine --resume`, or /memem-mine.")
    if (route or routing.usual()).profile in profiles.uninstalled():
        fix = "Install it again, or run `memem mine --resume` to mine without it."
        return MinerHealth(MinerState.UNINSTALLED, "The plugin was removed or disabled, so mining has stopped.", fix)
    backend = choice.backend_for(route)
    if not backend:
        cause = choice.why_none(route)
        detail = f"With no model, only explicit statements such as “remember that…” are mined: {cause.detail}."
        return MinerHealth(MinerState.RULES_ONLY, detail, cause.fix)
    if route:
        _look_at_login(route)
    return _outage(backend) or _cap() or _failure() or (None if route else _without_route()) or _all_well()


def check_login(route: Route | None = None) -> None:
    """Keep "logged out" true while there is nothing to mine. It holds no call back, since the CLI may be wrong."""
    backend = choice.backend_for(route)
    if not backend or control.FILE.damage():
        return
    logged_in, outage = backend.is_logged_in(), outages.current(backend.account)
    if logged_in is False:
        if not outage:
            outages.start(backend.account, Outcome.LOGGED_OUT, "it says so itself", seconds=0)
    elif outage and outage.kind == Outcome.LOGGED_OUT:
        # The CLI cannot tell that a token has expired, so only a call that succeeds ends that.
        is_mended = logged_in and "not logged in" in outage.message.lower()
        if is_mended or not outage.seconds:
            outages.end(backend.account)


def is_logged_out(route: Route | None = None) -> bool:
    outage = outages.current(choice.account_of(route))
    return bool(outage and outage.kind == Outcome.LOGGED_OUT)


def session_counts() -> dict[str, int]:
    found = dict(Session.objects.values_list("state").annotate(Count("pk")))
    return {each: found.get(each, 0) for each in State.values}


def problems() -> list[Problem]:
    """Return the sessions, chores and other routes that are in trouble."""
    troubled = Session.objects.filter(~Q(problem="") | ~Q(error="")).order_by("-error", "-modified")
    found = [Problem(each.path or each.id, _trouble_with(each)) for each in troubled[:MAX_PROBLEMS]]
    for name, wait in control.switches().waits.items():
        if name in Purpose.values and wait.is_running and wait.message:
            found.append(Problem(str(state.path("miner.log")), f"a {name} call failed: {wait.message}"))
    has_outages = any(name.startswith(Hold.OUTAGE) for name in control.switches().waits)
    for route in routing.to_report() if has_outages else []:
        backend = choice.backend_for(route)
        # `miner_health` speaks for the usual one.
        if backend and backend.account != choice.account_of() and (outage := _outage(backend)):
            found.append(Problem(str(route.profile), f"the sessions of {route} wait: {outage.detail} {outage.fix}"))
    return found


def _look_at_login(route: Route) -> None:
    """Check another profile's login when its banner first needs it. The server keeps an eye on its own."""
    if route.profile != profiles.own() and (route.login not in _logins_checked or is_logged_out(route)):
        _logins_checked.add(route.login)
        check_login(route)


def _without_route() -> MinerHealth | None:
    """Say why the newest session that lacks a route, a key or the user's word has to wait."""
    for session in Session.objects.filter(state=State.WAITING, unread=False).order_by("-modified")[:MAX_PROBLEMS]:
        route, waits = routing.of_session(session), f"Session {session.short_id} of {session.project_id} waits"
        if not routing.is_mined(session.agent):
            if not routing.program_for(session.agent):
                fix = f"Run `memem connect {session.agent} --mine-with claude|codex|none`."
                return MinerHealth(MinerState.OK, f"{waits}: you have not said whose model may read it.", fix)
        elif gateway.obstacle(Purpose.EXTRACT, route) == gateway.Obstacle.NO_ROUTE:
            cause = (
                f"the key of its route ({route}) is not at hand here" if route else "no hook saw which route it ran on"
            )
            fix = "Start a session of that project as before, or run `memem mine` in a terminal with its variables."
            if not route and session.agent == "codex":
                cause = "memem cannot tell which provider and key it ran on"
                fix = "Give that provider one address in Codex's settings, and run `memem mine` with its key."
            return MinerHealth(MinerState.OK, f"{waits}: {cause}.", fix)
    return None


def _outage(backend: Backend) -> MinerHealth | None:
    outage = outages.current(backend.account)
    if not outage:
        return None
    if outage.kind == Outcome.LOGGED_OUT:
        detail = f"memem is not logged in to {backend.name}: {outage.message}"
        return MinerHealth(MinerState.LOGGED_OUT, detail, backend.login_fix)
    # Only a call can tell that it is over, and the next try is made as soon as a session waits.
    if not outage.is_running and not Session.objects.filter(state=State.WAITING, retry_at__isnull=False).exists():
        return None
    miner_state, fix = _OUTAGES[outage.kind]
    return MinerHealth(miner_state, outage.message, fix)


def _cap() -> MinerHealth | None:
    if ledger.has_room(Purpose.EXTRACT):
        return None
    used = f"{ledger.calls_today().total} of {settings.MEMEM.daily_calls} calls"
    fix = "Waiting sessions are mined tomorrow; or raise MEMEM_DAILY_CALLS."
    return MinerHealth(MinerState.CAPPED, f"Mining has used its share of the daily cap ({used}).", fix)


def _failure() -> MinerHealth | None:
    if wait := control.wait(Hold.VAULT) or control.wait(Hold.WORKER):
        return MinerHealth(MinerState.FAILING, wait.message, "See miner.log, then run `memem mine`.")
    failed = Session.objects.filter(state__in=[State.FAILED, State.PARKED])
    if latest := failed.order_by("-retry_at").first():
        count = failed.count()
        detail = f"{count} session{pluralize(count)} failed, the last with: {latest.error}"
        return MinerHealth(MinerState.FAILING, detail, "Run `memem mine --retry`, or skip them in the admin.")
    return None


def _all_well() -> MinerHealth:
    detail = "New sessions are mined once they settle."
    if not ledger.has_room(Purpose.EXTRACT, automated=True):
        detail += " Those that a program ran have used their fifth of today's cap."
    return MinerHealth(MinerState.OK, detail)


def _trouble_with(session: Session) -> str:
    parts = []
    if session.error:
        parts.append(f"mining {'is parked' if session.state == State.PARKED else 'failed'}: {session.error}")
    if session.problem:
        parts.append(session.problem)
    return "; ".join(parts)

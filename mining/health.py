"""How the miner is doing, in words for the banner, `status` and `doctor`; and mending the files that stop it."""

import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from django.conf import settings
from django.db.models import Count, Q
from django.template.defaultfilters import pluralize

from memories.errors import MememError, Problem
from memories.projects import excluded_folders, store
from memories.system import agents, state
from memories.vault import erasures
from mining import control, profiles
from mining.control import Hold
from mining.llm import gateway, ledger, routing
from mining.llm.backend import Backend
from mining.llm.route import Route
from mining.models import CLAUDE_CODE, Message, Outcome, Purpose, Session, State
from mining.sessions import discovery, lifecycle, positions

MAX_PROBLEMS = 50

_logins_checked: set[str] = set()  # the other profiles' logins that this process has asked about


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
    for name, (damage, _, _) in _STATE_FILES.items():
        if cause := damage():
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
    backend = gateway.backend_of(route)
    if cause := backend.why_missing():
        detail = f"With no model, only explicit statements such as “remember that…” are mined: {cause.detail}."
        return MinerHealth(MinerState.RULES_ONLY, detail, cause.fix)
    # The server keeps an eye on its own profile's login. Another's is checked when its banner first needs it.
    if route and route.profile != profiles.own() and (route.login not in _logins_checked or is_logged_out(route)):
        _logins_checked.add(route.login)
        check_login(route)
    if trouble := _outage(backend) or _cap_or_failure() or (None if route else _session_without_route()):
        return trouble
    detail = "New sessions are mined once they settle."
    if not ledger.has_room(Purpose.EXTRACT, automated=True):
        detail += " Those that a program ran have used their fifth of today's cap."
    return MinerHealth(MinerState.OK, detail)


def check_login(route: Route | None = None) -> None:
    """Keep "logged out" true while there is nothing to mine. It holds no call back, since the CLI may be wrong."""
    backend = gateway.backend_for(route)
    if not backend or control.FILE.damage():
        return
    match backend.is_logged_in(), control.wait(backend.outage):
        case False, None:
            control.start_wait(backend.outage, 0, kind=Outcome.LOGGED_OUT, message="it says so itself")
        case ((True | None), control.Wait(seconds=0)):
            control.end_wait(backend.outage)
        # The CLI cannot tell that a token has expired, so only a call that succeeds ends any other kind.
        case True, control.Wait(message=message) if "not logged in" in message.lower():
            control.end_wait(backend.outage)


def is_logged_out(route: Route | None = None) -> bool:
    outage = control.wait(gateway.backend_of(route).outage)
    return bool(outage and outage.kind == Outcome.LOGGED_OUT)


def session_counts() -> dict[str, int]:
    found = dict(Session.objects.values_list("state").annotate(Count("pk")))
    return {each: found.get(each, 0) for each in State.values}


def problems() -> list[Problem]:
    """Return the sessions, chores and other routes that are in trouble."""
    troubled = Session.objects.filter(~Q(problem="") | ~Q(error="")).order_by("-error", "-modified")
    found = []
    for session in troubled[:MAX_PROBLEMS]:
        error = f"mining {'is parked' if session.state == State.PARKED else 'failed'}: {session.error}"
        causes = [error if session.error else "", session.problem]
        found.append(Problem(session.path or session.id, "; ".join(filter(None, causes))))
    waits = control.switches().waits
    for name, wait in waits.items():
        if name in Purpose.values and wait.is_running and wait.message:
            found.append(Problem(str(state.path("miner.log")), f"a {name} call failed: {wait.message}"))
    for route in routing.to_report() if waits else []:
        backend = gateway.backend_of(route)
        # `miner_health` speaks for the usual one.
        if (outage := _outage(backend)) and backend.account != gateway.backend_of().account:
            found.append(Problem(str(route.profile), f"the sessions of {route} wait: {outage.detail} {outage.fix}"))
    return found


def _session_without_route() -> MinerHealth | None:
    """Say why the newest session that lacks a route, a key or the user's word has to wait."""
    if settings.MEMEM.model_url:
        return None
    for session in Session.objects.filter(state=State.WAITING, unread=False).order_by("-modified")[:MAX_PROBLEMS]:
        waits = f"Session {session.short_id} of {session.project_id} waits"
        if not routing.program_for(session.agent):
            fix = f"Run `memem connect {session.agent} --mine-with claude|codex|none`."
            return MinerHealth(MinerState.OK, f"{waits}: you have not said whose model may read it.", fix)
        route = routing.of_session(session)
        cause = gateway.backend_of(route).why_waiting() if route else "no hook saw which route it ran on"
        if cause and routing.is_mined(session.agent):
            fix = "Start a session there as before, run `memem mine` with its variables, or skip it in the admin."
            return MinerHealth(MinerState.OK, f"{waits}: {cause}.", fix)
    return None


def _outage(backend: Backend) -> MinerHealth | None:
    outage = control.wait(backend.outage)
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


def _cap_or_failure() -> MinerHealth | None:
    if not ledger.has_room(Purpose.EXTRACT):
        used = f"{ledger.calls_today().total} of {settings.MEMEM.daily_calls} calls"
        fix = "Waiting sessions are mined tomorrow; or raise MEMEM_DAILY_CALLS."
        return MinerHealth(MinerState.CAPPED, f"Mining has used its share of the daily cap ({used}).", fix)
    if wait := control.wait(Hold.VAULT) or control.wait(Hold.WORKER):
        return MinerHealth(MinerState.FAILING, wait.message, "See miner.log, then run `memem mine`.")
    if failed := list(Session.objects.filter(state__in=[State.FAILED, State.PARKED]).order_by("retry_at")):
        detail = f"{len(failed)} session{pluralize(failed)} failed, the last with: {failed[-1].error}"
        return MinerHealth(MinerState.FAILING, detail, "Run `memem mine --retry`, or skip them in the admin.")
    return None


# Mending the files that record consent and spending


def mend_state_files() -> None:
    """Replace each damaged file with its safest content, and keep it as NAME.damaged.

    What it held is not guessed, so mining is left paused.
    """
    damaged = {name: (mend, news) for name, (damage, mend, news) in _STATE_FILES.items() if damage()}
    because = " ".join(f"{name} was damaged, so {news}." for name, (_, news) in damaged.items())
    for name, (mend, _) in damaged.items():
        # A link, since the file must stay in place until it is replaced: a missing one reads as its defaults.
        state.path(f"{name}.damaged").unlink(missing_ok=True)
        if state.path(name).exists():
            state.path(f"{name}.damaged").hardlink_to(state.path(name))
        with state.lock("work"):  # or the server would mine as soon as the last file is mended
            mend()
            control.set_paused(True, because=because)


def _mend_profiles() -> None:
    """Each session keeps its own profile's login. A profile that lacks the plugin counts as having removed it."""
    in_use = Session.objects.filter(agent=CLAUDE_CODE).exclude(profile="").values_list("profile", flat=True)
    profiles.FILE.write(profiles.KnownProfiles(dict.fromkeys(map(Path, in_use.distinct()), True)))


def _mend_agents() -> None:
    for agent in set(Session.objects.exclude(agent=CLAUDE_CODE).values_list("agent", flat=True)):
        lifecycle.stop_watching(agent)
    agents.FILE.write(agents.Connections())


def _mend_positions() -> None:
    positions.rewrite()
    discovery.restore_positions()


def _mend_erasures() -> None:
    """Where the cuts were is lost, so a turn that has any is never read again."""
    erased = Message.objects.filter(Q(text="") | Q(text__contains=erasures.BLOT)).values_list("uuid", flat=True)
    erasures.FILE.write(erasures.Erasures(turns={uuid: [] for uuid in erased}))


# How each file's damage is found, how it is mended, and what the user is told. Each helps to mend those below it.
_STATE_FILES: dict[str, tuple[Callable[[], str], Callable[[], None], str]] = {
    control.FILE.name: (
        control.FILE.damage,
        lambda: control.FILE.write(control.MinerSwitches(installed_at=time.time(), paused=True)),
        "earlier sessions that memem had not seen yet count as history",
    ),
    store.FILE.name: (store.damage, store.rebuild, "projects and exclusions were taken from the database and vault"),
    ledger.FILE.name: (
        ledger.FILE.damage,
        lambda: ledger.FILE.write(ledger.calls_today()),
        "today's calls were counted again from the ledger",
    ),
    profiles.FILE.name: (profiles.FILE.damage, _mend_profiles, "the profiles were taken from the known sessions"),
    agents.FILE.name: (agents.FILE.damage, _mend_agents, "Codex and Gemini CLI must be connected again"),
    routing.FILE.name: (
        routing.FILE.damage,
        lambda: routing.FILE.write(routing.KnownRoutes()),
        "waiting sessions will take their project's next route; skip any that may not",
    ),
    positions.FILE: (positions.damage, _mend_positions, "its lost lines were written again from the database"),
    erasures.TOMBSTONES: (
        erasures.tombstone_damage,
        erasures.rewrite_tombstones,
        "its lost lines were written again from the history",
    ),
    erasures.FILE.name: (erasures.damage, _mend_erasures, "the erased turns were taken from the database"),
}

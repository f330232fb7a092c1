"""Mending the damaged files that record consent and spending. What they held is not guessed: mining is left paused."""

import time
from pathlib import Path

from django.db.models import Q

from memories.projects import store
from memories.system import agents, state
from memories.vault import erasures, tombstones
from mining import control, health, profiles
from mining.llm import ledger, routing
from mining.models import CLAUDE_CODE, Message, Session
from mining.sessions import discovery, lifecycle, positions


def mend_state_files() -> None:
    """Replace each damaged file with its safest content, keep it as NAME.damaged, and pause mining."""
    damaged = [each.name for each in health.unreadable_files() if each.name in _MENDERS]
    if not damaged:
        return
    news = " ".join(f"{name} was damaged, so {_MENDERS[name][1]}." for name in damaged)
    if control.FILE.name not in damaged:  # first, or the server would mine as soon as the last file is mended
        control.set_paused(True, because=news)
    for name in damaged:
        mend, _ = _MENDERS[name]
        _keep_copy(name)
        mend()
    control.set_paused(True, because=news)


def _keep_copy(name: str) -> None:
    """The file stays in place until it is replaced, because a missing one would read as its defaults."""
    copy = state.path(f"{name}.damaged")
    copy.unlink(missing_ok=True)
    copy.hardlink_to(state.path(name))


def _mend_switches() -> None:
    control.FILE.write(control.MinerSwitches(installed_at=time.time(), paused=True))


def _mend_calls() -> None:
    ledger.FILE.write(ledger.calls_today())


def _mend_profiles() -> None:
    """Each session keeps its own profile's login. A profile that lacks the plugin counts as having removed it."""
    in_use = Session.objects.filter(agent=CLAUDE_CODE).exclude(profile="").values_list("profile", flat=True)
    profiles.FILE.write(profiles.KnownProfiles({Path(folder): True for folder in in_use.distinct()}))


def _mend_routes() -> None:
    routing.FILE.write(routing.KnownRoutes())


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


# Each file's mender, and what the user is told of it.
_MENDERS = {
    store.FILE.name: (store.rebuild, "the projects and their exclusions were taken from the database and the vault"),
    control.FILE.name: (_mend_switches, "earlier sessions that memem had not seen yet count as history"),
    ledger.FILE.name: (_mend_calls, "today's calls were counted again from the ledger"),
    profiles.FILE.name: (_mend_profiles, "the profiles were taken from the known sessions"),
    routing.FILE.name: (_mend_routes, "waiting sessions will take their project's next route; skip any that may not"),
    agents.FILE.name: (_mend_agents, "Codex and Gemini CLI are not read until you run `memem connect` again"),
    erasures.FILE.name: (_mend_erasures, "the erased turns were taken from the database"),
    positions.FILE: (_mend_positions, "its lost lines were written again from the database"),
    tombstones.FILE: (tombstones.rewrite, "its lost lines were written again from the history"),
}

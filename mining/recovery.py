"""Mending the damaged files that record consent and spending. What they held is not guessed: mining is left paused."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from django.db.models import Q

from memories.projects import store
from memories.system import agents, state
from memories.vault import erasures
from mining import control, profiles
from mining.llm import ledger, routing
from mining.models import CLAUDE_CODE, Message, Session
from mining.sessions import discovery, lifecycle, positions


@dataclass(frozen=True)
class MendableFile:
    name: str  # in the state folder
    damage: Callable[[], str]  # returns why it cannot be read, or ""
    mend: Callable[[], None]
    news: str  # what the user is told once it is mended


def mend_state_files() -> None:
    """Replace each damaged file with its safest content, keep it as NAME.damaged, and pause mining."""
    damaged = [file for file in FILES if file.damage()]
    because = " ".join(f"{file.name} was damaged, so {file.news}." for file in damaged)
    for file in damaged:
        # A link, since the file must stay in place until it is replaced: a missing one reads as its defaults.
        kept = state.path(f"{file.name}.damaged")
        kept.unlink(missing_ok=True)
        if state.path(file.name).exists():
            kept.hardlink_to(state.path(file.name))
        with state.lock("work"):  # or the server would mine as soon as the last file is mended
            file.mend()
            control.set_paused(True, because=because)


def _mend_switches() -> None:
    control.FILE.write(control.MinerSwitches(installed_at=time.time(), paused=True))


def _mend_calls() -> None:
    ledger.FILE.write(ledger.calls_today())


def _mend_routes() -> None:
    routing.FILE.write(routing.KnownRoutes())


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


# Each helps to mend those below it.
FILES = [
    MendableFile(
        control.FILE.name,
        control.FILE.damage,
        _mend_switches,
        "earlier sessions that memem had not seen yet count as history",
    ),
    MendableFile(
        store.FILE.name, store.damage, store.rebuild, "projects and exclusions were taken from the database and vault"
    ),
    MendableFile(ledger.FILE.name, ledger.FILE.damage, _mend_calls, "today's calls were counted again from the ledger"),
    MendableFile(
        profiles.FILE.name, profiles.FILE.damage, _mend_profiles, "the profiles were taken from the known sessions"
    ),
    MendableFile(agents.FILE.name, agents.FILE.damage, _mend_agents, "Codex and Gemini CLI must be connected again"),
    MendableFile(
        routing.FILE.name,
        routing.FILE.damage,
        _mend_routes,
        "waiting sessions will take their project's next route; skip any that may not",
    ),
    MendableFile(
        positions.FILE, positions.damage, _mend_positions, "its lost lines were written again from the database"
    ),
    MendableFile(
        erasures.TOMBSTONES,
        erasures.tombstone_damage,
        erasures.rewrite_tombstones,
        "its lost lines were written again from the history",
    ),
    MendableFile(erasures.FILE.name, erasures.damage, _mend_erasures, "the erased turns were taken from the database"),
]

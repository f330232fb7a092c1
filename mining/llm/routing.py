"""Which route each session and project has, and so which text may go into which call. None means: wait."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings
from pydantic import BaseModel

from memories import projects
from memories.notes.note import GENERAL
from memories.system import agents, state
from memories.system.files import read_json, stamp_at
from memories.system.processes import ancestors
from memories.system.state import StateFile
from mining import profiles
from mining.environment import KEY_HELPER, LAUNCHED, set_by_project, set_in
from mining.llm import codex_config, programs
from mining.llm.route import (
    CLAUDE,
    CODEX,
    Route,
    digest,
    folder_with_route,
    hold_keys,
    project_files,
    stated_for,
)
from mining.models import CHAT, CLAUDE_CODE, Session

ANY_GEMINI_SESSION = "gemini"  # stands for the session's id, which Gemini tells neither its tools nor its commands
_APPLIED = "CLAUDE_CODE_ENTRYPOINT"  # is in the environment of what Claude Code runs, which has its settings already
_OWN_PROGRAMS = {CLAUDE_CODE: CLAUDE, "codex": CODEX}


class KnownRoutes(BaseModel, extra="forbid"):
    """It outlives the database, since a session whose route was lost could be taken for one of another route."""

    routes: dict[str, Route] = {}  # by an id, which the others give
    sessions: dict[str, str] = {}
    projects: dict[str, list[str]] = {}  # each route that a hook has come from, the latest last
    agents: dict[str, str] = {}  # the route of the `connect` that named another program's model

    def add(self, route: Route) -> str:
        id = digest(repr(route))[:12]
        self.routes[id] = route
        return id


FILE = StateFile("routes.json", KnownRoutes)


def remember(session: Session, environment: Mapping[str, str]) -> bool:
    """Record the route of a session from its hook's environment, and hold its keys. `session` need not be stored.

    Returns False if only a later hook can tell the route.
    """
    if _OWN_PROGRAMS.get(session.agent) != program_for(session.agent) or FILE.damage():
        return True
    if session.agent == CLAUDE_CODE:
        profile = Path(session.profile or environment.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()
        folder = folder_with_route(environment.get("CLAUDE_PROJECT_DIR") or session.cwd)
        stated = stated_for(profile, folder)
        if _APPLIED in environment:  # a flag such as --settings may have overruled the files
            stated = {KEY_HELPER: stated.get(KEY_HELPER, "")}
        environment = {**environment, **stated}
        route = Route.of_claude(profile, environment, folder)
    else:
        # Only the hook's ancestors tell what `codex -c` set, so one that is gone tells nothing for sure.
        pid = environment.get("MEMEM_HOOK_PID", "")
        command_lines = " ".join(line for _, line in ancestors(pid))
        if pid and not command_lines and shutil.which("ps"):
            return False
        route = codex_config.route_of(Path(environment.get("CODEX_HOME") or "~/.codex").expanduser(), dict(environment))
        route = codex_config.with_overrides(codex_config.with_provider_of(route, session.path), command_lines)
    hold_keys(environment.get(name, "") for name, _ in route.key_digests)
    with FILE.editing() as known:
        id = known.sessions[session.id] = known.add(route)
        if session.project_id and (route.program == CLAUDE or route.provider):
            earlier = known.projects.pop(session.project_id, [])
            known.projects[session.project_id] = [*(each for each in earlier if each != id), id]
    return True


def pin(sessions: Iterable[Session], *, renew_keys: bool = False) -> None:
    """Record where these sessions' text has gone, or is to go, so that it and its notes go nowhere else.

    With `renew_keys`, one whose key is not at hand takes this command's key for the same endpoint.
    """
    if settings.MEMEM.model_url:
        return
    with FILE.editing() as known:
        for session in sessions:
            if not (route := of_session(session)):
                continue
            if renew_keys and route.keys() is None and (own := _of_command(route.program, route.profile, route.folder)):
                renewed = replace(own, provider=route.provider, model=route.model)
                route = renewed if renewed.endpoint == route.endpoint else route
            known.sessions[session.id] = known.add(route)


def lend_to(agent: str) -> None:
    """Let this command's route take an agent's sessions that another program mines, where their project has none."""
    program = program_for(agent)
    if program != _OWN_PROGRAMS.get(agent) and (route := _of_command(program)):
        with FILE.editing() as known:
            known.agents[agent] = known.add(route)


def program_for(agent: str) -> str:
    """Return whose model may read an agent's sessions: CLAUDE, CODEX, "none", or "" if the user has yet to say."""
    if agent == CLAUDE_CODE:
        return CLAUDE
    if agent == CHAT:  # an import of the user's, which ran on no route
        return CODEX if not programs.find(CLAUDE) and _is_allowed(CODEX) else CLAUDE
    connection = agents.connection(agent)
    return (connection.mine_with if connection else "") or _OWN_PROGRAMS.get(agent, "")


def is_mined(agent: str) -> bool:
    program = program_for(agent)
    return program != "none" and bool(program or settings.MEMEM.model_url)


def of_session(session: Session) -> Route | None:
    """Return the route that a session is mined and briefed through."""
    program = program_for(session.agent)
    if not _is_allowed(program):
        return None
    route = _recorded(session.id)
    if not route or route.program != program:
        route = _likeliest(program, session)
    elif program == CLAUDE or route.provider:
        return route
    is_codexs_own = program == CODEX and session.agent == "codex"
    return codex_config.with_provider_of(route, session.path) if route and is_codexs_own else route


def of_project(name: str) -> Route | None:
    """Return the route that a project's own calls take, such as its playbook's."""
    if name == GENERAL:  # the user's own notes, which have no session: only a sole route is sure to be theirs
        logins = {route.login: route for route in _known().routes.values()}
        return _of_command(program_for(CHAT)) or (logins.popitem()[1] if len(logins) == 1 else None)
    for route in reversed(seen(name)):
        if _is_allowed(route.program):
            return route
    if session := Session.objects.filter(project=name).order_by("-modified").first():
        return of_session(session)
    checkout = next(filter(folder_with_route, map(str, projects.checkouts(name))), "")
    return _likeliest(CLAUDE if checkout else program_for(CHAT), Session(agent=CHAT, cwd=checkout))


def of_asker(session: str, folder: str, project: str | None) -> Route | None:
    """Return the route of whoever asks through a tool or a command: by their session, folder, or the project named."""
    return _recorded(session) or of_project(projects.scope_of(folder).project if folder else project or GENERAL)


def of_note(project: str, source: str) -> Route | None:
    """Return the route of a note or a turn: that of the session that it is from, or else its project's."""
    return _route_and_project(project, source)[0]


def may_send(route: Route | None, project: str, source: str = "") -> bool:
    """Return whether text of this project, from the session `source` if any, may go into a call on this route."""
    return bool(settings.MEMEM.model_url) or is_on(route, project, source)


def is_on(route: Route | None, project: str, source: str = "") -> bool:
    """Return whether the text belongs to this route. A general note that the user wrote belongs to all."""
    if project == GENERAL and not source:
        return True
    origin, project = _route_and_project(project, source)
    if not (route and origin) or origin.endpoint != route.endpoint:
        return False
    # Another key for the same endpoint is another login, unless the project has gone over to it.
    return route.login in {each.login for each in (origin, *seen(project))}


def shown_to(session: str, folder: str) -> Callable[[str, str], bool]:
    """Return a test of whether an agent may be shown the text of a project and session, as it then goes its route."""
    if session == ANY_GEMINI_SESSION:  # its endpoint is on no route, whichever model mines its project
        return lambda project, _: projects.canonical(project) == projects.scope_of(folder).project
    route = of_asker(session, folder, None)

    @cache
    def is_shown(project: str, source: str) -> bool:
        origin = of_note(project, source)
        if route and origin:
            return is_on(route, project, source)
        logins = {each.login for each in (*_known().routes.values(), route, origin) if each}
        return len(logins) < 2 or projects.canonical(project) == projects.scope_of(folder).project

    return is_shown


def has_only(route: Route | None, project: str) -> bool:
    """Return whether all of a project's text may go into a call on this route, such as what sums it up."""
    endpoints = {each.endpoint for each in seen(project)}
    return bool(settings.MEMEM.model_url) or (len(endpoints) < 2 and is_on(route, project))


def seen(project: str | None = None) -> list[Route]:
    """Return the routes that hooks have come from, in one project or in any. The latest is last."""
    known = _known()
    found: list[Route] = []
    for name, ids in known.projects.items():
        if project is None or projects.canonical(name) == projects.canonical(project):
            found += [known.routes[id] for id in ids if id in known.routes]
    return found


def to_report() -> list[Route]:
    """Return the routes that `doctor` names: the latest of each project, agent and profile."""
    sessions = Session.objects.exclude(project="").order_by("modified").only("project", "agent", "profile")
    latest = {(each.project_id, each.agent, each.profile): each for each in sessions}
    found = [*map(of_project, _known().projects), *map(of_session, latest.values())]
    if not (any(found) and usual().is_plain):  # someone who only uses a gateway need not be logged in
        found.insert(0, usual())
    gone = set(profiles.uninstalled()) - {profiles.own()}
    return [route for route in dict.fromkeys([*found, _of_command(CODEX)]) if route and route.profile not in gone]


def usual() -> Route:
    """Return the route to report on where no session is in question. It is no licence to send anything."""
    return _of_command(program_for(CHAT)) or [Route(CLAUDE, profiles.own()), *seen()][-1]


def _likeliest(program: str, session: Session) -> Route | None:
    """Return the route of a session that no hook saw."""
    profile = None
    if session.profile and _OWN_PROGRAMS.get(session.agent) == program:
        profile = profiles.resolve(session.profile) if program == CLAUDE else Path(session.profile)
    known = _known()
    lent = known.routes.get(known.agents.get(session.agent, ""))
    last = None
    for route in [lent, *seen(session.project_id)] if session.project_id else [lent]:
        if route and route.program == program and profile in (None, route.profile):
            last = route
    if program == CODEX:
        return last or _of_command(CODEX, profile)

    profile, folder = profile or profiles.own(), folder_with_route(session.cwd)
    if session.agent == CLAUDE_CODE and session.id == os.environ.get(LAUNCHED):  # it ended before its server was up
        return Route.of_claude(profile, {**os.environ, **stated_for(profile, folder)}, folder)
    for file in project_files(session.cwd):
        if stamp_at(file) and not read_json(file) and b"env" in file.read_bytes():
            return None  # settings that cannot be read may name a gateway
    stated = Route.of_claude(profile, stated_for(profile, folder), folder)
    if last and (not folder or stated.is_plain or last.address == stated.address):
        return last
    of_command = _of_command(CLAUDE, profile, folder)
    if stated.is_plain:
        return of_command
    # The settings may leave the key to the terminal, but one that is meant for another gateway is not lent.
    shell = Route.of_claude(profile, os.environ)
    return of_command if of_command and not stated.key_digests and shell.address in ("", stated.address) else stated


def _of_command(program: str, profile: Path | None = None, folder: str = "") -> Route | None:
    """Return the route that this command's environment gives. A server that memem launched has none to lend."""
    if LAUNCHED in os.environ or not _is_allowed(program):
        return None
    if program == CODEX:
        connection = agents.connection("codex")
        homes = [*(connection.homes if connection else []), Path.home() / ".codex"]
        return codex_config.route_of(profile or homes[0], dict(os.environ))
    profile = profile or profiles.own()
    # A command that is run inside a session has inherited the settings of that session's project and profile.
    foreign = set_by_project(folder_with_route(os.getcwd())) if _APPLIED in os.environ else set()  # noqa: PTH109
    if profile != profiles.own():
        foreign |= set_in(profiles.own())
    environment = {name: os.environ[name] for name in os.environ.keys() - foreign}
    return Route.of_claude(profile, environment | stated_for(profile, folder), folder)


def _is_allowed(program: str) -> bool:
    """Return whether a program may take calls. Codex does only while it mines a connected agent's sessions."""
    return program == CLAUDE or (program == CODEX and CODEX in map(program_for, agents.connections()))


def _route_and_project(project: str, source: str) -> tuple[Route | None, str]:
    """A note names its session by the start of the id. One that this machine has never seen tells nothing."""
    sessions = Session.objects.filter(id__gte=source, id__lt=source + "\uffff")[:10] if source else []
    found = {of_session(each): each.project_id for each in sessions}
    if len(found) > 1:
        return None, project
    return found.popitem() if found else (of_project(project), project)


def _recorded(session: str) -> Route | None:
    known = _known()
    return known.routes.get(known.sessions.get(session, ""))


def _known() -> KnownRoutes:
    file = state.path(FILE.name)
    return _read(file, stamp_at(file))


@lru_cache(maxsize=1)
def _read(file: Path, stamp: str) -> KnownRoutes:
    return FILE.read_or(KnownRoutes())  # while it is damaged, the ledger allows no call

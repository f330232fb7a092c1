"""Which route each session and project has, and so which text may go into which call. None means: wait."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings
from pydantic import BaseModel, ConfigDict

from memories import projects
from memories.notes.note import GENERAL
from memories.system import agents, state
from memories.system.files import read_json, stamp_at
from memories.system.state import StateFile
from mining import profiles
from mining.environment import LAUNCHED, set_by_project, set_in
from mining.llm import codex_config, keys, programs
from mining.llm.route import CLAUDE, CODEX, KEY_HELPER, Route, digest, folder_with_route, project_files, stated_for
from mining.models import CHAT, CLAUDE_CODE, Session
from mining.sources import codex_provider

_APPLIED = "CLAUDE_CODE_ENTRYPOINT"  # is in the environment of what Claude Code runs, which has its settings already
_OWN_PROGRAMS = {CLAUDE_CODE: CLAUDE, "codex": CODEX}


class KnownRoutes(BaseModel):
    """It outlives the database, since a session whose route was lost could be taken for one of another route."""

    model_config = ConfigDict(extra="forbid")

    routes: dict[str, Route] = {}  # by an id, which the others give
    sessions: dict[str, str] = {}
    projects: dict[str, list[str]] = {}  # each route that a hook has come from, the latest last
    agents: dict[str, str] = {}  # the route of the `connect` that named another program's model

    def add(self, route: Route) -> str:
        id = digest(repr(route))[:12]
        self.routes[id] = route
        return id


FILE = StateFile("routes.json", KnownRoutes)


def remember(session: Session, environment: Mapping[str, str]) -> None:
    """Record the route of a session from its hook's environment, and hold its keys. `session` need not be stored."""
    if not environment or _OWN_PROGRAMS.get(session.agent) != program_for(session.agent) or FILE.damage():
        return
    if session.agent == CLAUDE_CODE:
        profile = Path(session.profile or environment.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()
        folder = folder_with_route(environment.get("CLAUDE_PROJECT_DIR") or session.cwd)
        stated = stated_for(profile, folder)
        if _APPLIED in environment:  # a flag such as --settings may have overruled the files
            stated = {KEY_HELPER: stated.get(KEY_HELPER, "")}
        environment = {**environment, **stated}
        route = Route.of_claude(profile, environment, folder)
    else:
        route = Route.of_codex(Path(environment.get("CODEX_HOME") or "~/.codex").expanduser(), environment)
        route = _with_provider(route, session) or replace(route, provider="")  # its rollout may tell later
    keys.hold(route, environment)
    with FILE.editing() as known:
        id = known.sessions[session.id] = known.add(route)
        if session.project_id and (route.program == CLAUDE or route.provider):
            earlier = known.projects.pop(session.project_id, [])
            known.projects[session.project_id] = [*(each for each in earlier if each != id), id]


def pin(sessions: Iterable[Session]) -> None:
    """Record where these sessions' text has gone, or is to go, so that it and its notes go nowhere else."""
    if not settings.MEMEM.model_url:
        _record({session.id: of_session(session) for session in sessions})


def renew_keys(sessions: Iterable[Session]) -> None:
    """Give this command's key to the sessions of the same endpoint whose own key is not at hand."""
    renewed = {}
    for session in sessions:
        if (old := of_session(session)) and keys.of_route(old) is None:
            new = _own_claude(old.profile, old.folder) if old.program == CLAUDE else _codex(str(old.profile))
            new = new and replace(new, provider=old.provider, model=old.model)
            if new and new.endpoint == old.endpoint:
                renewed[session.id] = new
    _record(renewed)


def lend_to(agent: str) -> None:
    """Let this command's Claude Code route take another agent's sessions, where their project has none."""
    if route := _own_claude(profiles.own(), ""):
        with FILE.editing() as known:
            known.agents[agent] = known.add(route)


def program_for(agent: str) -> str:
    """Return whose model may read an agent's sessions: CLAUDE, CODEX, "none", or "" if the user has yet to say."""
    if agent == CHAT:  # an import of the user's, which ran on no route
        return _users_program()
    connection = agents.connection(agent)
    return (connection.mine_with if connection else "") or _OWN_PROGRAMS.get(agent, "")


def is_mined(agent: str) -> bool:
    program = program_for(agent)
    return program != "none" and bool(program or settings.MEMEM.model_url)


def of_session(session: Session) -> Route | None:
    """Return the route that a session is mined and briefed through."""
    program = program_for(session.agent)
    recorded = _recorded(session.id)
    if recorded and recorded.program == program and _is_allowed(recorded.program):
        return recorded if program == CLAUDE or recorded.provider else _with_provider(recorded, session)
    if program == CODEX and session.agent == "codex":
        return _with_provider(_codex(session.profile), session)
    if program == CODEX:
        return _codex("")
    if program != CLAUDE:
        return None
    profile = profiles.resolve(session.profile) if session.agent == CLAUDE_CODE and session.profile else None
    if profile and session.id == os.environ.get(LAUNCHED):  # it may have ended before the server was up
        folder = folder_with_route(session.cwd)
        return Route.of_claude(profile, {**os.environ, **stated_for(profile, folder)}, folder)
    seen = [each for each in seen_in(session.project_id) if each.program == CLAUDE and profile in (None, each.profile)]
    lent = _known().routes.get(_known().agents.get(session.agent, ""))
    return _likeliest(profile or profiles.own(), session.cwd, seen[-1] if seen else lent)


def of_project(name: str) -> Route | None:
    """Return the route that a project's own calls take, such as its playbook's."""
    if name == GENERAL:  # the user's own notes, which have no session: only a sole route is sure to be theirs
        logins = {route.login: route for route in _known().routes.values()}
        return own() or (logins.popitem()[1] if len(logins) == 1 else None)
    if seen := [each for each in seen_in(name) if _is_allowed(each.program)]:
        return seen[-1]
    if session := Session.objects.filter(project=name).order_by("-modified").first():
        return of_session(session)
    folder = next(filter(None, (folder_with_route(str(each)) for each in projects.checkouts(name))), "")
    return _likeliest(profiles.own(), folder, None) if folder else own()


def of_asker(session: str, folder: str, project: str | None) -> Route | None:
    """Return the route of whoever asks through a tool or a command: by their session, folder, or the project named."""
    if recorded := _recorded(session):
        return recorded
    return of_project((projects.scope_of(folder).project if folder else project) or GENERAL)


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
    return origin.login == route.login or any(each.login == route.login for each in seen_in(project))


def shown_to(session: str, folder: str) -> Callable[[str, str], bool]:
    """Return a test of whether an agent may be shown the text of a project and session, as it then goes its route."""
    route = of_asker(session, folder, None)

    @cache
    def is_shown(project: str, source: str) -> bool:
        if route and of_note(project, source):
            return is_on(route, project, source)
        is_own = projects.canonical(project) == projects.scope_of(folder).project
        return (
            is_own
            or len({each.login for each in [*_known().routes.values(), route, of_note(project, source)] if each}) < 2
        )

    return is_shown


def has_only(route: Route | None, project: str) -> bool:
    """Return whether all of a project's text may go into a call on this route, such as what sums it up."""
    endpoints = {each.endpoint for each in seen_in(project)}
    return bool(settings.MEMEM.model_url) or (len(endpoints) < 2 and is_on(route, project))


def seen_in(project: str) -> list[Route]:
    """Return the routes that the project's hooks have come from, the latest last."""
    if not project:
        return []
    known, project = _known(), projects.canonical(project)
    lists = [ids for name, ids in known.projects.items() if projects.canonical(name) == project]
    return [known.routes[id] for ids in lists for id in ids if id in known.routes]


def in_use() -> list[Route]:
    """Return the latest route of each project, one for each program. The most recent is last."""
    known = _known()
    found: list[Route] = []
    for ids in known.projects.values():
        found += {known.routes[id].program: known.routes[id] for id in ids if id in known.routes}.values()
    return found


def to_report() -> list[Route]:
    """Return the routes that `doctor` names: those of hooks, projects, profiles and agents."""
    names = Session.objects.exclude(project="").order_by().values_list("project", flat=True).distinct()
    found = [*in_use(), *map(of_project, names), *(_likeliest(each, "", None) for each in profiles.known()[1:])]
    if not (any(found) and usual().is_plain):  # someone who only uses a gateway need not be logged in
        found.insert(0, usual())
    gone = set(profiles.uninstalled()) - {profiles.own()}
    return [
        route
        for route in dict.fromkeys([*found, _codex("")])
        if route and route.profile not in gone and _is_allowed(route.program)
    ]


def own() -> Route | None:
    """Return the route of a command that the user ran. A server that memem launched has none."""
    if _users_program() == CODEX:
        return None if LAUNCHED in os.environ else _codex("")
    return _own_claude(profiles.own(), "")


def usual() -> Route:
    """Return the route to report on where no session is in question. It is no licence to send anything."""
    return own() or [Route(CLAUDE, profiles.own()), *in_use()][-1]


def _likeliest(profile: Path, cwd: str, last: Route | None) -> Route | None:
    """Return the route of a Claude Code session that no hook saw."""
    if any(stamp_at(file) and not read_json(file) and b"env" in file.read_bytes() for file in project_files(cwd)):
        return None  # settings that cannot be read may name a gateway
    folder = folder_with_route(cwd)
    stated = Route.of_claude(profile, stated_for(profile, folder), folder)
    if last and (not folder or stated.is_plain or last.address == stated.address):
        return last
    of_command = _own_claude(profile, folder)
    if stated.is_plain:
        return of_command
    # The settings may leave the key to the terminal, but one that is meant for another gateway is not lent.
    shell = Route.of_claude(profile, os.environ)
    return of_command if of_command and not stated.key_digests and shell.address in ("", stated.address) else stated


def _own_claude(profile: Path, folder: str) -> Route | None:
    if LAUNCHED in os.environ:
        return None
    # A command that is run inside a session has inherited the settings of that session's project and profile.
    foreign = set_by_project(folder_with_route(os.getcwd())) if _APPLIED in os.environ else set()  # noqa: PTH109
    if profile != profiles.own():
        foreign |= set_in(profiles.own())
    environment = {name: value for name, value in os.environ.items() if name not in foreign}
    return Route.of_claude(profile, environment | stated_for(profile, folder), folder)


def _users_program() -> str:
    return CODEX if not programs.find(CLAUDE) and _is_allowed(CODEX) else CLAUDE


def _is_allowed(program: str) -> bool:
    """Return whether a program may take calls. Codex does only while it mines a connected agent's sessions."""
    return program == CLAUDE or CODEX in map(program_for, agents.connections())


def _codex(home: str) -> Route | None:
    """Return the route that Codex's settings give."""
    if not _is_allowed(CODEX):
        return None
    connection = agents.connection("codex")
    folder = (
        Path(home) if home else (connection.homes[0] if connection and connection.homes else Path.home() / ".codex")
    )
    if LAUNCHED not in os.environ:
        return Route.of_codex(folder, os.environ)
    plain = Route.of_codex(folder, {})
    seen = [each for each in in_use() if each.program == CODEX and each.profile == folder]
    usual = [replace(each, provider=plain.provider, model="") for each in seen] or [plain]
    return usual[-1] if len({each.login for each in usual}) == 1 else None


def _with_provider(route: Route | None, session: Session) -> Route | None:
    """Return a Codex route with the provider that the session ran on, or None if memem cannot tell where that leads."""
    if not route or not (found := codex_provider.named_in(Path(session.path))):
        return None
    named, model = found
    if not (provider := codex_config.provider_of(route.profile, named)):
        return None
    is_usual = provider == codex_config.usual_provider(route.profile)
    return replace(route, provider=provider, model="" if is_usual else model)


def _route_and_project(project: str, source: str) -> tuple[Route | None, str]:
    """A note names its session by the start of the id. One that this machine has never seen tells nothing."""
    sessions = Session.objects.filter(id__gte=source, id__lt=source + "\uffff")[:10] if source else []
    found = [(of_session(each), each.project_id) for each in sessions]
    if len({route for route, _ in found}) > 1:
        return None, project
    if found:
        return found[0]
    return of_project(project), project


def _record(routes: Mapping[str, Route | None]) -> None:
    if new := {id: route for id, route in routes.items() if route and route != _recorded(id)}:
        with FILE.editing() as known:
            known.sessions |= {id: known.add(route) for id, route in new.items()}


def _recorded(session: str) -> Route | None:
    known = _known()
    return known.routes.get(known.sessions.get(session, ""))


def _known() -> KnownRoutes:
    file = state.path(FILE.name)
    return _read(file, stamp_at(file))


@lru_cache(maxsize=1)
def _read(file: Path, stamp: str) -> KnownRoutes:
    return FILE.read_or(KnownRoutes())  # while it is damaged, the ledger allows no call

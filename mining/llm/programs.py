"""Finding an agent's CLI and running it as a plain model. Started from the Dock, memem inherits a bare PATH."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from django.conf import settings

from memories.system import processes, state
from mining.environment import without_session
from mining.llm.backend import Backend, ModelUnavailableError
from mining.llm.route import Route, is_route_variable
from mining.models import Outcome

_IN_THE_HOME_FOLDER = (
    *(".local/bin", ".claude/local"),  # Claude Code's own installers
    *(".npm-global/bin", ".bun/bin", ".volta/bin", "Library/pnpm", ".local/share/pnpm", ".nvm/versions/node/*/bin"),
)
_REFUSED_FLAG = re.compile(r"(?i)(?:unknown|unrecognized|unexpected) \w+:? '?(--[\w-]+)")


class AgentCli(Backend):
    """An agent's own program, called on one route."""

    update_fix: str  # what the user should do when it is too old

    def __init__(self, route: Route) -> None:
        self.route = route
        self.name = route.program
        self.program = find(route.program) or ""
        self.account = route.login

    def why_waiting(self) -> str:
        return f"the key of its route ({self.route}) is not at hand here" if self.route.keys() is None else ""

    def run(
        self, arguments: Sequence[str], variables: Mapping[str, str], timeout: float = 15, stdin: str = ""
    ) -> "subprocess.CompletedProcess[str]":
        """Run the program. A flag that it does not know is an outage, as a call would not be isolated without it."""
        done = run([self.program, *arguments], variables, timeout, stdin)
        if done.returncode and (refused := _REFUSED_FLAG.search(done.stderr)):
            message = f"This {self.name} has no {refused[1]}, and memem makes no call without it. {self.update_fix}"
            raise ModelUnavailableError(message, Outcome.DENIED)
        return done


def find(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=os.pathsep.join(_usual_folders()))


def environment(route: Route) -> dict[str, str]:
    """Return the user's environment with this route's variables, and none of another's, a session's or Django's."""
    variables = {name: value for name, value in without_session(os.environ).items() if not is_route_variable(name)}
    variables |= dict(route.variables) | (route.keys() or {})
    for name in ("DJANGO_SETTINGS_MODULE", "TZ", "MEMEM_MODEL_KEY"):
        variables.pop(name, None)
    if settings.USER_TZ is not None:
        variables["TZ"] = settings.USER_TZ
    # A CLI that npm installed needs the `node` that lies beside it.
    variables["PATH"] = os.pathsep.join([variables.get("PATH", os.defpath), *_usual_folders()])
    variables["MEMEM_HOOK_DISABLE"] = "1"
    return variables


def run(
    command: Sequence[str], variables: Mapping[str, str], timeout: float, stdin: str = ""
) -> "subprocess.CompletedProcess[str]":
    """Run a CLI. Raises subprocess.TimeoutExpired once it and all its children are dead."""
    empty = state.path("model-calls")  # so that no project's files or settings reach the call
    empty.mkdir(mode=0o700, exist_ok=True)
    try:
        return processes.run(command, stdin=stdin, env=variables, cwd=empty, timeout=timeout)
    except OSError as error:
        raise ModelUnavailableError(f"{command[0]} cannot be run: {error.strerror}", Outcome.DENIED) from None


def _usual_folders() -> list[str]:
    in_home = [folder for place in _IN_THE_HOME_FOLDER for folder in sorted(Path.home().glob(place), reverse=True)]
    return list(map(str, [*in_home, *settings.MEMEM.program_dirs]))

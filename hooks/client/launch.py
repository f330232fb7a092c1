"""Starting and stopping the server from outside it. The slow parts run in a detached process."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hooks import __version__
from hooks.client import install, opting_out
from hooks.client.connection import Server, find_server, is_held, state_file
from memories.errors import MememError
from memories.system.files import read_json, write_atomically
from memories.system.processes import last_line
from mining.environment import LAUNCHED, memem_command, set_by_project, without_session

_HUNG_SECONDS = 8
_START_SECONDS = 120  # it may have to rebuild its database first
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 5, 900
_HANDSHAKE_SECONDS = 20  # Claude Code allows an MCP server 30, and the bridge needs some of them


class LaunchFailure(NamedTuple):
    """The content of launch.json."""

    failures: int = 0  # in a row
    at: float = 0
    error: str = ""


def ensure_server(*, wait: float, python: str = "") -> Server | None:
    """Return the server, starting it if need be and waiting for it up to `wait` seconds.

    `python` is an interpreter that has memem's dependencies; without one, memem's own environment is used.
    """
    if not _current_server():
        if python or not _is_backing_off():
            start(python)
        if python or install.is_ready():
            wait_until(lambda: bool(_current_server()) or not is_held("launch"), wait)
    return _current_server()


def require_server() -> Server:
    """Return the server or raise, for callers that already run in a full environment."""
    if not (server := ensure_server(wait=30, python=sys.executable)):
        raise MememError(f"The server did not start: {last_error() or 'it is still starting'}")
    return server


def start(python: str = "") -> None:
    """Start a detached launcher, unless one is at work."""
    if is_held("launch"):
        return
    environment = without_session(os.environ) | {"MEMEM_DIR": state_file("")}
    environment[LAUNCHED] = os.environ.get("CLAUDE_CODE_SESSION_ID", "")
    for name in set_by_project(os.environ.get("CLAUDE_PROJECT_DIR", "")):
        environment.pop(name, None)
    opting_out.keep_exclusions()
    environment.pop("MEMEM_EXCLUDE", None)  # or the server would hold on to it after `exclude --off`
    for name in ("MEMEM_OBSIDIAN_VAULT", "MEMEM_VENV"):  # the server works in another folder
        if environment.get(name):
            environment[name] = str(Path(environment[name]).expanduser().absolute())
    quiet = subprocess.DEVNULL
    subprocess.run(
        [sys.executable, "-I", "-X", "utf8", str(install.ROOT / "hooks" / "entry.py"), "launch", python],
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
        cwd=install.state_dir(),
        env=environment,
        start_new_session=True,
        check=False,
    )


def stop() -> bool:
    """Stop the server, and return whether one was running."""
    wait_until(lambda: bool(find_server()) or not is_held("server"), 10)  # it may be starting
    if not (server := find_server()):
        return False
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(server.pid, number)
        if wait_until(lambda: getattr(find_server(), "pid", None) != server.pid and not _is_ending(), 5):
            break
    return True


def last_error() -> str:
    return _last_failure().error


def obstacle() -> str:
    """Return why there is no server, in words for the user, or nothing if no cause is known."""
    if error := last_error():
        return f"not running: {error}"
    return "" if install.is_ready() else "installing in the background; memory starts in a minute or so"


def as_banner(text: str) -> bytes:
    return json.dumps({"systemMessage": f"[memem] {text}"}).encode()


def wait_until(done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.03)
    return True


def main() -> None:
    """Run `entry.py launch PYTHON`, or `entry.py launch --await-install`."""
    if sys.argv[2] == "--await-install":
        ensure_server(wait=0)
        wait_until(lambda: install.is_ready() or not is_held("launch"), _HANDSHAKE_SECONDS)
    else:
        _launch(sys.argv[2])


def _launch(python: str) -> None:
    """Detach, bring the server up, and record a failure for the banner."""
    with os.fdopen(os.open(state_file("launch.lock"), os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        if not wait_until(lambda: _try_lock(lock.fileno()), 0.1):
            return
        if os.fork():  # the orphan keeps the lock, and a hook's timeout no longer reaches it
            os._exit(0)
        try:
            _bring_up(python)
        except (MememError, OSError) as error:
            failure = LaunchFailure(_last_failure().failures + 1, time.time(), str(error)[:300])
            write_atomically(_failure_file(), json.dumps(failure._asdict()).encode())
            return
        _failure_file().unlink(missing_ok=True)
    if not python:
        install.add_semantic()


def _bring_up(python: str) -> None:
    wait_until(lambda: bool(find_server()) or not is_held("server"), _START_SECONDS)
    if (server := _current_server()) and server.answers(_HUNG_SECONDS):
        return
    stop()
    if not python:
        install.install("core")
    command = memem_command(python or str(install.python()), "serve", "--idle-exit")
    output = Path(state_file("server.out"))
    output.touch(mode=0o600)
    environment = {"MALLOC_ARENA_MAX": "1", **os.environ}  # or on Linux each thread keeps a heap at its peak size
    with output.open("wb") as file:
        child = subprocess.Popen(command, stdout=file, stderr=file, env=environment, start_new_session=True)
    wait_until(lambda: bool(find_server()) or child.poll() is not None, _START_SECONDS)
    if child.poll() is not None and not is_held("server"):
        raise MememError(last_line(output.read_text("utf-8", "replace")).removeprefix("memem: ") or "the server died")


def _current_server() -> Server | None:
    server = find_server()
    return server if server and not server.is_older_than(__version__) else None


def _is_ending() -> bool:
    """Whether a server has withdrawn its address but still holds its lock."""
    return is_held("server") and not find_server()


def _try_lock(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_backing_off() -> bool:
    failure = _last_failure()
    delay = min(_FIRST_BACK_OFF << max(failure.failures - 1, 0), _LONGEST_BACK_OFF)
    return 0 <= time.time() - failure.at < delay


def _last_failure() -> LaunchFailure:
    match read_json(_failure_file()):
        case {"failures": int(failures), "at": float(at) | int(at), "error": str(error)}:
            return LaunchFailure(failures, at, error)
    return LaunchFailure()


def _failure_file() -> Path:
    return Path(state_file("launch.json"))

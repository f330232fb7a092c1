"""The one resident process: Django on waitress, and the threads that look after the vault and the miner."""

import json
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import filelock
from django.core.handlers.wsgi import WSGIRequest
from django.core.wsgi import get_wsgi_application
from django.urls import resolve
from waitress.server import create_server

import hooks.api
from hooks import __version__, answers
from hooks.agents import settings_files
from memem_site import access, database
from memem_site.server.threads import Upkeep
from memories.errors import MememError
from memories.system import deferred, state
from memories.system.files import read_json, write_atomically
from mining.environment import memem_command

DEFAULT_PORT = 27749
THREADS = 8  # briefings, which wait for the model, take at most half
_HOOK_ROUTE = "/api/v1/hooks"
_FIRST_SYNC_SECONDS = 2  # a vault that takes longer to read is served while it is read


def serve(
    port: int | None, *, idle_exit: bool, announce: Callable[[int], None], finish_erasures: Callable[[], None]
) -> None:
    """Run the server until it is stopped. Without a port, it takes the usual one or else a free one."""
    try:
        held = state.lock("server").acquire(timeout=1)  # a client's look at the lock holds it for an instant
    except filelock.Timeout:
        running = read_json(state.path("server.json")).get("port", "unknown")
        raise MememError(f"memem is already running (port {running}); try `memem open` or `memem stop`") from None
    with held:
        state.path("server.json").unlink(missing_ok=True)
        with suppress(OSError):  # on a full disk the earlier script stays
            if settings_files.script_path().exists():
                settings_files.write_script()
        listener = _listen(port)
        port = listener.getsockname()[1]
        upkeep = Upkeep(idle_exit=idle_exit, finish_erasures=finish_erasures)
        try:
            _run(listener, upkeep, announce)
        finally:
            state.path("server.json").unlink(missing_ok=True)
            upkeep.stop()
    if upkeep.restart:
        # Only a new process image drops every thread's hold on the old database and settings.
        command = memem_command(sys.executable, "serve", f"--port={port}")
        if idle_exit:
            command.append("--idle-exit")
        os.execv(sys.executable, command)
    deferred.run()


def _run(listener: socket.socket, upkeep: Upkeep, announce: Callable[[int], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: upkeep.interrupt())
    upkeep.start()
    web = create_server(
        _application(upkeep),
        sockets=[listener],
        threads=THREADS,
        max_request_body_size=32_000_000,
        max_request_header_size=4_000_000,  # the playground's address holds whatever log was pasted
    )
    threading.Thread(target=web.run, name="web", daemon=True).start()
    upkeep.synced.wait(_FIRST_SYNC_SECONDS)
    port = listener.getsockname()[1]
    record = {"port": port, "pid": os.getpid(), "token": access.TOKEN, "version": __version__}
    announce(port)
    write_atomically(state.path("server.json"), json.dumps(record).encode())
    upkeep.watch_over(database.file())


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", DEFAULT_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(0)
        raise MememError(f"Port {port} cannot be used ({error}); `--port 0` picks a free one") from None


def _application(upkeep: Upkeep) -> WSGIApplication:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # whitenoise misses the collected static folder, which we do without
        django = get_wsgi_application()
    resolve(_HOOK_ROUTE)  # imports every route now, and not during the first prompt

    def application(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        upkeep.last_request = time.monotonic()
        if not (agent := _agent_of_hook(environ)):
            return django(environ, start)
        # Django's middleware and routing would take longer than most answers.
        body = hooks.api.reply(agent, environ["wsgi.input"].read(), environ.get("HTTP_X_MEMEM_ENVIRONMENT", ""))
        start("200 OK", [("Content-Type", "application/json"), ("Content-Length", str(len(body)))])
        return [body]

    return application


def _agent_of_hook(environ: WSGIEnvironment) -> str:
    """Return the agent, if this is exactly the request that the hook client makes. Django judges any other."""
    request = (environ["REQUEST_METHOD"], environ["PATH_INFO"], environ.get("HTTP_HOST"))
    agent = environ["QUERY_STRING"].removeprefix("agent=")
    if request != ("POST", _HOOK_ROUTE, "127.0.0.1") or agent not in answers.HOSTS:
        return ""
    return agent if access.Bearer()(WSGIRequest(environ)) else ""

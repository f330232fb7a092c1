"""Which backend takes a call on a route. A new one gets its line here."""

from dataclasses import replace

from django.conf import settings

from mining.llm import routing
from mining.llm.backend import Backend, Finding
from mining.llm.claude_cli import ClaudeCli
from mining.llm.codex_cli import CodexCli
from mining.llm.route import CODEX, Route


def backend_of(route: Route | None = None) -> Backend:
    """Return the backend of a route, whether or not its program is there. With no route, it is the one to report on."""
    if settings.MEMEM.model_url:
        from mining.llm.openai_server import OpenAiServer  # its HTTP client takes time and memory to load

        return OpenAiServer()
    route = route or routing.usual()
    return CodexCli(route) if route.program == CODEX else ClaudeCli(route)


def backend_for(route: Route | None = None) -> Backend | None:
    """Return the backend of a route, if there is a model to call."""
    backend = backend_of(route)
    return None if backend.why_missing() else backend


def destination(route: Route | None) -> str:
    """Say where the text of a route goes, for the user."""
    if settings.MEMEM.model_url:
        return "the server at MEMEM_MODEL_URL"
    if not route:
        return "no model, until its route is known"
    return str(route) if backend_for(route) else f"no model, as there is no {route.program} to call"


def examine() -> list[Finding]:
    """Examine the backend of each route in use, for `doctor`."""
    backends = {backend.account: backend for backend in map(backend_for, routing.to_report()) if backend}
    if not backends and (cause := backend_of().why_missing()):
        return [replace(cause, detail=f"{cause.detail}, so mining is by rules and briefings are local")]
    return list(dict.fromkeys(finding for backend in backends.values() for finding in backend.examine()))

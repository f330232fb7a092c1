"""Which backend takes a call on a route. A new one gets its line here."""

from dataclasses import replace

from django.conf import settings

from mining.llm import claude_cli, programs, routing
from mining.llm.backend import Backend, Finding
from mining.llm.claude_cli import ClaudeCli
from mining.llm.route import CODEX, Route


def backend_for(route: Route | None = None) -> Backend | None:
    """Return the backend of a route, if its program is there. With no route, it is the one to report on."""
    if settings.MEMEM.model_url:
        from mining.llm.openai_server import OpenAiServer  # its HTTP client takes time and memory to load

        return OpenAiServer()
    route = route or routing.usual()
    program = programs.find(route.program)
    if not program:
        return None
    if route.program == CODEX:
        from mining.llm.codex_cli import CodexCli  # few need its TOML library

        return CodexCli(program, route)
    claude = ClaudeCli(program, route)
    return None if claude.is_too_old() else claude


def account_of(route: Route | None = None) -> str:
    backend = backend_for(route)
    return backend.account if backend else ""


def destination(route: Route | None) -> str:
    """Say where the text of a route goes, for the user."""
    if settings.MEMEM.model_url:
        return "the server at MEMEM_MODEL_URL"
    if route and not backend_for(route):
        return f"no model, as there is no {route.program} to call"
    return str(route or "no model, until its route is known")


def why_none(route: Route | None = None) -> Finding:
    """Explain why a route has no backend."""
    route = route or routing.usual()
    if route.program == CODEX:
        return Finding("codex", False, "the codex CLI is not on PATH or in its usual places", "Install Codex.")
    if program := claude_cli.find():
        return ClaudeCli(program, route).version_finding()
    detail = f"the claude CLI ({claude_cli.OLDEST_VERSION} or later) is not on PATH or in its usual places"
    return Finding("claude", False, detail, "Install Claude Code, or set MEMEM_MODEL_URL.")


def examine() -> list[Finding]:
    """Examine the backend of each route in use, for `doctor`."""
    backends = {backend.account: backend for backend in map(backend_for, routing.to_report()) if backend}
    findings = [finding for backend in backends.values() for finding in backend.examine()]
    if findings:
        return list(dict.fromkeys(findings))
    cause = why_none()
    return [replace(cause, detail=f"{cause.detail}, so mining is by rules and briefings are local")]

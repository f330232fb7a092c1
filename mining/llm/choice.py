"""Which backend takes a call. A new one gets its line here."""

from dataclasses import replace

from django.conf import settings

from memories.system import agents
from mining import profiles
from mining.llm import claude_cli, programs
from mining.llm.backend import Backend, Finding
from mining.llm.claude_cli import ClaudeCli


def backend_for(profile: str = "") -> Backend | None:
    """Return the backend that takes a call, if there is one.

    `profile` is the Claude Code configuration folder whose login should pay; by default this process's.
    """
    if settings.MEMEM.model_url:
        from mining.llm.openai_server import OpenAiServer  # its HTTP client takes time and memory to load

        return OpenAiServer()
    claude = _claude(profile)
    if claude:
        return None if claude.is_too_old() else claude
    return _codex()


def account_of(profile: str = "") -> str:
    backend = backend_for(profile)
    return backend.account if backend else ""


def why_none() -> Finding:
    """Explain why no backend can be used."""
    if claude := _claude(""):
        return claude.version_finding()
    detail = f"the claude CLI ({claude_cli.OLDEST_VERSION} or later) is not on PATH or in its usual places"
    fix = "Install Claude Code, or set MEMEM_MODEL_URL, or run `memem connect codex`."
    return Finding("claude", False, detail, fix)


def examine() -> list[Finding]:
    """Examine the backend of each profile in use, for `doctor`."""
    left = profiles.uninstalled()
    backends: dict[str, Backend] = {}
    for folder in profiles.known():
        is_in_use = folder == profiles.own() or folder not in left
        if is_in_use and (backend := backend_for(str(folder))):
            backends[backend.account] = backend
    findings = [finding for backend in backends.values() for finding in backend.examine()]
    if findings:
        return list(dict.fromkeys(findings))
    cause = why_none()
    return [replace(cause, detail=f"{cause.detail}, so mining is by rules and briefings are local")]


def _claude(profile: str) -> ClaudeCli | None:
    program = claude_cli.find()
    return ClaudeCli(program, profiles.resolve(profile)) if program else None


def _codex() -> Backend | None:
    """Return Codex, but only once the user has connected it: its account then gets their dialogue and pays."""
    connection = agents.connection("codex")
    if connection and connection.homes and (program := programs.find("codex")):
        from mining.llm.codex_cli import CodexCli  # few need its TOML library

        return CodexCli(program, connection.homes[0])
    return None

"""The Claude Code CLI as a plain model: its version, who pays, the isolated `claude -p` call, and its result."""

import json
import re
import subprocess
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from django.conf import settings

from memories.system.files import read_json, stamp_at
from memories.system.processes import last_line
from mining import profiles
from mining.environment import KEY_HELPER, set_in
from mining.llm import programs, routing
from mining.llm.backend import (
    Finding,
    ModelAnswer,
    ModelError,
    ModelQuestion,
    TooLongError,
    failure,
    timed_out,
)
from mining.llm.replies import forgiving_schema, last_object
from mining.llm.route import CLAUDE, Route, is_route_variable, stated_for
from mining.models import Outcome
from mining.sources.records import Json

OLDEST_VERSION = "2.1.169"  # the first that has all of _FLAGS; the last to come was --safe-mode

# These keep the user's tools, hooks, plugins and memory out of a call, so none is ever left out.
_FLAGS = [
    *("--safe-mode", "--strict-mcp-config", "--tools", "", "--disable-slash-commands", "--no-session-persistence"),
    *("--effort", "low", "--max-turns", "3", "--output-format", "json"),
]
_SETTINGS = {"verbose": False, "language": "", "disableAllHooks": True}
# The helper's own words may hold a key, and any user of this machine can read a command's arguments.
_RUN_KEY_HELPER = f'cd "${{MEMEM_ROUTE_FOLDER:-.}}" && eval "${KEY_HELPER}"'
_ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or an @path in a transcript makes the CLI send that file
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_MAX_RETRIES": "2",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "8000",
    "API_TIMEOUT_MS": "60000",
}
_FRESH_SECONDS = 120  # the CLI is slow to start, so what it says of itself holds this long
_VERSION = re.compile(r"(\d+\.\d+\.\d+)\S*(?: \(Claude Code\)|\s*\Z)")
# A limit can come as a successful reply. Prose that merely mentions one does not open with it.
_NOTICE = re.compile(
    r"(?i)\s*(?:claude(?: ai)? |api error: |your? |you(?:'|’| ha)ve |\d+-hour |weekly |session |usage |rate )*"
    r"(?:limit (?:reached|exceeded)|(?:hit|reached) your [\w -]{0,20}limit|credit balance is|not logged in|invalid api)"
)


def _answer_in(result: Json) -> ModelAnswer:
    """Read the object that `claude -p` prints."""
    structured, usage, cost = result["structured_output"].value, result["usage"], result["total_cost_usd"].value
    text = result.text("result") if structured is None else json.dumps(structured)
    kinds = ("input", "cache_creation_input", "cache_read_input", "output")
    *read, written = (max(0, usage.number(f"{kind}_tokens") or 0) for kind in kinds)
    error = _error_in(result) if result["is_error"] or _NOTICE.match(text) else None
    return ModelAnswer(text, sum(read), written, cost if isinstance(cost, float | int) else 0, error)


def _error_in(result: Json) -> ModelError:
    # The subtype is "success" on most failures, so it is only a last source of words.
    message, kind = result.text("result", "errors", "subtype"), result.text("api_error")
    if kind == "max_output_tokens":
        return TooLongError(message)
    if kind == "request_timeout":
        return ModelError(message, Outcome.TIMEOUT)
    return failure(message, result.number("api_error_status") or 0, f"{kind} {result.text('terminal_reason')}")


def find() -> str | None:
    return programs.find(CLAUDE)


class ClaudeCli(programs.AgentCli):
    update_fix = f"Run `claude update`, for version {OLDEST_VERSION} or later."

    def __init__(self, route: Route) -> None:
        super().__init__(route)
        variables, key_names = dict(route.variables), dict(route.key_digests).keys()
        self.model = settings.MEMEM.model
        if "model" not in settings.MEMEM.model_fields_set:  # a gateway may have its own small model
            small = variables.get("ANTHROPIC_SMALL_FAST_MODEL", self.model)
            self.model = variables.get("ANTHROPIC_DEFAULT_HAIKU_MODEL", small)
        self._has_api_key = "ANTHROPIC_API_KEY" in key_names and settings.MEMEM.billing != "subscription"
        self._payer = ""  # if the route takes neither the profile's login nor an API key
        if route.cloud:
            self._payer = "your cloud account"
        elif key_names & {"ANTHROPIC_AUTH_TOKEN", KEY_HELPER}:
            self._payer = "the gateway's account" if route.address else "the account of your token"
        where = "" if profiles.is_usual(route.profile) else f" with CLAUDE_CONFIG_DIR={route.profile}"
        self.login_fix = f"Renew the key or login of {route}." if self._payer else f"Run `claude auth login`{where}."

    def ask(self, question: ModelQuestion) -> ModelAnswer:
        environment = _environment(self.route, with_api_key=self._uses_api_key()) | _ENVIRONMENT
        arguments = ["-p", "--model", self.model, *_FLAGS, *self._settings_options()]
        arguments += ["--system-prompt", question.instructions]
        if question.schema:
            arguments += ["--json-schema", json.dumps(forgiving_schema(question.schema), separators=(",", ":"))]
        message = question.message.replace("@", "\\u0040")  # an @ makes the CLI attach the file that it names
        try:
            done = self.run(arguments, environment, question.timeout, message)
            output, said = done.stdout, last_line(done.stderr or done.stdout)
            error = failure(f"claude exited with {done.returncode} and no result: {said}")
        except subprocess.TimeoutExpired as expired:  # it may have answered, and then not ended
            output, error = expired.output, timed_out(question.timeout)
        # A wrapper may print around the result, and the model may copy what was escaped for the CLI.
        if result := last_object(output.replace(r"\\u0040", "@"), "is_error", "result", "structured_output"):
            return _answer_in(Json(result))
        raise error

    def examine(self) -> list[Finding]:
        payer = self._payer or ("your API key" if self._uses_api_key() else self._payer_of_login())
        detail = f"{payer} pays for model calls" if payer else "claude is not logged in"
        name = "claude login" if self.account == routing.usual().login else f"claude login #{self.account[:4]}"
        return [self._version_finding(), Finding(name, bool(payer), f"{detail} ({self.route})", self.login_fix)]

    def why_missing(self) -> Finding | None:
        if not self.program:
            detail = f"the claude CLI ({OLDEST_VERSION} or later) is not on PATH or in its usual places"
            return Finding(CLAUDE, False, detail, "Install Claude Code, or set MEMEM_MODEL_URL.")
        finding = self._version_finding()
        return None if finding.ok else finding

    def is_logged_in(self) -> bool | None:
        said = None if self._has_api_key or self._payer else self._login(time.time()).get("loggedIn")
        return None if said is None else bool(said)

    def _version_finding(self) -> Finding:
        """A CLI that does not say its version passes. It is still never called without a flag that it refuses."""
        version = _version(self.program, stamp_at(self.program))
        if _is_too_old(version):  # an update leaves the script that starts it as it was
            version = _version(self.program, time.time() // _FRESH_SECONDS)
        is_recent = not _is_too_old(version)
        needs = f"memem needs {OLDEST_VERSION} or later, which can be called without your tools, hooks and plugins"
        return Finding(CLAUDE, is_recent, f"{self.program}, version {version or 'unknown'}; {needs}", self.update_fix)

    def _uses_api_key(self) -> bool:
        """Return whether a call is given the API key. It would silently win over a subscription."""
        if not self._has_api_key:
            return False
        return settings.MEMEM.billing == "api-key" or self._ran_on_key() or "subscription" not in self._payer_of_login()

    def _ran_on_key(self) -> bool:
        """Return whether the route's sessions took its key, even beside a subscription."""
        if self.route.folder or (self.route.address and self.route in routing.seen()):
            return True
        folder = Path.home() if profiles.is_usual(self.route.profile) else self.route.profile
        match read_json(folder / ".claude.json"), self.route.keys():
            case {"customApiKeyResponses": {"approved": list(endings)}}, {"ANTHROPIC_API_KEY": str(key)}:
                return key[-20:] in endings  # the user told Claude Code to use it
        return False

    def _payer_of_login(self) -> str:
        """Return who pays when the CLI is given no API key, or "" if it is not logged in."""
        login = self._login(time.time() // _FRESH_SECONDS)
        if not login.get("loggedIn"):
            return ""
        is_subscription = re.search(r"(?i)claude\.?ai|oauth|subscription", str(login.get("authMethod", "claude.ai")))
        return "your subscription" if is_subscription else "your API key"

    def _login(self, period: float) -> dict[str, object]:
        with suppress(ModelError, subprocess.TimeoutExpired):
            return _auth_status(self.program, self.route, period)
        return {}

    def _settings_options(self) -> list[str]:
        """Return the options that keep a call on its route, where the profile's settings would overrule that."""
        wanted = dict(self.route.variables) | (self.route.keys() or {})
        helper = {KEY_HELPER: _RUN_KEY_HELPER} if KEY_HELPER in wanted else {}
        options = ["--settings", json.dumps(_SETTINGS | helper)]
        for name, value in stated_for(self.route.profile, "").items():
            if is_route_variable(name) and wanted.get(name, "") != value:
                return [*options, "--setting-sources", ""]
        return options


@lru_cache
def _version(program: str, stamp: str | float) -> str:
    """Return the CLI's version, or "" if it does not say. It is asked once for each stamp."""
    try:
        printed = programs.run([program, "--version"], programs.environment(Route(CLAUDE, profiles.own())), 5).stdout
    except (ModelError, subprocess.TimeoutExpired):
        return ""
    return found[1] if (found := _VERSION.search(printed)) else ""


def _is_too_old(version: str) -> bool:
    return bool(version) and list(map(int, version.split("."))) < list(map(int, OLDEST_VERSION.split(".")))


@lru_cache
def _auth_status(program: str, route: Route, period: float) -> dict[str, object]:
    done = programs.run([program, "auth", "status"], _environment(route, with_api_key=False), 15)
    return last_object(done.stdout, "loggedIn")


def _environment(route: Route, *, with_api_key: bool) -> dict[str, str]:
    environment = programs.environment(route) | {"MEMEM_ROUTE_FOLDER": route.folder}
    if not with_api_key:
        environment.pop("ANTHROPIC_API_KEY", None)
    if route.profile != profiles.own():
        # This process has inherited the login and the settings of the profile that started it.
        for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", *set_in(profiles.own())):
            if not is_route_variable(name):
                environment.pop(name, None)
        if not profiles.is_usual(route.profile):
            environment["CLAUDE_CONFIG_DIR"] = str(route.profile)
    return environment

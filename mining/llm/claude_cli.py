"""The Claude Code CLI as a plain model: its version, who pays, the isolated `claude -p` call, and its result."""

import json
import math
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from pydantic import NonNegativeInt

from memories.system.files import read_json
from memories.system.processes import last_line
from mining import profiles
from mining.environment import set_in
from mining.llm import keys, programs, replies, routing
from mining.llm.backend import (
    Finding,
    ModelAnswer,
    ModelError,
    ModelQuestion,
    ModelTimeoutError,
    ModelUnavailableError,
    TokenUsage,
    TooLongError,
    error_for_status,
    one_line,
    timed_out,
)
from mining.llm.route import KEY_HELPER, Route, is_route_variable, stated_for
from mining.models import Outcome
from mining.sources.records import CamelCaseRecord, JsonRecord

OLDEST_VERSION = "2.1.169"  # the first that has all of _FLAGS; the last to come was --safe-mode

# These keep the user's tools, hooks, plugins and memory out of a call, so none is ever left out.
_FLAGS = [
    "--safe-mode",
    "--strict-mcp-config",
    *("--tools", ""),
    "--disable-slash-commands",
    "--no-session-persistence",
    *("--effort", "low"),
    *("--max-turns", "3"),
    *("--output-format", "json"),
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
_FRESH_SECONDS = 120
_UPDATE = f"Run `claude update`, for version {OLDEST_VERSION} or later."
_VERSION = re.compile(r"(\d+\.\d+\.\d+)\S*(?: \(Claude Code\)|\s*\Z)")
_SUBSCRIPTION = re.compile(r"(?i)claude\.?ai|oauth|subscription")

# The signs of each outage, in a result's `api_error`, its HTTP status or its text. The first that fits holds.
_OUTAGES = {
    Outcome.LIMIT: r"usage.limit|(?:hit|reached) your [\w -]{0,20}limit|limit reached|credit balance",
    Outcome.DENIED: r"^40[34]|(?:organi[sz]ation|account)\b.{0,40}\b(?:disabled|suspended)|disabled organi[sz]ation",
    Outcome.LOGGED_OUT: r"^401|no_credential|not logged in|run /login|invalid api key",
    Outcome.OFFLINE: r"(?:unable to|cannot|can.t) (?:connect|reach)|connection(?: error| refused|_failed)|ENOTFOUND",
}
_STATUS = re.compile(r"API Error: (\d{3})")
# A limit can come as a successful reply. Prose that merely mentions one does not open with it.
_NOTICE = re.compile(
    r"(?i)\s*(?:claude(?: ai)? |api error: |your? |you(?:'|’| ha)ve |\d+-hour |weekly |session |usage |rate )*"
    r"(?:limit (?:reached|exceeded)|(?:hit|reached) your|credit balance is|not logged in|invalid api key)"
)

_supported_versions: dict[str, str] = {}  # by program
_recent_outputs: dict[tuple["ClaudeCli", str], tuple[float, str]] = {}  # by subcommand: when, and what it printed


class ClaudeTokens(JsonRecord):
    input_tokens: NonNegativeInt = 0
    cache_creation_input_tokens: NonNegativeInt = 0
    cache_read_input_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0


class ClaudeResult(JsonRecord):
    """The object that `claude -p` prints."""

    is_error: bool | None = None
    result: str = ""
    structured_output: object = None
    errors: object = None
    subtype: str = ""  # "success" on most failures, so it is only a last source of words
    terminal_reason: str = ""
    api_error: str = ""
    api_error_status: int = 0
    usage: ClaudeTokens = ClaudeTokens()
    total_cost_usd: float = 0

    @classmethod
    def find(cls, output: str) -> "ClaudeResult | None":
        """Pick the result out of the output. A wrapper may print around it."""
        output = output.replace(r"\\u0040", "@")  # the model may copy what was escaped for the CLI
        found = replies.last_object(output, with_any_of={"is_error", "result", "structured_output"})
        return cls.model_validate(found) if found else None

    def answer(self, exit_status: int) -> ModelAnswer:
        """Return the answer, or raise the ModelError that the result means."""
        tokens = self.usage
        read = tokens.input_tokens + tokens.cache_creation_input_tokens + tokens.cache_read_input_tokens
        usage = TokenUsage(read, tokens.output_tokens, self.total_cost_usd)
        if self.structured_output is not None and not self.is_error:
            return ModelAnswer(json.dumps(self.structured_output), usage)
        has_failed = exit_status != 0 if self.is_error is None else self.is_error
        if has_failed:
            error = self.outage() or self._failure()
        elif _NOTICE.match(self.result) and (outage := self.outage()):
            error = outage
        else:
            return ModelAnswer(self.result, usage)
        error.usage = usage
        raise error

    def outage(self) -> ModelError | None:
        signs = f"{self._status} {self.api_error} {self._message[:200]}"
        for outcome, pattern in _OUTAGES.items():
            if re.search(pattern, signs, re.IGNORECASE):
                return ModelUnavailableError(self._message, outcome)
        return None

    def _failure(self) -> ModelError:
        if self.terminal_reason == "prompt_too_long":
            return TooLongError(self._message, Outcome.TOO_LONG)
        if self.api_error == "max_output_tokens":
            return TooLongError(self._message)
        if self.api_error == "request_timeout":
            return ModelTimeoutError(self._message)
        return error_for_status(self._status, self._message)

    @property
    def _message(self) -> str:
        return one_line(str(self.result or self.errors or self.subtype))

    @property
    def _status(self) -> int:
        """Return the API's HTTP status, or 0 if it gave none."""
        named = _STATUS.search(self._message)
        return self.api_error_status or (int(named[1]) if named else 0)


class ClaudeLogin(CamelCaseRecord):
    """The object that `claude auth status` prints."""

    logged_in: bool | None = None  # None if the CLI does not say
    auth_method: str = "claude.ai"

    @property
    def is_subscription(self) -> bool:
        return bool(self.logged_in and _SUBSCRIPTION.search(self.auth_method))


def find() -> str | None:
    return programs.find("claude")


@dataclass(frozen=True)
class ClaudeCli:
    program: str
    route: Route
    name = "claude"

    @property
    def model(self) -> str:
        """Return MEMEM_MODEL if the user set it, or else the small model that the route names."""
        variables = dict(self.route.variables)
        small = variables.get("ANTHROPIC_DEFAULT_HAIKU_MODEL") or variables.get("ANTHROPIC_SMALL_FAST_MODEL")
        return small if small and "model" not in settings.MEMEM.model_fields_set else str(settings.MEMEM.model)

    @property
    def account(self) -> str:
        return "" if self.route.is_plain and profiles.is_usual(self.route.profile) else self.route.login

    @property
    def login_fix(self) -> str:
        if self._payer_besides_login():
            return f"Renew the key or login of this route: {self.route}."
        where = "" if profiles.is_usual(self.route.profile) else f" with CLAUDE_CONFIG_DIR={self.route.profile}"
        return f"Run `claude auth login`{where}."

    def ask(self, question: ModelQuestion) -> ModelAnswer:
        deadline = time.monotonic() + question.timeout
        environment = self._environment(with_key=self._uses_api_key(question.timeout / 2)) | _ENVIRONMENT
        command = [self.program, "-p", "--model", self.model, *_FLAGS, *self._settings_options()]
        command += ["--system-prompt", question.instructions]
        if question.schema:
            command += ["--json-schema", json.dumps(replies.forgiving_schema(question.schema), separators=(",", ":"))]
        message = question.message.replace("@", "\\u0040")  # an @ makes the CLI attach the file that it names
        try:
            done = programs.run(command, environment, deadline - time.monotonic(), message)
        except subprocess.TimeoutExpired as error:
            if result := ClaudeResult.find(error.output):  # it answered, and then would not end
                return result.answer(0)
            raise timed_out(question.timeout) from None
        if result := ClaudeResult.find(done.stdout):
            return result.answer(done.returncode)
        programs.raise_if_flag_refused(self.name, done, _UPDATE)
        text = one_line(last_line(done.stderr or done.stdout))
        outage = ClaudeResult(result=text).outage()
        raise outage or ModelError(f"claude exited with {done.returncode} and no result: {text}")

    def is_logged_in(self) -> bool | None:
        return None if self._may_use_key or self._payer_besides_login() else self._login(15, max_age=0).logged_in

    def examine(self) -> list[Finding]:
        payer = self._payer_besides_login()
        if not payer and self._uses_api_key(15):
            payer = "your API key"
        if not payer and (login := self._login(15)).logged_in:
            payer = "your subscription" if login.is_subscription else "your API key"
        detail = f"{payer} pays for model calls" if payer else "claude is not logged in"
        name = "claude login" if self.route.login == routing.usual().login else f"claude login #{self.route.login[:4]}"
        return [self.version_finding(), Finding(name, bool(payer), f"{detail} ({self.route})", self.login_fix)]

    def version_finding(self) -> Finding:
        needs = f"memem needs {OLDEST_VERSION} or later, which can be called without your tools, hooks and plugins"
        detail = f"{self.program}, version {self.version() or 'unknown'}; {needs}"
        return Finding("claude", not self.is_too_old(), detail, _UPDATE)

    def version(self) -> str:
        """Return the CLI's version, or "" if it does not say. Any but a supported one is asked for again."""
        if self.program in _supported_versions:
            return _supported_versions[self.program]
        found = _VERSION.search(self._output_of("--version", timeout=5))
        if not found:
            return ""
        if _numbers(found[1]) >= _numbers(OLDEST_VERSION):
            _supported_versions[self.program] = found[1]
        return found[1]

    def is_too_old(self) -> bool:
        return bool(self.version()) and self.program not in _supported_versions

    @property
    def _may_use_key(self) -> bool:
        return "ANTHROPIC_API_KEY" in dict(self.route.key_digests) and settings.MEMEM.billing != "subscription"

    def _payer_besides_login(self) -> str:
        """Return who pays if the route takes neither the profile's login nor an API key."""
        if self.route.is_cloud:
            return "your cloud account"
        if {"ANTHROPIC_AUTH_TOKEN", KEY_HELPER} & dict(self.route.key_digests).keys():
            return "the gateway's account" if self.route.address else "the account of your token"
        return ""

    def _uses_api_key(self, timeout: float) -> bool:
        """Return whether a call is given the API key. It would silently win over a subscription."""
        if not self._may_use_key:
            return False
        return settings.MEMEM.billing == "api-key" or self._ran_on_key() or not self._login(timeout).is_subscription

    def _ran_on_key(self) -> bool:
        """Return whether the route's sessions took its key, even beside a subscription."""
        if self.route.folder or (self.route.address and self.route in routing.in_use()):
            return True
        folder = Path.home() if profiles.is_usual(self.route.profile) else self.route.profile
        key = (keys.of_route(self.route) or {}).get("ANTHROPIC_API_KEY", "")
        match read_json(folder / ".claude.json"):
            case {"customApiKeyResponses": {"approved": list(endings)}}:  # the user told Claude Code to use these
                return key[-20:] in endings
        return False

    def _login(self, timeout: float, max_age: float = _FRESH_SECONDS) -> ClaudeLogin:
        """Return how the CLI is logged in when it has no API key."""
        output = self._output_of("auth status", timeout, max_age)
        if not output:  # a short deadline must not decide who pays for later calls
            _recent_outputs.pop((self, "auth status"), None)
        return ClaudeLogin.model_validate(replies.last_object(output, with_any_of={"loggedIn"}))

    def _output_of(self, subcommand: str, timeout: float, max_age: float = _FRESH_SECONDS) -> str:
        """Return what a subcommand prints, or printed a moment ago, since the CLI is slow to start."""
        asked_at, output = _recent_outputs.get((self, subcommand), (-math.inf, ""))
        if time.monotonic() - asked_at < max_age:
            return output
        try:
            output = programs.run(
                [self.program, *subcommand.split()], self._environment(with_key=False), timeout
            ).stdout
        except (ModelError, subprocess.TimeoutExpired):
            output = ""
        _recent_outputs[self, subcommand] = time.monotonic(), output
        return output

    def _settings_options(self) -> list[str]:
        """Return the options that keep a call on its route, where the profile's settings would overrule that."""
        wanted = dict(self.route.variables) | (keys.of_route(self.route) or {})
        of_profile = stated_for(self.route.profile, "")
        differs = any(is_route_variable(name) and wanted.get(name, "") != value for name, value in of_profile.items())
        helper = {KEY_HELPER: _RUN_KEY_HELPER} if KEY_HELPER in wanted else {}
        return ["--settings", json.dumps(_SETTINGS | helper), *(["--setting-sources", ""] if differs else [])]

    def _environment(self, *, with_key: bool) -> dict[str, str]:
        profile = self.route.profile
        environment = programs.environment(self.route) | {"MEMEM_ROUTE_FOLDER": self.route.folder}
        if not with_key:
            environment.pop("ANTHROPIC_API_KEY", None)
        if profile != profiles.own():
            # This process has inherited the login and the settings of the profile that started it.
            for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", *set_in(profiles.own())):
                if not is_route_variable(name):
                    environment.pop(name, None)
            if not profiles.is_usual(profile):
                environment["CLAUDE_CONFIG_DIR"] = str(profile)
        return environment


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))

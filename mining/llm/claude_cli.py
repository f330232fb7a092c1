"""The Claude Code CLI as a plain model: its version, who pays, and the isolated `claude -p` call."""

import json
import re
import subprocess
import time
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from django.conf import settings

from memories.system.processes import last_line
from mining import profiles
from mining.environment import set_in
from mining.llm import claude_results, failures, programs, replies, schemas
from mining.llm.backend import Answer, Finding, Question
from mining.llm.failures import ModelError, ModelUnavailableError, one_line
from mining.models import Outcome

# Before this, a call without the user's settings could delete transcripts that they had chosen to keep.
OLDEST_VERSION = "2.1.101"

_ISOLATION = {
    "--safe-mode": [],
    "--strict-mcp-config": [],
    "--tools": [""],
    "--disable-slash-commands": [],
    "--no-session-persistence": [],
    "--settings": ['{"verbose":false,"language":"","disableAllHooks":true}'],
    "--effort": ["low"],
    "--max-turns": ["3"],
}
_STAND_INS = {
    "--safe-mode": {"--setting-sources": [""]},
    "--tools": {"--disallowedTools": ["Bash,Edit,Write,Read,Glob,Grep,WebFetch,WebSearch,Task,NotebookEdit"]},
}
_ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or an @path in a transcript makes the CLI send that file
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_MAX_RETRIES": "2",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "8000",
    "API_TIMEOUT_MS": "60000",
}
_FRESH_SECONDS = 120


class Payer(StrEnum):
    SUBSCRIPTION = "subscription"
    API_KEY = "api-key"
    NOBODY = ""


@dataclass(frozen=True)
class _Said:
    """What the CLI last said when it was asked."""

    text: str
    at: float

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self.at < _FRESH_SECONDS


_Build = tuple[Path, float]  # a CLI's file and that file's date, which an update changes
_unknown_flags: dict[_Build, set[str]] = {}
_versions: dict[_Build, _Said] = {}
_logins: dict["ClaudeCli", _Said] = {}


def find() -> str | None:
    return programs.find("claude")


@dataclass(frozen=True)
class ClaudeCli:
    program: str
    profile: Path
    name = "claude"

    @property
    def model(self) -> str:
        return str(settings.MEMEM.model)

    @property
    def account(self) -> str:
        return "" if profiles.is_usual(self.profile) else str(self.profile)

    @property
    def login_fix(self) -> str:
        where = f" with CLAUDE_CONFIG_DIR={self.account}" if self.account else ""
        return f"Run `claude auth login`{where}."

    def ask(self, question: Question) -> Answer:
        schema = json.dumps(schemas.forgiving(question.schema), separators=(",", ":")) if question.schema else None
        message = question.message.replace("@", "\\u0040")  # an @ makes the CLI attach the file that it names
        try:
            done = self.run(question.instructions, message, schema, question.timeout)
        except subprocess.TimeoutExpired as error:
            if result := claude_results.result_in(error.output):  # it answered, and then would not end
                return claude_results.answer_in(result, 0)
            raise failures.timed_out(question.timeout) from None
        except OSError as error:
            raise ModelUnavailableError(f"{self.program} cannot be run: {error.strerror}", Outcome.DENIED) from None
        if result := claude_results.result_in(done.stdout):
            return claude_results.answer_in(result, done.returncode)
        text = one_line(last_line(done.stderr or done.stdout))
        claude_results.raise_if_outage(text, {})
        raise ModelError(f"claude exited with {done.returncode} and no result: {text}")

    def is_logged_in(self) -> bool | None:
        if self._may_use_key:
            return None
        method = self._ask_login(15)
        return None if method is None else bool(method)

    def examine(self) -> list[Finding]:
        details = {
            Payer.SUBSCRIPTION: "your subscription pays for model calls",
            Payer.API_KEY: "your API key pays for model calls",
            Payer.NOBODY: "claude is not logged in",
        }
        payer = self.payer()
        name = "claude login" if self.profile == profiles.own() else f"claude login ({self.profile})"
        return [self.version_finding(), Finding(name, payer != Payer.NOBODY, details[payer], self.login_fix)]

    def version_finding(self) -> Finding:
        detail = f"{self.program}, version {self.version() or 'unknown'}; memem supports {OLDEST_VERSION} and later"
        return Finding("claude", not self.is_too_old(), detail, "Run `claude update`.")

    def version(self) -> str:
        """Empty if the CLI does not say. Only a supported one is not asked again, since a wrapper hides an update."""
        said = _versions.get(self._build)
        is_supported = said and said.text and not _is_too_old(said.text)
        if not said or not (is_supported or said.is_fresh):
            output = self._output_of("--version", timeout=5)
            found = re.search(r"(\d+\.\d+\.\d+)\S* \(Claude Code\)", output) or re.match(r"v?(\d+\.\d+\.\d+)", output)
            said = _versions[self._build] = _Said(found[1] if found else "", time.monotonic())
        return said.text

    def is_too_old(self) -> bool:
        return _is_too_old(self.version())

    def payer(self) -> Payer:
        if self._uses_api_key(15):
            return Payer.API_KEY
        method = self._login(15)
        if not method:
            return Payer.NOBODY
        return Payer.SUBSCRIPTION if _is_subscription(method) else Payer.API_KEY

    def run(self, system: str, prompt: str, schema: str | None, timeout: float) -> "subprocess.CompletedProcess[str]":
        """Raises subprocess.TimeoutExpired, once the call and all its children are dead."""
        deadline = time.monotonic() + timeout
        environment = self._environment(with_key=self._uses_api_key(timeout / 2)) | _ENVIRONMENT
        unknown = _unknown_flags.setdefault(self._build, set())
        while True:
            flags, text = _flags(system, schema, unknown), prompt
            if "--system-prompt" in unknown:
                text = f"{system}\n\n{text}"
            if schema and "--json-schema" in unknown:
                text = f"{text}\n\nAnswer with only a JSON object of this schema: {schema}"
            command = [self.program, "-p", "--model", self.model, "--output-format", "json"]
            command += [word for flag, values in flags.items() for word in (flag, *values)]
            done = programs.run(command, environment, deadline - time.monotonic(), text)
            refused = re.search(r"(?i)(?:unknown|unrecognized) \w+:? '?(--[\w-]+)", done.stderr)
            if not (done.returncode and refused and refused[1] in flags):
                return done
            unknown.add(refused[1])

    @property
    def _build(self) -> _Build:
        file = Path(self.program)
        return file.resolve(), file.stat().st_mtime

    @property
    def _may_use_key(self) -> bool:
        key = self._environment(with_key=True).get("ANTHROPIC_API_KEY")
        return bool(key) and settings.MEMEM.billing != "subscription"

    def _uses_api_key(self, timeout: float) -> bool:
        """An inherited key silently wins over a subscription, so it is passed on only on purpose."""
        if not self._may_use_key:
            return False
        return settings.MEMEM.billing == "api-key" or not _is_subscription(self._login(timeout))

    def _login(self, timeout: float) -> str:
        """How the CLI is logged in when it has no API key; empty if it is not."""
        said = _logins.get(self)
        if said and said.is_fresh:
            return said.text
        return self._ask_login(timeout) or ""

    def _ask_login(self, timeout: float) -> str | None:
        for status in replies.objects_in(self._output_of("auth", "status", timeout=timeout)):
            if "loggedIn" in status:
                method = str(status.get("authMethod", "claude.ai")) if status["loggedIn"] else ""
                _logins[self] = _Said(method, time.monotonic())
                return method
        return None

    def _output_of(self, *arguments: str, timeout: float) -> str:
        try:
            return programs.run([self.program, *arguments], self._environment(with_key=False), timeout).stdout
        except (OSError, subprocess.TimeoutExpired):
            return ""

    def _environment(self, *, with_key: bool) -> dict[str, str]:
        environment = programs.environment()
        if not with_key:
            environment.pop("ANTHROPIC_API_KEY", None)
        if self.profile != profiles.own():
            # This process has inherited the login and gateway of the profile that started it.
            for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", *set_in(profiles.own())):
                environment.pop(name, None)
            if not profiles.is_usual(self.profile):
                environment["CLAUDE_CONFIG_DIR"] = str(self.profile)
        return environment


def _flags(system: str, schema: str | None, unknown: set[str]) -> dict[str, list[str]]:
    flags = _ISOLATION | {"--system-prompt": [system]}
    if schema:
        flags["--json-schema"] = [schema]
    for flag in unknown:
        flags |= _STAND_INS.get(flag, {})
    return {flag: values for flag, values in flags.items() if flag not in unknown}


def _is_subscription(method: str) -> bool:
    return bool(re.search(r"(?i)claude\.?ai|oauth|subscription", method))


def _is_too_old(version: str) -> bool:
    return bool(version) and list(map(int, version.split("."))) < list(map(int, OLDEST_VERSION.split(".")))

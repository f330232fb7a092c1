"""The Claude Code CLI as a plain model: where it is, who pays, and the isolated `claude -p` call."""

import json
import math
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings

from memories.safety.redaction import clean
from memories.system import processes, state
from mining.environment import without_session
from mining.llm import failures
from mining.llm.backend import Answer, Finding, Question, Usage
from mining.llm.failures import ModelError, ModelTimeoutError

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
    "MEMEM_HOOK_DISABLE": "1",
}
_LOGIN_CACHE_SECONDS = 120

# The flags that a CLI has refused, by its file and that file's date.
_unknown_flags: dict[tuple[Path, float], set[str]] = {}
_logins: dict[str, tuple[float, str]] = {}


@dataclass(frozen=True)
class ClaudeCli:
    program: str
    profile: str = ""
    name = "claude"
    account = ""
    login_fix = "Run `claude auth login`."

    @property
    def model(self) -> str:
        return str(settings.MEMEM.model)

    def ask(self, question: Question) -> Answer:
        schema = json.dumps(question.schema, separators=(",", ":")) if question.schema else None
        # An @ would make the CLI attach the file that it names.
        result = _result(
            self.program, question.instructions, question.message.replace("@", "\\u0040"), schema, question.timeout
        )
        failures.raise_if_error(result)
        if result.get("structured_output") is not None:
            return Answer(json.dumps(result["structured_output"]), _usage(result))
        failures.raise_if_notice(result)
        return Answer(str(result.get("result") or ""), _usage(result))

    def is_logged_in(self) -> bool | None:
        return is_logged_in()

    def examine(self) -> list[Finding]:
        payers = {
            "subscription": "your subscription pays for model calls",
            "api-key": "your API key pays for model calls",
        }
        found = payer()
        login = Finding("claude login", bool(found), payers.get(found, "claude is not logged in"), self.login_fix)
        return [Finding("claude", True, self.program), login]


def find() -> str | None:
    return shutil.which("claude")


def work_dir() -> Path:
    """An empty folder, so that no project's files or settings reach the call."""
    folder = state.path("model-calls")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def payer() -> str:
    """ "subscription", "api-key", or "" when the CLI is logged out. It asks the CLI."""
    cli = find()
    if cli and _uses_api_key(cli, 15):
        return "api-key"
    login = _login(cli, 15) if cli else ""
    return login and ("subscription" if _is_subscription(login) else "api-key")


def run(cli: str, system: str, prompt: str, schema: str | None, timeout: float) -> "subprocess.CompletedProcess[str]":
    """Raises subprocess.TimeoutExpired, once the call and all its children are dead."""
    deadline = time.monotonic() + timeout
    environment = _environment(with_key=_uses_api_key(cli, timeout / 2)) | _ENVIRONMENT
    unknown = _unknown_flags.setdefault((Path(cli).resolve(), Path(cli).stat().st_mtime), set())
    while True:
        flags, text = _flags(system, schema, unknown), prompt
        if "--system-prompt" in unknown:
            text = f"{system}\n\n{text}"
        if schema and "--json-schema" in unknown:
            text = f"{text}\n\nAnswer with only a JSON object of this schema: {schema}"
        command = [cli, "-p", "--model", settings.MEMEM.model, "--output-format", "json"]
        command += [word for flag, values in flags.items() for word in (flag, *values)]
        left = deadline - time.monotonic()
        done = processes.run(command, stdin=text, env=environment, cwd=work_dir(), timeout=left)
        refused = re.search(r"(?i)(?:unknown|unrecognized) \w+:? '?(--[\w-]+)", done.stderr)
        if not (done.returncode and refused and refused[1] in flags):
            return done
        unknown.add(refused[1])


def _flags(system: str, schema: str | None, unknown: set[str]) -> dict[str, list[str]]:
    flags = _ISOLATION | {"--system-prompt": [system]} | ({"--json-schema": [schema]} if schema else {})
    for flag in unknown:
        flags |= _STAND_INS.get(flag, {})
    return {flag: values for flag, values in flags.items() if flag not in unknown}


def _uses_api_key(cli: str, timeout: float) -> bool:
    """An inherited key silently wins over a subscription, so it is passed on only on purpose."""
    if not os.environ.get("ANTHROPIC_API_KEY") or settings.MEMEM.billing == "subscription":
        return False
    return settings.MEMEM.billing == "api-key" or not _is_subscription(_login(cli, timeout))


def _is_subscription(method: str) -> bool:
    return bool(re.search(r"(?i)claude\.?ai|oauth|subscription", method))


def is_logged_in() -> bool | None:
    """None if the CLI does not say, or an API key makes it moot."""
    if not (cli := find()) or (os.environ.get("ANTHROPIC_API_KEY") and settings.MEMEM.billing != "subscription"):
        return None
    return None if (method := _ask_login(cli, 15)) is None else bool(method)


def _login(cli: str, timeout: float) -> str:
    """How the CLI is logged in when it has no API key; empty if it is not."""
    asked, method = _logins.get(cli, (-math.inf, ""))
    return method if time.monotonic() - asked < _LOGIN_CACHE_SECONDS else _ask_login(cli, timeout) or ""


def _ask_login(cli: str, timeout: float) -> str | None:
    try:
        done = processes.run([cli, "auth", "status"], env=_environment(with_key=False), cwd=work_dir(), timeout=timeout)
        status = json.loads(done.stdout)
        method = str(status.get("authMethod", "claude.ai")) if status["loggedIn"] else ""
    except (OSError, ValueError, KeyError, TypeError, subprocess.TimeoutExpired):
        return None
    _logins[cli] = time.monotonic(), method
    return method


def _environment(*, with_key: bool) -> dict[str, str]:
    environment = without_session(os.environ)
    environment.pop("DJANGO_SETTINGS_MODULE", None)
    environment.pop("TZ", None)  # Django sets it
    if settings.USER_TZ is not None:
        environment["TZ"] = settings.USER_TZ
    if not with_key:
        environment.pop("ANTHROPIC_API_KEY", None)
    return environment


def _result(cli: str, system: str, message: str, schema: str | None, timeout: float) -> dict[str, Any]:
    try:
        done = run(cli, system, message, schema, timeout)
    except subprocess.TimeoutExpired:
        raise ModelTimeoutError(f"The model did not answer within {timeout:.0f} s") from None
    except OSError as error:
        raise ModelError(f"{cli} cannot be run: {error.strerror}") from None
    try:
        result = json.loads(done.stdout.replace(r"\\u0040", "@"))  # the model may copy what `_message` escaped
    except ValueError:
        result = None
    if isinstance(result, list) and result:  # with the user's `verbose` setting
        result = result[-1]
    if not isinstance(result, dict):
        text = processes.last_line(clean(done.stderr or done.stdout))
        failures.raise_if_outage(text, {})
        raise ModelError(f"claude exited with {done.returncode} and no result: {text}")
    return result | {"is_error": result.get("is_error") or done.returncode != 0}


def _usage(result: dict[str, Any]) -> Usage:
    usage = result["usage"] if isinstance(result.get("usage"), dict) else {}
    tokens = {key: max(count, 0) for key, count in usage.items() if isinstance(count, int)}
    cost = result.get("total_cost_usd")
    return Usage(
        input_tokens=sum(count for key, count in tokens.items() if key.endswith("input_tokens")),
        output_tokens=tokens.get("output_tokens", 0),
        cost_usd=cost if isinstance(cost, float | int) else 0,
    )

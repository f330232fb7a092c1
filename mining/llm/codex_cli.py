"""The Codex CLI as a plain model: `codex exec` with no tools, hooks or stored session, on the user's own login."""

import json
import re
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import tomlkit
from django.conf import settings

from memories.system.files import decode
from memories.system.processes import last_line
from mining.llm import failures, programs, replies, schemas
from mining.llm.backend import Answer, Finding, Question, Usage
from mining.llm.failures import ModelError, ModelUnavailableError, TooLongError, one_line
from mining.models import Outcome

Table = dict[str, Any]  # of Codex's settings

_FLAGS = ["--ephemeral", "--ignore-user-config", "--skip-git-repo-check", "--sandbox", "read-only", "--json"]
# As settings and not as --disable, which is fatal for a name that this version does not know.
_FEATURES = ("hooks", "plugins", "apps", "memories", "shell_tool", "view_image", "multi_agent", "goals")
_ISOLATION: Table = {
    "features": dict.fromkeys([*_FEATURES, "sleep_tool", "image_generation"], False),
    "agents": {"enabled": False},
    "analytics": {"enabled": False},
    "skills": {"include_instructions": False},
    "tools": {"experimental_request_user_input": {"enabled": False}},
    "web_search": "disabled",
    "check_for_update_on_startup": False,
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "project_doc_max_bytes": 0,
    "model_reasoning_effort": "low",
}
# The last tools come from the model's entry in the catalogue, and no setting removes them.
_WITHOUT_TOOLS: Table = {
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "multi_agent_version": None,
    "supports_search_tool": False,
    "tool_mode": None,
}
# Of the user's settings, only those that say where calls go and who pays.
_KEPT = ("model_provider", "openai_base_url", "chatgpt_base_url", "cli_auth_credentials_store", "forced_login_method")
_STATUS = re.compile(r"status:? (\d{3})")
_LIMIT = re.compile(r"(?i)usage limit|quota|status:? 429")
_OFFLINE = re.compile(r"(?i)error sending request|connection failed|waiting for network")
_TOO_LONG = re.compile(r"(?i)context.(?:window|length)")


@dataclass(frozen=True)
class CodexCli:
    program: str
    home: Path
    name = account = "codex"
    login_fix = "Run `codex login`, or set the key of Codex's provider."

    @property
    def model(self) -> str:
        """MEMEM_MODEL's default is Claude's. Empty leaves the choice to Codex."""
        return settings.MEMEM.model if "model" in settings.MEMEM.model_fields_set else ""

    def ask(self, question: Question) -> Answer:
        try:
            with tempfile.TemporaryDirectory(prefix="memem-codex-") as folder:
                environment = self._environment()
                command = [self.program, "exec", *_FLAGS, *self._options(question, Path(folder), environment), "-"]
                done = programs.run(command, environment, question.timeout, question.message)
        except subprocess.TimeoutExpired as error:
            if _OFFLINE.search(error.output):  # Codex would go on trying
                raise ModelUnavailableError("codex cannot reach its provider", Outcome.OFFLINE) from None
            raise failures.timed_out(question.timeout) from None
        except OSError as error:
            raise ModelUnavailableError(f"{self.program} cannot be run: {error.strerror}", Outcome.DENIED) from None
        return _answer(done)

    def is_logged_in(self) -> bool | None:
        return None

    def examine(self) -> list[Finding]:
        found = Finding("codex", True, f"{self.program} takes the model calls, since there is no claude")
        try:
            provider = self._user_settings().get("model_provider", "openai")
            if provider != "openai":
                return [found, Finding("codex login", True, f"Codex's provider {provider} pays for model calls")]
            done = programs.run([self.program, "login", "status"], self._environment(), 15)
        except (ModelError, OSError, subprocess.TimeoutExpired) as error:
            return [found, Finding("codex login", False, str(error), self.login_fix)]
        if done.returncode and "CODEX_API_KEY" not in self._environment():
            return [found, Finding("codex login", False, "codex is not logged in", self.login_fix)]
        return [found, Finding("codex login", True, "your Codex login pays for model calls")]

    def _options(self, question: Question, folder: Path, environment: dict[str, str]) -> list[str]:
        """Writes the files that they name, and adds the provider's secrets to the environment."""
        users = self._user_settings()
        model = self.model or users.get("model", "")
        instructions, catalogue, schema = folder / "instructions.md", folder / "models.json", folder / "schema.json"
        instructions.write_text(question.instructions, "utf-8")
        catalogue.write_text(json.dumps({"models": self._models(model)}), "utf-8")
        table = _ISOLATION | {key: users[key] for key in _KEPT if key in users}
        table |= {"model_instructions_file": str(instructions), "model_catalog_json": str(catalogue)}
        name = users.get("model_provider")
        if provider := users.get("model_providers", {}).get(name):
            table["model_providers"] = {name: _without_secrets(provider, environment)}
        if model:
            table["model"] = model
        options = [f"--config={key}={_toml(value)}" for key, value in table.items()]
        if question.schema:
            schema.write_text(json.dumps(schemas.strict(question.schema)), "utf-8")
            options += ["--output-schema", str(schema)]
        return options

    def _models(self, wanted: str) -> list[Table]:
        """One that Codex does not know would get its default tools, so it gets an entry too."""
        models = [each | _WITHOUT_TOOLS for each in _catalogue(self, Path(self.program).stat().st_mtime)]
        if wanted and all(each["slug"] != wanted for each in models):
            models.append(models[-1] | {"slug": wanted})
        return models

    def _user_settings(self) -> Table:
        file = self.home / "config.toml"
        try:
            return tomllib.loads(decode(file.read_bytes()))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            raise ModelUnavailableError(one_line(f"{file} cannot be read: {error}"), Outcome.DENIED) from None

    def _environment(self) -> dict[str, str]:
        return programs.environment() | {"CODEX_HOME": str(self.home)}


@cache
def _catalogue(cli: CodexCli, built: float) -> list[Table]:
    done = programs.run([cli.program, "debug", "models", "--bundled"], cli._environment(), 15)
    for found in replies.objects_in(done.stdout):
        if found.get("models"):
            return list(found["models"])
    cause = one_line(last_line(done.stderr))
    raise ModelUnavailableError(f"codex cannot be run without its tools; update it ({cause})", Outcome.DENIED)


def _without_secrets(provider: Table, environment: dict[str, str]) -> Table:
    """Any user of this machine can read a command's arguments, so secrets go through the environment."""
    provider = {"request_max_retries": 2, "stream_max_retries": 1} | provider
    if token := provider.pop("experimental_bearer_token", None):
        provider["env_key"] = "MEMEM_CODEX_TOKEN"
        environment["MEMEM_CODEX_TOKEN"] = token
    for number, (header, value) in enumerate(provider.pop("http_headers", {}).items()):
        provider.setdefault("env_http_headers", {})[header] = f"MEMEM_CODEX_HEADER_{number}"
        environment[f"MEMEM_CODEX_HEADER_{number}"] = value
    return provider


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table.as_string()
    return str(tomlkit.item(value).as_string())


def _answer(done: "subprocess.CompletedProcess[str]") -> Answer:
    text, usage, failure = None, Usage(), ""
    for event in replies.objects_in(done.stdout):
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(said)}}:
                text = said
            case {"type": "turn.completed", "usage": {"input_tokens": int(read), "output_tokens": int(written)}}:
                usage = Usage(read, written)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                failure = message
    if failure:
        raise _failure(one_line(failure))
    if text is not None:
        return Answer(text, usage)
    if done.returncode:  # before any turn, so the dialogue is not the cause
        raise ModelUnavailableError(f"codex would not start: {one_line(last_line(done.stderr))}", Outcome.DENIED)
    raise ModelError("codex gave no answer")


def _failure(message: str) -> ModelError:
    if _LIMIT.search(message):
        return ModelUnavailableError(message, Outcome.LIMIT)
    if _TOO_LONG.search(message):
        return TooLongError(message, Outcome.TOO_LONG)
    if "Missing environment variable" in message:
        return ModelUnavailableError(message, Outcome.LOGGED_OUT)
    if _OFFLINE.search(message):
        return ModelUnavailableError(message, Outcome.OFFLINE)
    status = _STATUS.search(message)
    return failures.for_status(int(status[1]) if status else 0, message)

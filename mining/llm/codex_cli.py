"""The Codex CLI as a plain model: `codex exec` with no tools, hooks or stored session, on the user's own login."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tomlkit
from django.conf import settings

from memories.system.processes import last_line
from mining.llm import codex_config, programs, replies
from mining.llm.backend import (
    Finding,
    ModelAnswer,
    ModelError,
    ModelQuestion,
    ModelUnavailableError,
    TokenUsage,
    TooLongError,
    error_for_status,
    one_line,
    timed_out,
)
from mining.llm.codex_config import CodexSettings
from mining.llm.route import Route
from mining.models import Outcome
from mining.sources.records import JsonRecord

# These and _ISOLATION keep the user's tools, hooks and plugins out of a call, so none is ever left out.
_FLAGS = ["--ephemeral", "--ignore-user-config", "--skip-git-repo-check", "--sandbox", "read-only", "--json"]
# As settings and not as --disable, which is fatal for a name that this version does not know.
_FEATURES = ("hooks", "plugins", "apps", "memories", "shell_tool", "view_image", "multi_agent", "goals")
_ISOLATION: dict[str, object] = {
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
_WITHOUT_TOOLS: dict[str, object] = {
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "multi_agent_version": None,
    "supports_search_tool": False,
    "tool_mode": None,
}
_UPDATE = "Update Codex to its latest version."
_STATUS = re.compile(r"status:? (\d{3})")
_OFFLINE = r"(?i)error sending request|connection failed|waiting for network"
# The signs of each kind of failure. The first that fits holds.
_FAILURES = [
    (r"(?i)usage limit|quota|status:? 429", ModelUnavailableError, Outcome.LIMIT),
    (r"(?i)context.(?:window|length)", TooLongError, Outcome.TOO_LONG),
    (r"Missing environment variable", ModelUnavailableError, Outcome.LOGGED_OUT),
    (_OFFLINE, ModelUnavailableError, Outcome.OFFLINE),
]


class CodexCatalogue(JsonRecord):
    models: tuple[dict[str, object], ...] = ()


@dataclass(frozen=True)
class CodexCli:
    program: str
    route: Route
    name = "codex"
    login_fix = "Run `codex login`, or set the key of Codex's provider."

    @property
    def account(self) -> str:
        return self.route.login

    @property
    def model(self) -> str:
        """Return MEMEM_MODEL if the user set it, since its default is Claude's. "" leaves the choice to Codex."""
        return settings.MEMEM.model if "model" in settings.MEMEM.model_fields_set else ""

    def ask(self, question: ModelQuestion) -> ModelAnswer:
        try:
            with tempfile.TemporaryDirectory(prefix="memem-codex-") as folder:
                environment = self._environment()
                command = [self.program, "exec", *_FLAGS, *self._options(question, Path(folder), environment), "-"]
                done = programs.run(command, environment, question.timeout, question.message)
        except subprocess.TimeoutExpired as error:
            if re.search(_OFFLINE, error.output):  # Codex would go on trying
                raise ModelUnavailableError("codex cannot reach its provider", Outcome.OFFLINE) from None
            raise timed_out(question.timeout) from None
        return _answer(done)

    def is_logged_in(self) -> bool | None:
        return None

    def examine(self) -> list[Finding]:
        try:
            # Both fail in a version that cannot be called in isolation, and neither calls a model.
            done = programs.run([self.program, "exec", *_FLAGS, "--help"], self._environment(), 15)
            programs.raise_if_flag_refused(self.name, done, _UPDATE)
            self._models("")
        except (ModelError, subprocess.TimeoutExpired) as error:
            return [Finding("codex", False, str(error), _UPDATE)]
        found = Finding("codex", True, f"{self.program} takes the model calls for Codex's sessions")
        try:
            return [found, Finding("codex login", True, f"{self._payer()} pays for model calls ({self.route})")]
        except (ModelError, subprocess.TimeoutExpired) as error:
            return [found, Finding("codex login", False, str(error), self.login_fix)]

    def _payer(self) -> str:
        provider, environment = self._user_settings().model_provider, self._environment()
        if provider != "openai":
            return f"Codex's provider {provider}"
        done = programs.run([self.program, "login", "status"], environment, 15)
        if done.returncode and "CODEX_API_KEY" not in environment:
            raise ModelError("codex is not logged in")
        return "your Codex login"

    def _options(self, question: ModelQuestion, folder: Path, environment: dict[str, str]) -> list[str]:
        """Return a call's options. This writes the files that they name, and adds secrets to the environment."""
        users = self._user_settings()
        users.model = self.route.model or self.model or users.model
        instructions, catalogue, schema = folder / "instructions.md", folder / "models.json", folder / "schema.json"
        instructions.write_text(question.instructions, "utf-8")
        catalogue.write_text(json.dumps({"models": self._models(users.model)}), "utf-8")
        table = tomlkit.inline_table()
        table.update(_ISOLATION | users.model_dump(exclude={"model_providers"}, exclude_none=True))
        table.update(model_instructions_file=str(instructions), model_catalog_json=str(catalogue))
        if provider := users.model_providers.get(users.model_provider):
            table["model_providers"] = {users.model_provider: provider.without_secrets(environment)}
        options = [f"--config={key}={tomlkit.item(table[key]).as_string()}" for key in table]
        if question.schema:
            schema.write_text(json.dumps(replies.strict_schema(question.schema)), "utf-8")
            options += ["--output-schema", str(schema)]
        return options

    def _models(self, wanted: str | None) -> list[dict[str, object]]:
        """Return Codex's catalogue without tools. A model that is not in it would get tools, so it is added."""
        models = [each | _WITHOUT_TOOLS for each in _catalogue(self, Path(self.program).stat().st_mtime)]
        if wanted and all(each["slug"] != wanted for each in models):
            models.append(models[-1] | {"slug": wanted})
        return models

    def _user_settings(self) -> CodexSettings:
        found = codex_config.settings_for(self.route.profile, self.route.provider)
        if not found:
            message = f"Codex's settings do not say where its provider {self.route.provider} leads"
            raise ModelUnavailableError(one_line(message), Outcome.DENIED)
        return found

    def _environment(self) -> dict[str, str]:
        return programs.environment(self.route) | {"CODEX_HOME": str(self.route.profile)}


@cache
def _catalogue(cli: CodexCli, built: float) -> tuple[dict[str, object], ...]:
    done = programs.run([cli.program, "debug", "models", "--bundled"], cli._environment(), 15)
    models = CodexCatalogue.model_validate(replies.last_object(done.stdout, with_any_of={"models"})).models
    if not models:
        message = f"This codex lists no models, so it cannot be called without their tools. {_UPDATE} {done.stderr}"
        raise ModelUnavailableError(one_line(message), Outcome.DENIED)
    return models


def _answer(done: "subprocess.CompletedProcess[str]") -> ModelAnswer:
    text, usage, failure = None, TokenUsage(), ""
    for event in replies.objects_in(done.stdout):
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(said)}}:
                text = said
            case {"type": "turn.completed", "usage": {"input_tokens": int(read), "output_tokens": int(written)}}:
                usage = TokenUsage(read, written)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                failure = message
    if failure:
        raise _failure(one_line(failure))
    if text is not None:
        return ModelAnswer(text, usage)
    programs.raise_if_flag_refused("codex", done, _UPDATE)
    if done.returncode:  # before any turn, so the dialogue is not the cause
        raise ModelUnavailableError(f"codex would not start: {one_line(last_line(done.stderr))}", Outcome.DENIED)
    raise ModelError("codex gave no answer")


def _failure(message: str) -> ModelError:
    for pattern, error, outcome in _FAILURES:
        if re.search(pattern, message):
            return error(message, outcome)
    status = _STATUS.search(message)
    return error_for_status(int(status[1]) if status else 0, message)

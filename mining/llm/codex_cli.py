"""Codex as a plain model: where its settings send a session's text, and `codex exec` with no tools, hooks or trace."""

import json
import re
import subprocess
import tempfile
import tomllib
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from django.conf import settings
from pydantic import BaseModel

from memories.system.files import decode, stamp_at
from memories.system.processes import last_line
from mining.llm import programs
from mining.llm.backend import (
    Finding,
    ModelAnswer,
    ModelError,
    ModelQuestion,
    ModelUnavailableError,
    failure,
    last_object,
    objects_in,
    strict_schema,
    timed_out,
)
from mining.llm.route import CODEX, Route, digest
from mining.models import Outcome
from mining.sources import codex
from mining.sources.records import Json

_BUILT_IN = "openai"  # the provider that any session can take without a table
_OVERRIDE = "codex -c"  # stands among a route's keys for what only a command line said, which is never at hand
_PROVIDER_OPTION = re.compile(r"(?:model_providers|openai_base_url|chatgpt_base_url)\b.*")
_ON_THE_COMMAND_LINE = re.compile(r"""(?:base_url|env_key|bearer_token)["']?\s*=\s*["']?([^\s"',}]+)""")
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


class CodexProvider(BaseModel, extra="allow"):
    request_max_retries: int = 2
    stream_max_retries: int = 1
    env_key: str | None = None
    experimental_bearer_token: str | None = None
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    gateway_oauth: dict[str, object] | None = None

    def without_secrets(self, environment: dict[str, str]) -> dict[str, object]:
        """Move the secrets into the environment, since any user of this machine can read a command's arguments."""
        table = self.model_dump(exclude={"experimental_bearer_token", "http_headers"}, exclude_none=True)
        if self.experimental_bearer_token:
            table["env_key"] = "MEMEM_CODEX_TOKEN"
            environment["MEMEM_CODEX_TOKEN"] = self.experimental_bearer_token
        for number, (header, value) in enumerate(self.http_headers.items()):
            table["env_http_headers"][header] = f"MEMEM_CODEX_HEADER_{number}"
            environment[f"MEMEM_CODEX_HEADER_{number}"] = value
        return table


class CodexSettings(BaseModel, hide_input_in_errors=True):
    """Those of the user's settings that a call keeps: where it goes, and who pays."""

    model: str | None = None
    model_provider: str = _BUILT_IN
    model_providers: dict[str, CodexProvider] = {}
    openai_base_url: str | None = None
    chatgpt_base_url: str | None = None
    cli_auth_credentials_store: str | None = None
    forced_login_method: str | None = None

    def destination(self, provider: str) -> str:
        """Return all that says where a provider leads, or "" if it is not defined."""
        if provider == _BUILT_IN:
            return repr((self.openai_base_url, self.chatgpt_base_url))
        if provider in self.model_providers:
            return repr(self.model_providers[provider])
        return "built in" if provider == self.model_provider else ""  # such as ollama

    def has_login_in_file(self, home: Path) -> bool:
        """Return whether all of the login is in auth.json. The system's keyring files one under the folder's path."""
        provider = self.model_providers.get(self.model_provider)
        if provider and provider.gateway_oauth:
            return False
        store = self.cli_auth_credentials_store or "file"
        return store == "file" or (store == "auto" and (home / "auth.json").exists())


def route_of(home: Path, environment: dict[str, str]) -> Route:
    """Return the route of a session that chose no provider."""
    choices = _readable_choices(home)
    key_names = [provider.env_key for each in choices for provider in each.model_providers.values()]
    return replace(Route.of_codex(home, environment, filter(None, key_names)), provider=choices[0].model_provider)


def with_provider_of(route: Route, rollout: str) -> Route:
    """Return a route with the provider that a session's rollout names, or with none if memem cannot tell."""
    choices = _readable_choices(route.profile)
    usual = choices[0].model_provider
    offered = {name for each in choices for name in (each.model_provider, *each.model_providers)}
    provider, model = codex.provider_of(Path(rollout)) or (None, "")
    if provider == "" and offered == {usual}:  # an old rollout names none
        provider = usual
    return replace(route, provider=provider or "", model="" if provider == usual else model)


def with_overrides(route: Route, command_line: str) -> Route:
    """Make a route wait if `codex -c` gave its session an address or a login that the settings do not have."""
    stated = "".join(each.destination(route.provider) for each in _readable_choices(route.profile))
    options = " ".join(_PROVIDER_OPTION.findall(command_line))  # a prompt may speak of a base_url too
    if others := [value for value in _ON_THE_COMMAND_LINE.findall(options) if repr(value) not in stated]:
        return replace(route, key_digests=(*route.key_digests, (_OVERRIDE, digest(repr(others)))))
    return route


class CodexCli(programs.AgentCli):
    login_fix = "Run `codex login`, or set the key of Codex's provider."
    update_fix = "Update Codex to its latest version."

    def __init__(self, route: Route) -> None:
        super().__init__(route)
        self.model = settings.MEMEM.model if "model" in settings.MEMEM.model_fields_set else ""  # not Claude's default

    def ask(self, question: ModelQuestion) -> ModelAnswer:
        try:
            with tempfile.TemporaryDirectory(prefix="memem-codex-") as folder:
                environment = self._environment()
                options = self._options(question, Path(folder), environment)
                done = self.run(["exec", *_FLAGS, *options, "-"], environment, question.timeout, question.message)
        except subprocess.TimeoutExpired as error:
            if failure(error.output[-1000:]).outcome == Outcome.OFFLINE:  # Codex would go on trying
                raise ModelUnavailableError("codex cannot reach its provider", Outcome.OFFLINE) from None
            raise timed_out(question.timeout) from None
        text, tokens = None, (0, 0)
        for event in objects_in(done.stdout):
            match event:
                case {"type": "item.completed", "item": {"type": "agent_message", "text": str(said)}}:
                    text = said
                case {"type": "turn.completed", "usage": {"input_tokens": int(read), "output_tokens": int(written)}}:
                    tokens = read, written
                case {"type": "turn.failed", "error": {"message": str(message)}}:
                    raise failure(message)
        if text is None and done.returncode:  # before any turn, so the dialogue is not the cause
            raise ModelUnavailableError(f"codex would not start: {last_line(done.stderr)}", Outcome.DENIED)
        return ModelAnswer(text or "", *tokens)

    def examine(self) -> list[Finding]:
        provider, environment = self.route.provider, self._environment()
        try:
            _choices(self.route.profile)
            # Both fail in a version that cannot be called in isolation, and neither calls a model.
            self.run(["exec", *_FLAGS, "--help"], environment)
            _models(self.program, self.route.profile, stamp_at(self.program))
            is_logged_out = provider == _BUILT_IN and self.run(["login", "status"], environment).returncode
        except (ModelError, subprocess.TimeoutExpired) as error:
            return [Finding(CODEX, False, str(error), "Correct that, or update Codex.")]
        found = Finding(CODEX, True, f"{self.program} takes the model calls for Codex's sessions")
        if is_logged_out and "CODEX_API_KEY" not in environment:
            return [found, Finding("codex login", False, "codex is not logged in", self.login_fix)]
        payer = "your Codex login" if provider == _BUILT_IN else f"Codex's provider {provider}"
        return [found, Finding("codex login", True, f"{payer} pays for model calls ({self.route})")]

    def why_missing(self) -> Finding | None:
        missing = Finding(CODEX, False, "the codex CLI is not on PATH or in its usual places", "Install Codex.")
        return None if self.program else missing

    def why_waiting(self) -> str:
        if _OVERRIDE in dict(self.route.key_digests):
            return "it ran with an address or a key from `codex -c`, which Codex's settings do not have"
        try:
            self._user_settings()
        except ModelError as error:
            return str(error)
        return super().why_waiting()

    def _user_settings(self) -> CodexSettings:
        """Return the settings that lead to the route's provider. Raises if they give it no address, or several."""
        provider = self.route.provider
        choices = [each for each in _choices(self.route.profile) if each.destination(provider)]
        if len({each.destination(provider) for each in choices}) != 1:
            cause = (
                f"memem cannot tell which provider it ran on: Codex's settings need one address for {provider or 'it'}"
            )
            raise ModelUnavailableError(cause, Outcome.DENIED)
        # With `-c`, a session can take any provider that is defined. The model that the settings name is another's.
        taken = choices[0].model_copy(update={"model_provider": provider, "model": None})
        return next((each for each in choices if each.model_provider == provider), taken)

    def _options(self, question: ModelQuestion, folder: Path, environment: dict[str, str]) -> list[str]:
        """Return a call's options. This writes the files that they name, and completes the environment."""
        import tomlkit  # few need it, and it is slow to load

        users = self._user_settings()
        users.model = self.route.model or self.model or users.model
        # Codex sends its folder's AGENTS.md whatever the settings say, so a call gets a folder with only the login.
        # That is linked and never copied, since Codex renews its tokens in place, and the old ones are then void.
        if users.has_login_in_file(self.route.profile):
            users.cli_auth_credentials_store = "file"  # "auto" would move renewed tokens into the keyring
            environment["CODEX_HOME"] = str(folder)
            for name in ("auth.json", "auth.lock", ".env"):
                (folder / name).symlink_to(self.route.profile / name)
        models = _models(self.program, self.route.profile, stamp_at(self.program))
        if users.model and all(each["slug"] != users.model for each in models):  # one that is not listed gets tools
            models = [*models, models[-1] | {"slug": users.model}]
        instructions, catalogue, schema = folder / "instructions.md", folder / "models.json", folder / "schema.json"
        instructions.write_text(question.instructions, "utf-8")
        catalogue.write_text(json.dumps({"models": models}), "utf-8")
        table = tomlkit.inline_table()
        table.update(_ISOLATION | users.model_dump(exclude={"model_providers"}, exclude_none=True))
        table.update(model_instructions_file=str(instructions), model_catalog_json=str(catalogue))
        if provider := users.model_providers.get(users.model_provider):
            table["model_providers"] = {users.model_provider: provider.without_secrets(environment)}
        options = [f"--config={key}={tomlkit.item(table[key]).as_string()}" for key in table]
        if question.schema:
            schema.write_text(json.dumps(strict_schema(question.schema)), "utf-8")
            options += ["--output-schema", str(schema)]
        return options

    def _environment(self) -> dict[str, str]:
        return programs.environment(self.route) | {"CODEX_HOME": str(self.route.profile)}


@lru_cache
def _models(program: str, home: Path, stamp: str) -> list[dict[str, object]]:
    """Return Codex's catalogue of models, without their tools."""
    environment = programs.environment(Route(CODEX, home)) | {"CODEX_HOME": str(home)}
    done = programs.run([program, "debug", "models", "--bundled"], environment, 15)
    if models := Json(last_object(done.stdout, "models"))["models"]:
        return [each.fields | _WITHOUT_TOOLS for each in models]
    message = f"This codex lists no models, so it cannot be called without their tools. {CodexCli.update_fix}"
    raise ModelUnavailableError(f"{message} {done.stderr}", Outcome.DENIED)


def _choices(home: Path) -> list[CodexSettings]:
    """Return the usual settings, and then those that each profile makes of the base."""
    try:
        files = [*home.glob("config.toml"), *sorted(home.glob("*.config.toml"))]
        layers = {file.name: tomllib.loads(decode(file.read_bytes())) for file in files}
        base = layers.pop("config.toml", {})
        inline = base.get("profiles", {})  # as older versions keep them
        profiles = [inline.get(base.get("profile"), {}), *inline.values(), *layers.values()]
        return [CodexSettings.model_validate(_layered(base, profile)) for profile in profiles]
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise ModelUnavailableError(f"Codex's settings in {home} cannot be read: {error}", Outcome.DENIED) from None


def _readable_choices(home: Path) -> list[CodexSettings]:
    with suppress(ModelError):  # the route then waits, and names the cause
        return _choices(home)
    return [CodexSettings()]


def _layered(base: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    tables = [key for key in layer if isinstance(layer[key], dict) and isinstance(base.get(key), dict)]
    return base | layer | {key: _layered(base[key], layer[key]) for key in tables}

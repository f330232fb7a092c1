"""Where Codex's settings send a session's text. A session may have chosen a profile or a provider of its own."""

import re
import tomllib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from memories.system.files import decode
from mining.llm.backend import ModelError, ModelUnavailableError
from mining.llm.route import Route, digest
from mining.models import Outcome
from mining.sources import codex

BUILT_IN = "openai"  # the provider that any session can take without a table
_OVERRIDE = "codex -c"  # stands among a route's keys for what only a command line said, which is never at hand
_PROVIDER_OPTION = re.compile(r"(?:model_providers|openai_base_url|chatgpt_base_url)\b.*")
_ON_THE_COMMAND_LINE = re.compile(r"""(?:base_url|env_key|bearer_token)["']?\s*=\s*["']?([^\s"',}]+)""")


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
    model_provider: str = BUILT_IN
    model_providers: dict[str, CodexProvider] = {}
    openai_base_url: str | None = None
    chatgpt_base_url: str | None = None
    cli_auth_credentials_store: str | None = None
    forced_login_method: str | None = None

    def destination(self, provider: str) -> str:
        """Return all that says where a provider leads, or "" if it is not defined."""
        if provider == BUILT_IN:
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
    key_names = [provider.env_key for each in choices for provider in each.model_providers.values() if provider.env_key]
    return replace(Route.of_codex(home, environment, key_names), provider=choices[0].model_provider)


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


def settings_for(route: Route) -> CodexSettings:
    """Return the settings that lead to a route's provider. Raises if they give it no address, or several."""
    provider = route.provider
    if _OVERRIDE in dict(route.key_digests):
        cause = "it ran with an address or a key from `codex -c`, which Codex's settings do not have"
        raise ModelUnavailableError(cause, Outcome.DENIED)
    defining = [each for each in choices_in(route.profile) if each.destination(provider)]
    if len({each.destination(provider) for each in defining}) != 1:
        cause = f"memem cannot tell which provider it ran on: Codex's settings need one address for {provider or 'it'}"
        raise ModelUnavailableError(cause, Outcome.DENIED)
    for each in defining:
        if each.model_provider == provider:
            return each
    # With `-c`, a session can take any provider that is defined. The model that the settings name is another's.
    return defining[0].model_copy(update={"model_provider": provider, "model": None})


def choices_in(home: Path) -> list[CodexSettings]:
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
        return choices_in(home)
    return [CodexSettings()]


def _layered(base: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    tables = [key for key in layer if isinstance(layer[key], dict) and isinstance(base.get(key), dict)]
    return base | layer | {key: _layered(base[key], layer[key]) for key in tables}

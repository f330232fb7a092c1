"""Where Codex's settings send a session's text. A session may have chosen a profile or a provider of its own."""

import tomllib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from memories.system.files import decode, stamp_at
from mining.llm.backend import ModelUnavailableError, one_line
from mining.models import Outcome

_BUILT_IN = "openai"  # the one provider that needs no table, and whose address no variable of a session's changes


class CodexProvider(BaseModel, extra="allow"):
    request_max_retries: int = 2
    stream_max_retries: int = 1
    env_key: str | None = None
    experimental_bearer_token: str | None = None
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}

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
    model_provider: str = "openai"
    model_providers: dict[str, CodexProvider] = {}
    openai_base_url: str | None = None
    chatgpt_base_url: str | None = None
    cli_auth_credentials_store: str | None = None
    forced_login_method: str | None = None

    @property
    def destination(self) -> str:
        if self.model_provider == _BUILT_IN:
            return repr((self.openai_base_url, self.chatgpt_base_url))
        return repr(self.model_providers.get(self.model_provider))


def files(home: Path) -> list[Path]:
    """Return the file of the base settings, and then that of each profile."""
    return [home / "config.toml", *sorted(home.glob("*.config.toml"))]


def usual_provider(home: Path) -> str:
    """Return the provider of a session that chose none."""
    with suppress(ModelUnavailableError):  # the call then names the file
        return _choices(home)[0].model_provider
    return _BUILT_IN


def provider_of(home: Path, named: str) -> str:
    """Return the provider of a session whose rollout names this one, or none. It is "" if memem cannot tell."""
    try:
        choices = _choices(home)
    except ModelUnavailableError:  # the call then names the file
        return named or _BUILT_IN
    offered = {name for each in choices for name in (each.model_provider, *each.model_providers)}
    provider = named or (offered.pop() if len(offered) == 1 else "")
    return provider if provider and settings_for(home, provider) else ""


def settings_for(home: Path, provider: str) -> CodexSettings | None:
    """Return the settings that lead to a provider, or None if they give it no address, or several."""
    choices = _choices(home)
    provider = provider or choices[0].model_provider
    chosen = [each.model_copy() for each in choices if each.model_provider == provider]
    defining = [each for each in choices if provider == _BUILT_IN or provider in each.model_providers]
    # With `-c`, a session can take any provider that is defined. The model that the settings name is another's.
    found = chosen + [each.model_copy(update={"model_provider": provider, "model": None}) for each in defining]
    return found[0] if len({each.destination for each in found}) == 1 else None


def _choices(home: Path) -> list[CodexSettings]:
    """Return the base settings, and then those that each profile makes of them."""
    base, *profiles = (_read(file, stamp_at(file)) for file in files(home))
    inline = base.get("profiles", {})  # as older versions keep them
    try:
        layers = [inline.get(base.get("profile"), {}), *inline.values(), *profiles]
        return [CodexSettings.model_validate(_layered(base, layer)) for layer in layers]
    except ValueError as error:
        raise _unreadable(home / "config.toml", error) from None


def _layered(base: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    tables = [key for key in layer if isinstance(layer[key], dict) and isinstance(base.get(key), dict)]
    return base | layer | {key: _layered(base[key], layer[key]) for key in tables}


@lru_cache(maxsize=64)
def _read(file: Path, stamp: str) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(file.read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise _unreadable(file, error) from None


def _unreadable(file: Path, error: Exception) -> ModelUnavailableError:
    return ModelUnavailableError(one_line(f"{file} cannot be read: {error}"), Outcome.DENIED)

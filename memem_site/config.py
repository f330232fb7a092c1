"""The user's settings: MEMEM_* variables first, then config.toml in the state folder."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, HttpUrl, SecretStr, TypeAdapter, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from memories.errors import MememError
from memories.system.files import decode, read_json

PREFIX = "MEMEM_"
_FOLDERS = ("obsidian_vault", "extra_session_dirs", "program_dirs")
_MAY_HOLD_A_SECRET = ("model_key", "model_url")


class Config(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    dir: Path = Path("~/.memem")
    obsidian_vault: Path = Path("~/obsidian-brain")
    extra_session_dirs: Annotated[list[Path], NoDecode] = []
    exclude: Annotated[list[str], NoDecode] = []
    miner_settle_seconds: float = Field(300, ge=0, le=10**8)
    daily_calls: int = Field(200, ge=0)
    model: str = "haiku"
    model_timeout_seconds: float = Field(120, gt=0, le=600)
    model_url: str = ""
    model_key: SecretStr = SecretStr("")
    program_dirs: Annotated[list[Path], NoDecode] = [Path("/opt/homebrew/bin"), Path("/usr/local/bin")]
    billing: Literal["auto", "subscription", "api-key"] = "auto"
    assembly: Literal["model", "local"] = "model"
    start_chars: int = Field(2000, ge=0, le=8900)
    guard: bool = True
    show_recalls: bool = True
    semantic: bool = True
    embedding_model: str = "Xenova/all-MiniLM-L6-v2"
    dialogue_days: int = Field(365, ge=0, le=36500)
    idle_seconds: float = Field(1800, gt=0)

    @field_validator("extra_session_dirs", "program_dirs", "exclude", mode="before")
    @classmethod
    def _split_like_path(cls, value: object) -> object:
        return [part for part in value.split(os.pathsep) if part] if isinstance(value, str) else value

    @field_validator("dir", "obsidian_vault")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111  Path.expanduser raises on ~nobody

    @field_validator("model_url")
    @classmethod
    def _web_address(cls, url: str) -> str:
        if url:
            TypeAdapter(HttpUrl).validate_python(url)
        return url.strip()

    @field_validator("extra_session_dirs", "program_dirs")
    @classmethod
    def _all_absolute(cls, paths: list[Path]) -> list[Path]:
        return [cls._absolute(path) for path in paths]


def load_config() -> Config:
    file = Path(os.environ.get(f"{PREFIX}DIR") or "~/.memem").expanduser() / "config.toml"
    from_file = {key: value for key, value in _read(file).items() if not os.environ.get(PREFIX + key.upper())}
    try:
        return Config(**_remembered(file.parent) | from_file)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        name = f"{key} in {file}" if key in from_file else PREFIX + key.upper()
        value = "wrong" if key in _MAY_HOLD_A_SECRET else repr(first["input"])
        raise MememError(f"{name} is {value}: {first['msg'].lower()}") from None


def _remembered(state_dir: Path) -> dict[str, Any]:
    """The vault that a variable last named. A terminal often lacks a variable that the agent was started with."""
    last = read_json(state_dir / "vault.json")
    if last.get("from_environment") and not os.environ.get(f"{PREFIX}OBSIDIAN_VAULT"):
        return {"obsidian_vault": last.get("path")}
    return {}


def _read(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(decode(file.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        message = f"{file} cannot be read: {error}"
        if re.search("hex|escape", str(error), re.IGNORECASE):
            message += "; put a value with backslashes in 'single quotes'"
        raise MememError(message) from None
    values = {key.lower().removeprefix(PREFIX.lower()): value for key, value in values.items() if value != ""}
    for key in values:
        if key in ("dir", "venv", "skip_sync"):
            raise MememError(f"{key} in {file} has no effect there: set {PREFIX}{key.upper()} instead")
        if key not in Config.model_fields:
            raise MememError(f"{key} in {file} is not a setting")
    return {key: _folders(key, value, file) if key in _FOLDERS else value for key, value in values.items()}


def _folders(key: str, value: object, file: Path) -> object:
    """A relative path would mean another folder wherever memem is started."""
    if isinstance(value, list):
        return [_folders(key, each, file) for each in value]
    if isinstance(value, str) and not (value := os.path.expandvars(value)).startswith(("/", "~")):
        raise MememError(f"{key} in {file} is {value!r}: it should start with / or ~")
    return value

"""The user's settings: MEMEM_* variables first, then config.toml in the state folder."""

import os
import re
import secrets
import tomllib
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfoNotFoundError

import tzlocal
from filelock import FileLock
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    HttpUrl,
    JsonValue,
    SecretStr,
    TypeAdapter,
    ValidationError,
    field_validator,
)

from memories.errors import MememError
from memories.system import folder_lists
from memories.system.files import decode, read_json, write_atomically

PREFIX = "MEMEM_"
_FOLDERS = ("obsidian_vault", "extra_session_dirs", "program_dirs")
_MAY_HOLD_A_SECRET = ("model_key", "model_url", "model_extra_fields")


def _absolute(path: Path) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111  Path.expanduser raises on ~nobody


def _split_like_path(value: object) -> object:
    return [part for part in value.split(os.pathsep) if part] if isinstance(value, str) else value


Folder = Annotated[Path, AfterValidator(_absolute)]
Folders = Annotated[list[Folder], BeforeValidator(_split_like_path)]


class Config(BaseModel, frozen=True, validate_default=True):
    dir: Folder = Path("~/.memem")
    obsidian_vault: Folder = Path("~/obsidian-brain")
    extra_session_dirs: Folders = []
    exclude: list[str] = []
    miner_settle_seconds: float = Field(300, ge=0, le=10**8)
    daily_calls: int = Field(200, ge=0)
    model: str = "haiku"
    model_timeout_seconds: float = Field(120, gt=0, le=600)
    model_url: str = ""
    model_key: SecretStr = SecretStr("")
    model_extra_fields: dict[str, JsonValue] = {}
    program_dirs: Folders = [Path("/opt/homebrew/bin"), Path("/usr/local/bin")]
    billing: Literal["auto", "subscription", "api-key"] = "auto"
    assembly: Literal["model", "local"] = "model"
    start_chars: int = Field(2000, ge=0, le=8900)
    guard: bool = True
    show_recalls: bool = True
    semantic: bool = True
    embedding_model: str = "Xenova/all-MiniLM-L6-v2"
    dialogue_days: int = Field(365, ge=0, le=36500)
    idle_seconds: float = Field(1800, gt=0)

    @field_validator("model_extra_fields", mode="before")
    @classmethod
    def _request_fields(cls, value: object) -> object:
        fields = TypeAdapter(dict[str, JsonValue]).validate_json(value) if isinstance(value, str) else value
        if isinstance(fields, dict) and ("messages" in fields or fields.get("stream")):
            raise ValueError("`messages` and `stream` cannot be set")
        return fields

    @field_validator("model_url")
    @classmethod
    def _web_address(cls, url: str) -> str:
        if url:
            TypeAdapter(HttpUrl).validate_python(url)
        return url.strip()

    def current_error(self) -> str:
        """Return what is wrong with the settings as they are written now, or an empty string."""
        try:
            load_config()
        except MememError as error:
            return str(error)
        return ""


def load_config() -> Config:
    """Read the settings. A mistake in them raises MememError, which names the setting and where it is."""
    last = read_json(_state_dir() / "vault.json")
    # A terminal often lacks a variable that the agent was started with, so the vault that it named is remembered.
    values = {"obsidian_vault": last.get("path")} if last.get("from_environment") else {}
    values |= _read_file(_config_file())
    excluded = _folder_entries(values.get("exclude", []))
    for key in Config.model_fields:
        if value := os.environ.get(PREFIX + key.upper()):
            values[key] = value
    # The variable adds to the file's list. In its place, it would lift those exclusions.
    values["exclude"] = _folder_entries(os.environ.get(f"{PREFIX}EXCLUDE", "")) + excluded
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        variable = PREFIX + key.upper()
        name = variable if os.environ.get(variable) else f"{key} in {_config_file()}"
        value = "wrong" if key in _MAY_HOLD_A_SECRET else repr(first["input"])
        raise MememError(f"{name} is {value}: {first['msg'].lower()}") from None


def stand_in_config() -> Config:
    """Return the defaults with the vault last used: enough to report, while the real settings cannot be read."""
    vault = read_json(_state_dir() / "vault.json").get("path") or Config.model_fields["obsidian_vault"].default
    return Config.model_construct(dir=_state_dir(), obsidian_vault=Path(str(vault)).expanduser())


def secret_key(state_dir: Path) -> str:
    """Return this installation's key, which is made on first use along with the private state folder."""
    file = state_dir / "secret_key"
    try:
        if not (file.exists() and file.stat().st_size):
            state_dir.mkdir(parents=True, exist_ok=True)
            state_dir.chmod(0o700)
            with FileLock(state_dir / "setup.lock", mode=0o600):
                if not (file.exists() and file.stat().st_size):
                    write_atomically(file, secrets.token_urlsafe(48).encode())
        return file.read_text("latin-1")
    except OSError as error:
        raise MememError(f"MEMEM_DIR ({state_dir}) cannot be used: {error.strerror}") from None


def local_time_zone() -> str:
    """Return the machine's zone, so that dates and the daily cap follow the user's day."""
    try:
        return tzlocal.get_localzone_name() or "UTC"
    except ZoneInfoNotFoundError:  # the system's files name different zones
        return "UTC"


def _state_dir() -> Path:
    return Path(os.environ.get(f"{PREFIX}DIR") or "~/.memem").expanduser().absolute()


def _config_file() -> Path:
    return _state_dir() / "config.toml"


def _read_file(file: Path) -> dict[str, object]:
    """Read config.toml as people save it: with a byte-order mark, or with a variable's name for a key."""
    try:
        written = tomllib.loads(decode(file.read_bytes())) if file.exists() else {}
    except (OSError, ValueError) as error:
        raise MememError(f"{file} cannot be read: {error}{_hint(error)}") from None
    values = {}
    for name, value in written.items():
        key = name.lower().removeprefix(PREFIX.lower())
        if key in ("dir", "venv", "skip_sync"):
            raise MememError(f"{key} in {file} has no effect there: set {PREFIX}{key.upper()} instead")
        if key not in Config.model_fields:
            raise MememError(f"{key} in {file} is not a setting")
        if key in values:
            raise MememError(f"{key} is set twice in {file}")
        if isinstance(value, str):
            value = value.strip()
        if value != "":
            values[key] = _expand_folders(key, value) if key in _FOLDERS else value
    return values


def _hint(error: Exception) -> str:
    """Return what people most often have to change for this error of TOML's."""
    if re.search("hex|escape", str(error), re.IGNORECASE):
        return "; put a value with backslashes in 'single quotes'"
    if "Invalid value" in str(error):
        return '; put text in "straight quotes", and write true and false in lower case'
    return ""


def _folder_entries(value: object) -> list[str]:
    entries = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, str):
            raise MememError(f"exclude in {_config_file()} is {value!r}: it should be a list of folders")
        entries += folder_lists.entries(os.path.expandvars(item), is_one_item=item is not value)
    return entries


def _expand_folders(key: str, value: object) -> object:
    """Expand variables, and refuse a relative path, which would mean another folder wherever memem is started."""
    if isinstance(value, list):
        return [_expand_folders(key, each) for each in value]
    expanded = os.path.expandvars(str(value))
    if not expanded.startswith(("/", "~")):
        raise MememError(f"{key} in {_config_file()} is {expanded!r}: it should start with / or ~")
    return expanded

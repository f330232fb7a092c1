"""A route: the endpoint and login that a session ran on. It names its keys, which stay in memory, by digests."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from mining import profiles
from mining.environment import KEY_HELPER, stated_in

CLAUDE, CODEX = "claude", "codex"
_HANDED_OVER = "MEMEM_HELD_KEYS"

_NETWORK = r"(?i:(?:https?|no)_proxy)$|NODE_EXTRA_CA_CERTS"
_OF_CLAUDE = rf"ANTHROPIC_|CLAUDE_CODE_(?:USE|SKIP|CLIENT)_|{KEY_HELPER}|{_NETWORK}"
_OF_A_CLOUD = r"AWS_|GOOGLE_|GCLOUD_|CLOUDSDK_|CLOUD_ML_|VERTEX_|AZURE_"
_OF_CODEX = rf"OPENAI_|CODEX_OSS_|CODEX_\w*(?:KEY|TOKEN)$|{_NETWORK}"
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock",
    "CLAUDE_CODE_USE_VERTEX": "Google Vertex AI",
    "CLAUDE_CODE_USE_FOUNDRY": "Microsoft Foundry",
    "CLAUDE_CODE_USE_MANTLE": "Amazon Bedrock (Mantle)",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": "Claude Platform on AWS",
}
# Only these may be written down. Any other variable is taken for a key.
_NO_KEY = re.compile(
    rf"_URL|_MODEL|_REGION|_PROFILE|_PROJECT|_RESOURCE|_FILE$|_CERT$|_CREDENTIALS$|^CLAUDE_CODE_(?:USE|SKIP)_|{_NETWORK}"
)
_SAYS_WHERE = re.compile(rf"_URL|_PROFILE|_PROJECT|_RESOURCE|_CREDENTIALS|{'|'.join(_CLOUDS)}")

_held: dict[str, str] = {}  # the keys that hooks and commands have brought, by digest


@dataclass(frozen=True)
class Route:
    """All that a call needs to go where a session went. It holds no key, so it can be stored."""

    program: str  # CLAUDE or CODEX
    profile: Path  # that program's configuration folder
    variables: tuple[tuple[str, str], ...] = ()
    key_digests: tuple[tuple[str, str], ...] = ()  # by variable
    folder: str = ""  # of the project whose settings have a part in it
    provider: str = ""  # Codex's name for it; empty until that is known
    model: str = ""  # that a session ran on, if its provider is not Codex's usual one

    @classmethod
    def of_claude(cls, profile: Path, environment: Mapping[str, str], folder: str = "") -> "Route":
        names = f"{_OF_CLAUDE}|{_OF_A_CLOUD}" if _cloud_in(environment) else _OF_CLAUDE
        return cls(CLAUDE, profile, *_without_keys(environment, names), folder)

    @classmethod
    def of_codex(cls, home: Path, environment: Mapping[str, str], key_names: Iterable[str]) -> "Route":
        names = "|".join([_OF_CODEX, *(f"{re.escape(name)}$" for name in key_names)])
        return cls(CODEX, home, *_without_keys(environment, names))

    @property
    def endpoint(self) -> tuple[object, ...]:
        """Where its text goes, and with which kind of login. It stays the same when a key is renewed."""
        places = [(name, value.rstrip("/")) for name, value in self.variables if _SAYS_WHERE.search(name)]
        return self.program, str(self.profile), self.provider, *places, *dict(self._login_digests)

    @property
    def login(self) -> str:
        """A digest of the endpoint and the keys. Routes that differ only in a model or a proxy share it."""
        return digest(repr((self.endpoint, self._login_digests)))

    @property
    def address(self) -> str:
        """The gateway or cloud that it goes to, or "" for the program's own API."""
        variables = dict.fromkeys(dict(self.key_digests), "a URL that holds a key") | dict(self.variables)
        urls = [value.rstrip("/") for name, value in variables.items() if name.endswith("_BASE_URL")]
        account = variables.get("AWS_PROFILE") or variables.get("ANTHROPIC_VERTEX_PROJECT_ID")
        return ", ".join(part for part in (self.cloud, account, *urls) if part)

    @property
    def cloud(self) -> str:
        return _cloud_in(dict(self.variables))

    @property
    def is_plain(self) -> bool:
        """Whether it is just the login of its profile, at the program's own API."""
        return self.endpoint == Route(self.program, self.profile, provider=self.provider).endpoint

    @property
    def _login_digests(self) -> list[tuple[str, str]]:
        return [each for each in self.key_digests if not re.match(_NETWORK, each[0])]

    def keys(self) -> dict[str, str] | None:
        """Return its keys by variable, or None if one is not at hand."""
        stated = stated_for(self.profile, self.folder)
        # A key that the user has renewed in the settings of this very endpoint takes the place of the old one.
        renewed = stated if Route.of_claude(self.profile, stated).endpoint == self.endpoint else {}
        found = {}
        for name, wanted in self.key_digests:
            at_hand = {digest(key): key for key in (os.environ.get(name, ""), stated.get(name, ""))} | _held
            found[name] = at_hand.get(wanted, renewed.get(name, ""))
        return found if all(found.values()) else None

    def __str__(self) -> str:
        if self.program == CODEX:
            parts = [f"Codex to its provider {self.provider}", self.address]
        else:
            parts = [f"Claude Code to {self.address or 'Anthropic'}"]
        if self.profile != Path.home() / f".{self.program}":
            parts.append(f"profile {self.profile}")
        if self._login_digests:
            parts.append(f"key #{self.login[:4]}")
        return ", ".join(filter(None, parts))


def hold_keys(keys: Iterable[str]) -> None:
    """Keep keys for this process's life. Only a route that names one by its digest can use it."""
    _held.update({digest(key): key for key in keys})


def keys_for_worker() -> dict[str, str]:
    """Return what a worker's environment needs for `take_over_keys`."""
    return {_HANDED_OVER: json.dumps(_held.copy())}


def take_over_keys() -> None:
    """Take the server's keys out of this worker's environment, so that no program that it runs inherits them."""
    _held.update(json.loads(os.environ.pop(_HANDED_OVER, "{}")))


def is_route_variable(name: str) -> bool:
    """Return whether a call may have this variable only from its route, and never from memem's own environment."""
    return bool(re.match(f"{_OF_CLAUDE}|{_OF_A_CLOUD}|{_OF_CODEX}", name))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def project_files(folder: str) -> list[Path]:
    if not (folder and os.path.exists(f"{folder}/.claude")):  # noqa: PTH110  hooks ask of each folder up to the root
        return []
    return [Path(folder, ".claude/settings.json"), Path(folder, ".claude/settings.local.json")]


def stated_for(profile: Path, folder: str) -> dict[str, str]:
    """Return the variables and the key helper that Claude Code's settings give, in this profile and project."""
    return stated_in(profile / "settings.json", *project_files(folder))


def folder_with_route(cwd: str) -> str:
    """Return the nearest folder, from here up, whose project settings have a part in a route, or ""."""
    for folder in [Path(cwd), *Path(cwd).parents] if cwd else []:
        states_one = any(map(is_route_variable, stated_in(*project_files(str(folder)))))
        if states_one and folder / ".claude" not in (Path.home() / ".claude", *profiles.known()):
            return str(folder)
    return ""


def _cloud_in(variables: Mapping[str, str]) -> str:
    chosen = (cloud for name, cloud in _CLOUDS.items() if variables.get(name, "").lower() in ("1", "true", "yes", "on"))
    return next(chosen, "")


def _without_keys(
    environment: Mapping[str, str], names: str
) -> tuple[tuple[tuple[str, str], ...], tuple[tuple[str, str], ...]]:
    """Of the variables that match `names`, return those that may be written down, and a digest of each other one."""
    variables, digests = [], []
    for name, value in sorted(environment.items()):
        if not (value and re.match(names, name)):
            continue
        if _NO_KEY.search(name) and not re.search(r"://.*[@?]", value):  # a URL may have a password or a token in it
            variables.append((name, value))
        else:
            digests.append((name, digest(value)))
    return tuple(variables), tuple(digests)

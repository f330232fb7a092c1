"""A route: the endpoint and login that a session ran on, as its environment and its agent's settings state them."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from memories.system.files import read_json
from mining import profiles
from mining.llm import codex_config

CLAUDE, CODEX = "claude", "codex"
KEY_HELPER = "apiKeyHelper"  # a setting of Claude Code's, which a route treats as a key

_NETWORK = r"(?i:(?:https?|no)_proxy)$|NODE_EXTRA_CA_CERTS"
_OF_CLAUDE = re.compile(rf"ANTHROPIC_|CLAUDE_CODE_(?:USE|SKIP|CLIENT)_|{KEY_HELPER}|{_NETWORK}")
_OF_A_CLOUD = re.compile(r"AWS_|GOOGLE_|GCLOUD_|CLOUDSDK_|CLOUD_ML_|VERTEX_|AZURE_")
_OF_CODEX = re.compile(rf"OPENAI_|CODEX_\w*(?:KEY|TOKEN)$|{_NETWORK}")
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


@dataclass(frozen=True)
class Route:
    """All that a call needs to go where a session went. It holds no key, so it can be stored."""

    program: str  # CLAUDE or CODEX
    profile: Path  # that program's configuration folder
    variables: tuple[tuple[str, str], ...] = ()
    key_digests: tuple[tuple[str, str], ...] = ()  # by variable
    folder: str = ""  # of the project whose settings have a part in it
    provider: str = ""  # Codex's name for it
    model: str = ""  # that a session ran on, if its provider is not Codex's usual one

    @classmethod
    def of_claude(cls, profile: Path, environment: Mapping[str, str], folder: str = "") -> "Route":
        chosen = {name: value for name, value in environment.items() if _OF_CLAUDE.match(name)}
        if _cloud_in(environment):
            chosen |= {name: value for name, value in environment.items() if _OF_A_CLOUD.match(name)}
        return cls(CLAUDE, profile, *_without_keys(chosen), folder)

    @classmethod
    def of_codex(cls, home: Path, environment: Mapping[str, str]) -> "Route":
        texts = [file.read_text("utf-8", "replace") for file in codex_config.files(home) if file.is_file()]
        named = re.findall(r"""env_key\s*=\s*["'](\w+)""", "\n".join(texts))
        chosen = {name: value for name, value in environment.items() if _OF_CODEX.match(name) or name in named}
        return cls(CODEX, home, *_without_keys(chosen), provider=codex_config.usual_provider(home))

    @property
    def endpoint(self) -> tuple[object, ...]:
        """Where its text goes, and with which kind of login. It stays the same when a key is renewed."""
        places = [(name, value.rstrip("/")) for name, value in self.variables if _SAYS_WHERE.search(name)]
        return self.program, str(self.profile), self.provider, *places, *(name for name, _ in self._login_digests)

    @property
    def login(self) -> str:
        """A digest of the endpoint and the keys. Routes that differ only in a model or a proxy share it."""
        return digest(repr((self.endpoint, self._login_digests)))

    @property
    def address(self) -> str:
        """The gateway or cloud that it goes to, or "" for the program's own API."""
        variables = dict(self.variables)
        urls = [value.rstrip("/") for name, value in self.variables if name.endswith("_BASE_URL")]
        if any(name.endswith("_BASE_URL") for name, _ in self.key_digests):
            urls.append("a URL that holds a key")
        cloud = _cloud_in(variables)
        account = variables.get("AWS_PROFILE") or variables.get("ANTHROPIC_VERTEX_PROJECT_ID")
        return ", ".join(filter(None, [cloud, account, *urls]))

    @property
    def is_cloud(self) -> bool:
        return bool(_cloud_in(dict(self.variables)))

    @property
    def is_plain(self) -> bool:
        """Whether it is just the login of its profile, at the program's own API."""
        return self.endpoint == Route(self.program, self.profile, provider=self.provider).endpoint

    @property
    def _login_digests(self) -> list[tuple[str, str]]:
        return [each for each in self.key_digests if not re.match(_NETWORK, each[0])]

    def __str__(self) -> str:
        name = "Codex" if self.program == CODEX else "Claude Code"
        parts = (
            [f"its provider {self.provider}", self.address] if self.program == CODEX else [self.address or "Anthropic"]
        )
        if self.profile != Path.home() / f".{self.program}":
            parts.append(f"profile {self.profile}")
        if self._login_digests:
            parts.append(f"key #{self.login[:4]}")
        return f"{name} to {', '.join(filter(None, parts))}"


def is_route_variable(name: str) -> bool:
    """Return whether a call may have this variable only from its route, and never from memem's own environment."""
    return any(pattern.match(name) for pattern in (_OF_CLAUDE, _OF_A_CLOUD, _OF_CODEX))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def stated_in(*files: Path) -> dict[str, str]:
    """Return the variables and the key helper that these settings of Claude Code's give. The last file wins."""
    found: dict[str, str] = {}
    for settings in map(read_json, files):
        if isinstance(table := settings.get("env"), dict):
            found |= {name: str(value) for name, value in table.items()}
        if isinstance(helper := settings.get(KEY_HELPER), str):
            found[KEY_HELPER] = helper
    return found


def project_files(folder: str) -> list[Path]:
    return [Path(folder, ".claude", name) for name in ("settings.json", "settings.local.json")] if folder else []


def stated_for(profile: Path, folder: str) -> dict[str, str]:
    return stated_in(profile / "settings.json", *project_files(folder))


def folder_with_route(cwd: str) -> str:
    """Return the nearest folder, from here up, whose project settings have a part in a route, or ""."""
    for folder in [Path(cwd), *Path(cwd).parents] if cwd else []:
        is_a_profile = folder == Path.home() or folder / ".claude" in profiles.known()
        if not is_a_profile and any(map(is_route_variable, stated_in(*project_files(str(folder))))):
            return str(folder)
    return ""


def _cloud_in(variables: Mapping[str, str]) -> str:
    chosen = (cloud for name, cloud in _CLOUDS.items() if variables.get(name, "").lower() in ("1", "true", "yes", "on"))
    return next(chosen, "")


def _without_keys(chosen: Mapping[str, str]) -> tuple[tuple[tuple[str, str], ...], tuple[tuple[str, str], ...]]:
    """Return the variables that may be written down, and a digest of each of the others."""
    variables, digests = [], []
    for name, value in sorted(chosen.items()):
        if not value:
            continue
        if _NO_KEY.search(name) and not re.search(r"://.*[@?]", value):  # a URL may have a password or a token in it
            variables.append((name, value))
        else:
            digests.append((name, digest(value)))
    return tuple(variables), tuple(digests)

"""What processes inherit and how memem starts its own. Standard library only, for the hooks' launcher."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from memories.system.files import read_json

# Marks a server that memem started by itself. Its environment is the route only of the session that this names.
LAUNCHED = "MEMEM_LAUNCHED"
KEY_HELPER = "apiKeyHelper"  # a setting of Claude Code's, which a route treats as a key

# A CLAUDE* variable describes one session, unless it is among those that configure Claude Code for the user.
_LASTING = "CONFIG_DIR|MEM_DATA_DIR|CODE_OAUTH_TOKEN|CODE_(?:USE|SKIP|DISABLE|CLIENT|CERT|PROXY|API_KEY_HELPER)_"
_OF_A_SESSION = re.compile(rf"CLAUDE(?!_(?:{_LASTING}))|(?:PWD|OLDPWD|AI_AGENT)$")
_NAMES_A_GATEWAY = re.compile("_BASE_URL$|^CLAUDE_CODE_USE_")


def claude_dir() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()


def without_session(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not _OF_A_SESSION.match(name)}


def stated_in(*files: Path) -> dict[str, str]:
    """Return the variables and the key helper that these settings of Claude Code's give. The last file wins."""
    found: dict[str, str] = {}
    for settings in map(read_json, files):
        if isinstance(table := settings.get("env"), dict):
            found |= {name: str(value) for name, value in table.items()}
        if isinstance(helper := settings.get(KEY_HELPER), str):
            found[KEY_HELPER] = helper
    return found


def set_by_project(folder: str) -> set[str]:
    """The variables that a project's Claude Code settings add. Its keys and gateway are not other projects'."""
    settings = Path(folder, ".claude")
    return set_in(settings) if folder and settings != claude_dir() else set()


def set_in(settings: Path) -> set[str]:
    """The variables that the Claude Code settings in this folder add."""
    names = set(stated_in(settings / "settings.json", settings / "settings.local.json"))
    if any(map(_NAMES_A_GATEWAY.search, names)):
        names |= {"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS"}  # meant for that gateway
    return {name for name in names - {"PATH", "HOME"} if not name.startswith("MEMEM_")}


def memem_command(python: str, *arguments: str) -> list[str]:
    """Runs this copy of memem, whatever else the environment or the working folder holds."""
    cli = Path(__file__).resolve().parent.parent / "memem_site" / "cli.py"
    return [python, "-I", "-X", "utf8", str(cli), *arguments]

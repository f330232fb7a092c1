"""What processes inherit and how memem starts its own. Standard library only, for the hooks' launcher."""

import os
from collections.abc import Mapping
from pathlib import Path

from memories.system.files import read_json

# Marks a server that memem started by itself. Its environment is the route only of the session that this names.
LAUNCHED = "MEMEM_LAUNCHED"

# These configure Claude Code for the user. Any other CLAUDE* variable describes one session.
_LASTING = (
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_MEM_DATA_DIR",
    "CLAUDE_CODE_USE_",
    "CLAUDE_CODE_SKIP_",
    "CLAUDE_CODE_DISABLE_",
    "CLAUDE_CODE_CLIENT_",
    "CLAUDE_CODE_CERT_",
    "CLAUDE_CODE_PROXY_",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_API_KEY_HELPER_",
)


def claude_dir() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()


def without_session(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if name.startswith(_LASTING) or not (name.startswith("CLAUDE") or name in ("PWD", "OLDPWD", "AI_AGENT"))
    }


def set_by_project(folder: str) -> set[str]:
    """The variables that a project's Claude Code settings add. Its keys and gateway are not other projects'."""
    settings = Path(folder, ".claude")
    if not folder or settings == claude_dir():
        return set()
    return set_in(settings)


def set_in(settings: Path) -> set[str]:
    """The variables that the Claude Code settings in this folder add."""
    tables = [read_json(settings / name).get("env") for name in ("settings.json", "settings.local.json")]
    names = {name for table in tables if isinstance(table, dict) for name in table}
    if any(name.endswith("_BASE_URL") or name.startswith("CLAUDE_CODE_USE_") for name in names):
        names |= {"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS"}  # meant for that gateway
    return {name for name in names if name not in ("PATH", "HOME") and not name.startswith("MEMEM_")}


def memem_command(python: str, *arguments: str) -> list[str]:
    """Runs this copy of memem, whatever else the environment or the working folder holds."""
    cli = Path(__file__).resolve().parent.parent / "memem_site" / "cli.py"
    return [python, "-I", "-X", "utf8", str(cli), *arguments]

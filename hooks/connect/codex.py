"""Codex CLI's settings: hooks in hooks.json, and the MCP server in config.toml."""

import os
import re
from pathlib import Path

from django.conf import settings

from hooks.connect import entries, launcher, toml_text
from hooks.connect.config_file import ConfigFile
from hooks.connect.entries import SERVER, Hook

HOOKS = (
    Hook("SessionStart", 10),
    Hook("UserPromptSubmit", 15),
    Hook("PreToolUse", 5, "^(Bash|apply_patch|.*spawn_agent)$"),
    Hook("PostToolUse", 5, "Bash"),
    Hook("SubagentStart", 5),
    Hook("PreCompact", 5),
    Hook("SessionEnd", 3),  # the most that Codex allows
)
# Codex gives an MCP server only the variables that are listed, and a tool call may be what starts memem's server.
_PASSED_ON = ("MEMEM_OFF", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")


def home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser().absolute()


def edit(home: Path, *, connected: bool) -> list[ConfigFile]:
    hooks, config = ConfigFile(home / "hooks.json"), ConfigFile(home / "config.toml")
    server = config.get(dict, "mcp_servers", SERVER)
    if connected:
        entries.set_hooks(hooks, {hook.event: hook.entry("codex") for hook in HOOKS})
        if not server or entries.is_ours(server):
            config.text = toml_text.put(config.text, "mcp_servers", SERVER, _server(server))
    else:
        entries.set_hooks(hooks, {})
        if entries.is_ours(server):
            config.text = toml_text.remove(config.text, "mcp_servers", SERVER)
    return [hooks, config]


def steps_left(home: Path) -> list[str]:
    hooks, config = ConfigFile(home / "hooks.json"), ConfigFile(home / "config.toml")
    if config.get(dict, "features").get("hooks") is False:
        return [f"Codex's hooks are turned off: remove `hooks = false` from the features in {config.path}."]
    reviewed = config.get(dict, "hooks", "state")
    for hook in HOOKS:
        event = re.sub(r"(?<!^)(?=[A-Z])", "_", hook.event).lower()
        for place, _ in entries.our_groups(hooks, hook.event):
            if not any(key.endswith(f"hooks.json:{event}:{place}:0") for key in reviewed):
                return ["Start `codex` and trust memem's hooks when it asks, or with /hooks. Until then it skips them."]
    return []


def _server(present: dict[str, object]) -> dict[str, object]:
    listed = present.get("env_vars")
    names = listed if isinstance(listed, list) else []  # the user may have added some
    own = [f"MEMEM_{name.upper()}" for name in type(settings.MEMEM).model_fields if name != "dir"]
    missing = [name for name in (*own, *_PASSED_ON) if name not in names]
    return launcher.mcp_server() | {"env_vars": [*names, *missing]}

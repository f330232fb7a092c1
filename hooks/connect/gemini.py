"""Gemini CLI's settings: hooks and the MCP server, both in settings.json."""

import os
from pathlib import Path

from hooks.connect import entries, launcher
from hooks.connect.config_file import ConfigFile
from hooks.connect.entries import Hook

HOOKS = (
    Hook("SessionStart", 10),
    Hook("BeforeAgent", 15),
    Hook("BeforeTool", 5, "^(run_shell_command|replace|write_file)$"),
    Hook("AfterTool", 5, "^(run_shell_command|replace|write_file|read_file)$"),
    Hook("PreCompress", 5, "manual"),  # the automatic one fires before every request, compressing or not
    Hook("SessionEnd", 5),
)


def home() -> Path:
    """GEMINI_CLI_HOME stands for the user's home, and not for Gemini's folder in it."""
    return Path(os.environ.get("GEMINI_CLI_HOME") or "~").expanduser().absolute() / ".gemini"


def edit(home: Path, *, connected: bool) -> list[ConfigFile]:
    file = ConfigFile(home / "settings.json")
    if connected:
        entries.set_hooks(file, {hook.event: hook.entry("gemini", per_second=1000, name="memem") for hook in HOOKS})
        entries.set_server(file, "mcpServers", launcher.mcp_server())
    else:
        entries.set_server(file, "mcpServers", None)
        entries.set_hooks(file, {})
    return [file]


def steps_left(home: Path) -> list[str]:
    file = ConfigFile(home / "settings.json")
    if file.get(dict, "hooksConfig").get("enabled") is False:
        return [f"Gemini's hooks are turned off: set hooksConfig.enabled to true in {file.path}."]
    if "memem" in file.get(list, "hooksConfig", "disabled"):
        return ["memem's hooks are turned off: type `/hooks enable memem` in Gemini."]
    return []

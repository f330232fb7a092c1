"""Taking memem out of every agent. The notes and the state folder stay."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from hooks.agents import connecting
from hooks.client import launch
from memories.errors import MememError
from memories.system import processes, state
from memories.vault import vault_files
from mining import profiles
from mining.llm import claude_cli, programs
from mining.llm.route import CLAUDE, Route


@dataclass
class Uninstalled:
    vault: str
    state: str
    stopped: bool = False
    changed: list[str] = field(default_factory=list)  # the agents' settings files, and Claude Code's folders
    to_do: list[str] = field(default_factory=list)  # sentences for the user


def uninstall() -> Uninstalled:
    """Disconnect every agent and stop the server. What cannot be done holds back none of the rest."""
    done = Uninstalled(str(vault_files.root()), str(state.path("")))
    profiles.expect_plugin()
    for agent in connecting.SETUPS:
        try:
            done.changed += map(str, connecting.disconnect(agent))
        except MememError as error:
            done.to_do.append(f"{error}. Then run `memem disconnect {agent}`.")
    for profile in filter(profiles.plugin_names, profiles.known()):
        if cause := _remove_plugin(profile):
            done.to_do.append(f"The plugin is still in {profile} ({cause}). Run `/plugin uninstall memem` there.")
        else:
            done.changed.append(str(profile))
    done.stopped = launch.stop()  # last, or a hook would start it again
    return done


def _remove_plugin(profile: Path) -> str:
    """Have Claude Code uninstall the plugin. Return why it is still there, or an empty string."""
    if not (program := claude_cli.find()):
        return "`claude` was not found"
    variables = programs.environment(Route(CLAUDE, profile))
    variables.pop("CLAUDE_CONFIG_DIR", None)
    if not profiles.is_usual(profile):
        variables["CLAUDE_CONFIG_DIR"] = str(profile)
    said = ""
    for name in profiles.plugin_names(profile):
        try:
            said += programs.run([program, "plugin", "uninstall", name], variables, timeout=60).stderr
        except (subprocess.TimeoutExpired, MememError) as error:
            return str(error)
    return (processes.last_line(said) or "a project has it too") if profiles.plugin_names(profile) else ""

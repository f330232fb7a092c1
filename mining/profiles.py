"""Claude Code's configuration folders. Each has its own sessions, login and plugins."""

import os
from pathlib import Path

from pydantic import RootModel

from memories.system.files import read_json
from memories.system.state import StateFile
from mining.environment import claude_dir


class KnownProfiles(RootModel[dict[Path, bool]]):
    """Each profile that a hook has come from, and whether the plugin has been seen in it."""

    root: dict[Path, bool] = {}


FILE = StateFile("profiles.json", KnownProfiles)


def own() -> Path:
    """Return the profile of this process."""
    return Path(os.path.normpath(claude_dir().absolute()))


def known() -> list[Path]:
    """Return this process's profile, then each that a hook has come from."""
    return list(dict.fromkeys([own(), *_had_plugin()]))


def resolve(profile: str) -> Path:
    """Return the profile whose login mines a session. That of another agent or an extra folder is this process's."""
    return Path(profile) if Path(profile) in known() else own()


def is_usual(folder: Path) -> bool:
    """Return whether Claude Code uses this folder when CLAUDE_CONFIG_DIR is not set."""
    return folder == Path.home() / ".claude"


def register(transcript: str) -> str:
    """Remember the profile that a hook has come from, so that its sessions are mined too, and return it."""
    folder = folder_of(transcript)
    if not folder or not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises on a name that is too long
        return ""
    if not _had_plugin().get(folder) and not FILE.damage():  # the hook must still answer
        _record(folder, had_plugin=_has_plugin(folder))
    return str(folder)


def notice_plugins() -> None:
    """Record the profiles that have the plugin now, so that its removal is noticed."""
    for folder in known():
        if _has_plugin(folder):
            _record(folder, had_plugin=True)


def uninstalled() -> list[Path]:
    """Return the profiles that have removed or disabled the plugin. Their sessions are not read or mined."""
    return [folder for folder, had_plugin in _had_plugin().items() if had_plugin and not _has_plugin(folder)]


def expect_plugin() -> None:
    """Have every profile that lacks the plugin count as having removed it, even one that memem ran in without."""
    FILE.write(KnownProfiles(dict.fromkeys(known(), True)))


def go_on_without_plugin() -> None:
    """Let this profile be mined though its plugin is gone, because the user runs memem by hand in it."""
    if own() in uninstalled():
        _record(own(), had_plugin=False)


def folder_of(transcript: str) -> Path | None:
    """Return the profile that holds a session's file, which is PROFILE/projects/FOLDER/ID.jsonl."""
    path = Path(os.path.normpath(transcript))
    return path.parents[2] if path.is_absolute() and path.match("projects/*/*.jsonl") else None


def plugin_names(folder: Path) -> list[str]:
    """Return the names under which the plugin is installed in a profile, enabled or not."""
    installed = read_json(folder / "plugins" / "installed_plugins.json").get("plugins")
    return [name for name in installed if name.startswith("memem@")] if isinstance(installed, dict) else []


def _has_plugin(folder: Path) -> bool:
    switches = read_json(folder / "settings.json").get("enabledPlugins")
    return any(not isinstance(switches, dict) or switches.get(name) is not False for name in plugin_names(folder))


def _had_plugin() -> dict[Path, bool]:
    return FILE.read_or(KnownProfiles()).root


def _record(folder: Path, *, had_plugin: bool) -> None:
    with FILE.editing() as profiles:
        profiles.root[folder] = had_plugin

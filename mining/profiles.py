"""Claude Code's configuration folders. Each has its own sessions, login and plugins."""

import os
from pathlib import Path

from memories.system import state
from memories.system.files import read_json, write_json
from mining.environment import claude_dir

FILE = "profiles.json"


def own() -> Path:
    """That of this process."""
    return Path(os.path.normpath(claude_dir().absolute()))


def known() -> list[Path]:
    """This process's first, then each that a hook has come from."""
    return list(dict.fromkeys([own(), *_had_plugin()]))


def resolve(profile: str) -> Path:
    """The profile whose login mines a session. That of another agent or an extra folder is this process's."""
    return Path(profile) if Path(profile) in known() else own()


def is_usual(folder: Path) -> bool:
    """Claude Code uses this one when CLAUDE_CONFIG_DIR is not set."""
    return folder == Path.home() / ".claude"


def of_transcript(transcript: str) -> str:
    """The known profile that holds this transcript, or an empty string."""
    folder = folder_of(transcript)
    return str(folder) if folder in known() else ""


def register(transcript: str) -> str:
    """Remember the profile that a hook has come from, so that its sessions are mined too, and return it."""
    folder = folder_of(transcript)
    if not folder or not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises on a name that is too long
        return ""
    if not _had_plugin().get(folder):
        _record(folder, had_plugin=_has_plugin(folder))
    return str(folder)


def notice_plugins() -> None:
    for folder in known():
        if _has_plugin(folder):
            _record(folder, had_plugin=True)


def uninstalled() -> list[Path]:
    """The profiles that had the plugin, and have removed or disabled it. Nothing is mined for them unasked."""
    return [folder for folder, had_plugin in _had_plugin().items() if had_plugin and not _has_plugin(folder)]


def go_on_without_plugin() -> None:
    """The user runs memem by hand in this profile, so a missing plugin is no reason to stop."""
    if own() in uninstalled():
        _record(own(), had_plugin=False)


def folder_of(transcript: str) -> Path | None:
    """A session's file is PROFILE/projects/FOLDER/ID.jsonl."""
    path = Path(os.path.normpath(transcript))
    return path.parents[2] if path.is_absolute() and path.match("projects/*/*.jsonl") else None


def _has_plugin(folder: Path) -> bool:
    installed = read_json(folder / "plugins" / "installed_plugins.json").get("plugins")
    switches = read_json(folder / "settings.json").get("enabledPlugins")
    if not isinstance(installed, dict):
        return False
    names = [name for name in installed if name.startswith("memem@")]
    return any(not isinstance(switches, dict) or switches.get(name) is not False for name in names)


def _had_plugin() -> dict[Path, bool]:
    """Each registered profile, and whether the plugin has been seen in it."""
    return {Path(folder): bool(seen) for folder, seen in read_json(state.path(FILE)).items() if folder.startswith("/")}


def _record(folder: Path, *, had_plugin: bool) -> None:
    if _had_plugin().get(folder) != had_plugin:
        with state.lock("profiles"):
            write_json(state.path(FILE), read_json(state.path(FILE)) | {str(folder): had_plugin})

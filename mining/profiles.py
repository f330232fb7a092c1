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
    return list(dict.fromkeys([own(), *map(Path, read_json(state.path(FILE)))]))


def of_transcript(transcript: str) -> str:
    """The known profile that holds this transcript, or an empty string."""
    folder = _folder_of(transcript)
    return str(folder) if folder in known() else ""


def register(transcript: str) -> str:
    """Remember the profile that a hook has come from, so that its sessions are mined too, and return it."""
    folder = _folder_of(transcript)
    if not folder or not (folder == own() or _is_profile(folder)):
        return ""
    if str(folder) not in read_json(state.path(FILE)):
        with state.lock("profiles"):
            write_json(state.path(FILE), read_json(state.path(FILE)) | {str(folder): {}})
    return str(folder)


def _folder_of(transcript: str) -> Path | None:
    """A session's file is PROFILE/projects/FOLDER/ID.jsonl."""
    path = Path(os.path.normpath(transcript))
    return path.parents[2] if path.is_absolute() and path.match("projects/*/*.jsonl") else None


def _is_profile(folder: Path) -> bool:
    """Only a folder that Claude Code has set up is read, whatever a hook names."""
    if folder == Path.home() / ".claude":
        return True
    marks = (".claude.json", ".credentials.json", "settings.json", "plugins")
    return any(os.path.exists(folder / name) for name in marks)  # noqa: PTH110  Path.exists raises on a name that is too long

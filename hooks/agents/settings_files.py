"""Editing an agent's settings files, and the script that memem's entries in them run.

The script lies in the state folder and knows where memem's code is. So an update, which moves the code, changes
nothing in an agent's settings, and Codex does not ask for the hooks to be trusted again. memem knows its own entries
by that script's name, and touches no other.
"""

import json
import os
import shlex
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings

from hooks.agents import json_text
from hooks.client import install
from memories.errors import MememError
from memories.system import state
from memories.system.files import decode, encoding_of, write_atomically

MAX_BYTES = 2_000_000
SERVER = "memem"  # the MCP server's name
SCRIPT_NAME = "memem-agent.sh"

_SCRIPT = """\
#!/bin/sh
# Written by `memem connect`, and again whenever memem's server starts.
export MEMEM_DIR={state} MEMEM_VENV={venv} MEMEM_SKIP_SYNC={skip_sync}
unset CLAUDE_PROJECT_DIR CLAUDE_PLUGIN_ROOT  # of a Claude Code session that started this agent
root={root}
[ -f "$root/hooks/run.sh" ] || IFS= read -r root <"$MEMEM_VENV/.installed-from"
[ "$1" = mcp ] && exec sh "$root/hooks/mcp.sh"
[ -f "$root/hooks/run.sh" ] && exec sh "$root/hooks/run.sh" "$@"
[ "$1" = start ] && echo '{{"systemMessage": "[memem] not running: it was moved or removed. Run memem connect again."}}'
exit 0
"""


def script_path() -> Path:
    return state.path(SCRIPT_NAME)


def write_script() -> None:
    """Point the script at this copy of memem, and at the environment that it runs in."""
    # An environment that memem did not make, such as a wheel's, is used as it is.
    is_managed = Path(sys.prefix).resolve() == install.venv().resolve() and os.environ.get("MEMEM_SKIP_SYNC") != "1"
    script = _SCRIPT.format(
        state=shlex.quote(str(settings.MEMEM.dir)),
        venv=shlex.quote(sys.prefix),
        skip_sync=0 if is_managed else 1,
        root=shlex.quote(str(install.ROOT)),
    )
    write_atomically(script_path(), os.fsencode(script))


def mcp_server() -> dict[str, object]:
    return {"command": "sh", "args": [str(script_path()), "mcp"]}


def is_ours(entry: object) -> bool:
    return SCRIPT_NAME in json.dumps(entry, default=str)


@dataclass(frozen=True)
class Hook:
    event: str
    seconds: int  # a little over the hook client's own deadline
    matcher: str = ""

    def entry(self, agent: str, *, per_second: int = 1, **extra: str) -> dict[str, object]:
        """Return the group that runs this hook, as the agent's settings hold it."""
        arguments = ["start", "--agent", agent] if self.event == "SessionStart" else ["--agent", agent]
        # It succeeds even when the script is gone, because a failing hook can block the user's prompt.
        command = f"sh {shlex.quote(str(script_path()))} {shlex.join(arguments)} 2>/dev/null || true"
        handlers = [{**extra, "type": "command", "command": command, "timeout": self.seconds * per_second}]
        return {"matcher": self.matcher, "hooks": handlers} if self.matcher else {"hooks": handlers}


class SettingsFile:
    """A settings file whose `text` is edited, then saved in its own encoding. A missing file counts as empty."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_json = path.suffix == ".json"
        self._blank = "{}\n" if self._is_json else ""
        try:
            self._found = self._bytes()
            self.text = decode(self._found)
            if self._is_json and not self.text.strip():
                self.text = self._blank
            self._load()
        except OSError as error:
            raise MememError(f"{path} cannot be read: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise MememError(f"{path} cannot be read: {error}") from None
        self._original = self.text

    def get(self, kind: type, *keys: str) -> Any:
        """Return the value under these keys, which must be a `kind`, or an empty one."""
        parent = self.get(dict, *keys[:-1]) if keys else {}
        value = parent.get(keys[-1], kind()) if keys else self._load()
        if not isinstance(value, kind):
            wanted = "a list" if kind is list else "a group of settings"
            raise MememError(f"{self.path} cannot be read: {'.'.join(keys) or 'its content'} should be {wanted}")
        return value

    @property
    def is_changed(self) -> bool:
        return self.text != self._original

    def save(self, *, remove_if_empty: bool = False) -> None:
        if not self.is_changed:
            return
        try:
            self._load()
        except ValueError as error:
            raise MememError(f"{self.path} is laid out in a way that memem cannot edit ({error})") from None
        try:
            if remove_if_empty and self.text == self._blank and not self.path.is_symlink():
                self.path.unlink()
                return
            self.path.parent.mkdir(parents=True, exist_ok=True)
            text = self.text.replace("\n", "\r\n") if b"\r" in self._found else self.text
            write_atomically(self.path, text.encode(encoding_of(self._found)), check=self._refuse_if_edited)
        except OSError as error:
            raise MememError(f"{self.path} cannot be written: {error.strerror}") from None

    def _load(self) -> Any:
        return json_text.load(self.text) if self._is_json else tomllib.loads(self.text)

    def _bytes(self) -> bytes:
        try:
            if self.path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it is over {MAX_BYTES // 10**6} MB")
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""

    def _refuse_if_edited(self) -> None:
        if self._bytes() != self._found:
            raise MememError(f"{self.path} was changed by another program just now; try again")


def set_hooks(file: SettingsFile, wanted: Mapping[str, object]) -> None:
    """Leave memem with exactly these hooks, by event. A new one goes last, as Codex trusts hooks by their place."""
    for event in dict.fromkeys([*file.get(dict, "hooks"), *wanted]):
        if [group for _, group in our_groups(file, event)] == [wanted.get(event)]:
            continue
        while ours := our_groups(file, event):
            _remove_handler(file, event, *ours[-1])
        if event in wanted:
            _add_group(file, event, wanted[event])


def our_groups(file: SettingsFile, event: str) -> list[tuple[int, dict[str, object]]]:
    """Return the groups of an event's hooks that memem is in, with their places."""
    groups = file.get(dict, "hooks").get(event)
    if not isinstance(groups, list):
        return []
    return [(place, group) for place, group in enumerate(groups) if isinstance(group, dict) and is_ours(group)]


def set_server(file: SettingsFile, group: str, wanted: dict[str, object] | None) -> None:
    """Set or remove memem's MCP server. One that the user set up stays, as does what they added to ours."""
    found = file.get(dict, group, SERVER)
    if found and not is_ours(found):
        return
    if wanted and found | wanted == found:
        return
    if SERVER in file.get(dict, group):
        file.text = json_text.remove(file.text, [group, SERVER])
    if wanted:
        _add_to_group(file, group, SERVER, found | wanted)


def _remove_handler(file: SettingsFile, event: str, place: int, group: dict[str, object]) -> None:
    """Remove memem's group, or only its handler if the user has put a hook of their own into the group."""
    path: list[json_text.Key] = ["hooks", event, place]
    handlers = group.get("hooks")
    if isinstance(handlers, list) and len(handlers) > 1 and is_ours(handlers):
        path += ["hooks", list(map(is_ours, handlers)).index(True)]
    file.text = json_text.remove(file.text, path)


def _add_group(file: SettingsFile, event: str, group: object) -> None:
    if file.get(list, "hooks", event) or event in file.get(dict, "hooks"):  # the first raises if it is no list
        file.text = json_text.add(file.text, ["hooks", event], group)
    else:
        _add_to_group(file, "hooks", event, [group])


def _add_to_group(file: SettingsFile, group: str, name: str, value: object) -> None:
    if group in file.get(dict):
        file.text = json_text.add(file.text, [group], value, name)
    else:
        file.text = json_text.add(file.text, [], {name: value}, group)

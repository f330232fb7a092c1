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
        except (OSError, ValueError) as error:
            raise MememError(f"{path} cannot be read: {getattr(error, 'strerror', error)}") from None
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
        try:
            self._load()  # an edit must never leave the agent a file that it cannot read
            if remove_if_empty and self.text == self._blank and not self.path.is_symlink():
                self._refuse_if_edited()
                self.path.unlink()
                return
            self.path.parent.mkdir(parents=True, exist_ok=True)
            text = self.text.replace("\n", "\r\n") if b"\r" in self._found else self.text
            write_atomically(self.path, text.encode(encoding_of(self._found)), check=self._refuse_if_edited)
        except (OSError, ValueError) as error:
            raise MememError(f"{self.path} cannot be written: {getattr(error, 'strerror', error)}") from None

    def set_hooks(self, wanted: Mapping[str, object]) -> None:
        """Leave memem with exactly these hooks, by event. A new one goes last, as Codex trusts hooks by their place."""
        for event in {**self.get(dict, "hooks"), **wanted}:
            ours = self.our_groups(event)
            if list(ours.values()) == [wanted.get(event)]:
                continue
            for place, group in reversed(ours.items()):
                path: list[json_text.Key] = ["hooks", event, place]
                if len(group["hooks"]) > 1:  # the user has put a hook of their own into memem's group
                    path += ["hooks", list(map(is_ours, group["hooks"])).index(True)]
                self.text = json_text.remove(self.text, path)
            if event in wanted and self.get(list, "hooks", event):
                self.text = json_text.add(self.text, ["hooks", event], wanted[event])
            elif event in wanted:
                self.set("hooks", event, [wanted[event]])

    def our_groups(self, event: str) -> dict[int, Any]:
        """Return the groups of an event's hooks that memem is in, by their places."""
        if not is_ours(self.get(dict, "hooks").get(event)):
            return {}
        return {place: group for place, group in enumerate(self.get(list, "hooks", event)) if is_ours(group)}

    def set(self, group: str, name: str, value: object) -> None:
        """Set one value of a JSON file, or remove it if it is None."""
        if name in self.get(dict, group):
            self.text = json_text.remove(self.text, [group, name])
        if value is not None and group in self.get(dict):
            self.text = json_text.add(self.text, [group], value, name)
        elif value is not None:
            self.text = json_text.add(self.text, [], {name: value}, group)

    def _bytes(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _refuse_if_edited(self) -> None:
        if self._bytes() != self._found:
            raise MememError(f"{self.path} was changed by another program just now; try again")

    def _load(self) -> Any:
        return json_text.load(self.text) if self._is_json else tomllib.loads(self.text)

"""Editing an agent's settings files, and the script that memem's entries in them run.

The script lies in the state folder and knows where memem's code is. So an update, which moves the code, changes
nothing in an agent's settings, and Codex does not ask for the hooks to be trusted again. memem knows its own entries
by that script's name, and touches no other.
"""

import json
import os
import re
import shlex
import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings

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

Key = str | int  # a name in an object, or a place in an array

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_PUNCTUATION = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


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
            self._found = path.read_bytes() if path.exists() else b""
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
                self.path.unlink()
                return
            self.path.parent.mkdir(parents=True, exist_ok=True)
            text = self.text.replace("\n", "\r\n") if b"\r" in self._found else self.text
            write_atomically(self.path, text.encode(encoding_of(self._found)))
        except (OSError, ValueError) as error:
            raise MememError(f"{self.path} cannot be written: {getattr(error, 'strerror', error)}") from None

    def set_hooks(self, wanted: Mapping[str, object]) -> None:
        """Leave memem with exactly these hooks, by event. A new one goes last, as Codex trusts hooks by their place."""
        for event in {**self.get(dict, "hooks"), **wanted}:
            ours = self.our_groups(event)
            if list(ours.values()) == [wanted.get(event)]:
                continue
            for place, group in reversed(ours.items()):
                path: list[Key] = ["hooks", event, place]
                if len(group["hooks"]) > 1:  # the user has put a hook of their own into memem's group
                    path += ["hooks", list(map(is_ours, group["hooks"])).index(True)]
                self.text = remove_from_json(self.text, path)
            if event in wanted and self.get(list, "hooks", event):
                self.text = add_to_json(self.text, ["hooks", event], wanted[event])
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
            self.text = remove_from_json(self.text, [group, name])
        if value is not None and group in self.get(dict):
            self.text = add_to_json(self.text, [group], value, name)
        elif value is not None:
            self.text = add_to_json(self.text, [], {name: value}, group)

    def _load(self) -> Any:
        return load_json(self.text) if self._is_json else tomllib.loads(self.text)


# Adding values to a JSON text and removing them, leaving its comments and layout as they are


@dataclass(frozen=True)
class _Span:
    start: int  # of its name, if it has one
    value: int
    end: int


def load_json(text: str) -> Any:
    return json.loads(_without_comments(text))


def add_to_json(text: str, path: Sequence[Key], value: object, name: str = "") -> str:
    """Put a value last in the array at `path`, or under `name` in the object there."""
    bare = _without_comments(text)
    parent = _find(bare, path)
    closing = parent.end - 1
    last = len(bare[:closing].rstrip())  # where the last entry ends
    place = len(text[:closing].rstrip())  # and any comment after it
    gap = text[place:closing]
    is_empty = last == parent.value + 1
    label = f"{json.dumps(name)}: " if name else ""
    if is_empty or "\n" in gap:
        step, margin = _indent_step(bare), _margin_at(bare, parent.start)
        entry = f"\n{label}{json.dumps(value, indent=step, ensure_ascii=False)}".replace("\n", f"\n{margin}{step}")
        gap = gap or f"\n{margin}"
    else:
        entry = f" {label}{json.dumps(value, ensure_ascii=False)}"
    comma = "" if is_empty else ","
    return f"{text[:last]}{comma}{text[last:place]}{entry}{gap}{text[closing:]}"


def remove_from_json(text: str, path: Sequence[Key]) -> str:
    """Take out the value at `path`, and the objects and arrays that held nothing else."""
    bare = _without_comments(text)
    parent, entry = _find(bare, path[:-1]), _find(bare, path)
    before, after = text[: entry.start], text[entry.end :]
    comma_before = len(bare[: entry.start].rstrip()) - 1
    comma_after = len(bare) - len(bare[entry.end :].lstrip())
    if bare[comma_after] == ",":
        after = text[entry.end : comma_after] + text[comma_after + 1 :]
    elif bare[comma_before] == ",":
        before = text[:comma_before] + text[comma_before + 1 : entry.start]
    elif not (text[parent.value + 1 : entry.start] + text[entry.end : parent.end - 1]).strip():
        if len(path) > 1:
            return remove_from_json(text, path[:-1])
        return text[: parent.value + 1] + text[parent.end - 1 :]
    # Its line goes with it, unless that would put what follows inside a comment.
    follows_comment = len(_without_comments(before).rstrip()) < len(before.rstrip())
    if follows_comment and not after.lstrip(" \t").startswith("\n"):
        return before.rstrip(" \t") + after
    return before.rstrip() + after


def _without_comments(text: str) -> str:
    """Return the text with its comments blanked, so that every other character keeps its place."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)


def _find(bare: str, path: Sequence[Key]) -> _Span:
    start = len(bare) - len(bare.lstrip())
    span = _Span(start, start, len(bare.rstrip()))
    for key in path:
        span = _entries(bare, span)[key]
    return span


def _entries(bare: str, parent: _Span) -> dict[Key, _Span]:
    entries: dict[Key, _Span] = {}
    start = _next_token(bare, parent.value + 1)
    while start < parent.end - 1:
        key, value = len(entries), start
        if bare[parent.value] == "{":
            key, after_name = _DECODER.raw_decode(bare, start)
            value = _next_token(bare, after_name)
        _, end = _DECODER.raw_decode(bare, value)
        entries[key] = _Span(start, value, end)
        start = _next_token(bare, end)
    return entries


def _next_token(bare: str, start: int) -> int:
    found = _PUNCTUATION.match(bare, start)
    return found.end() if found else start


def _indent_step(bare: str) -> str:
    first = re.search(r'^([ \t]+)"', bare, re.MULTILINE)
    return first[1] if first else "  "


def _margin_at(bare: str, place: int) -> str:
    line = bare[bare.rfind("\n", 0, place) + 1 : place]
    return line.removesuffix(line.lstrip())

"""memem's entries in an agent's JSON settings. They are known by the launcher's name, and no other is touched."""

import json
from dataclasses import dataclass
from typing import Any

from hooks.connect import json_text, launcher
from hooks.connect.config_file import ConfigFile

SERVER = "memem"


@dataclass(frozen=True)
class Hook:
    event: str
    seconds: int  # a little over the hook client's own deadline
    matcher: str = ""

    def entry(self, agent: str, *, per_second: int = 1, **extra: str) -> dict[str, Any]:
        arguments = ["start", "--agent", agent] if self.event == "SessionStart" else ["--agent", agent]
        command = launcher.hook_command(*arguments)
        handlers = [{**extra, "type": "command", "command": command, "timeout": self.seconds * per_second}]
        return {"matcher": self.matcher, "hooks": handlers} if self.matcher else {"hooks": handlers}


def is_ours(entry: object) -> bool:
    return launcher.NAME in json.dumps(entry, default=str)


def set_hooks(file: ConfigFile, wanted: dict[str, dict[str, Any]]) -> None:
    """Leave memem with exactly these hooks, by event. A new one goes last, as Codex trusts hooks by their place."""
    for event in dict.fromkeys([*file.get(dict, "hooks"), *wanted]):
        if [group for _, group in our_groups(file, event)] == [wanted.get(event)]:
            continue
        while ours := our_groups(file, event):
            _remove_handler(file, event, *ours[-1])
        if event in wanted:
            _add_group(file, event, wanted[event])


def our_groups(file: ConfigFile, event: str) -> list[tuple[int, Any]]:
    """The groups of an event's hooks that memem is in, with their places."""
    groups = file.get(dict, "hooks").get(event)
    if not isinstance(groups, list):
        return []
    return [(place, group) for place, group in enumerate(groups) if isinstance(group, dict) and is_ours(group)]


def set_server(file: ConfigFile, group: str, wanted: dict[str, object] | None) -> None:
    """A server of that name which the user set up stays, as does anything that they added to ours."""
    found = file.get(dict, group, SERVER)
    if found and not is_ours(found):
        return
    if wanted and found | wanted == found:
        return
    if SERVER in file.get(dict, group):
        file.text = json_text.remove(file.text, [group, SERVER])
    if wanted:
        _add_to_group(file, group, SERVER, found | wanted)


def _remove_handler(file: ConfigFile, event: str, place: int, group: dict[str, Any]) -> None:
    """The user may have put a hook of their own into memem's group."""
    path: list[json_text.Key] = ["hooks", event, place]
    handlers = group.get("hooks")
    if isinstance(handlers, list) and len(handlers) > 1 and is_ours(handlers):
        path += ["hooks", list(map(is_ours, handlers)).index(True)]
    file.text = json_text.remove(file.text, path)


def _add_group(file: ConfigFile, event: str, group: dict[str, Any]) -> None:
    if file.get(list, "hooks", event) or event in file.get(dict, "hooks"):
        file.text = json_text.add(file.text, ["hooks", event], group)
    else:
        _add_to_group(file, "hooks", event, [group])


def _add_to_group(file: ConfigFile, group: str, name: str, value: object) -> None:
    if group in file.get(dict):
        file.text = json_text.add(file.text, [group], value, name)
    else:
        file.text = json_text.add(file.text, [], {name: value}, group)

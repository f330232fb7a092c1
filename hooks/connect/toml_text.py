"""Adding a table to a TOML text and removing it, leaving its comments and layout as they are."""

import re
from typing import Any

import tomlkit
from tomlkit.items import InlineTable


def put(text: str, group: str, name: str, values: dict[str, Any]) -> str:
    """Set values in the table `group.name`. A new table goes last, so that it parts no comment from its subject."""
    document = tomlkit.parse(text)
    tables = document.get(group, {})
    if name in tables:
        changes = {key: value for key, value in values.items() if tables[name].get(key) != value}
        if not changes:
            return text
        tables[name].update(changes)
    elif isinstance(tables, InlineTable):
        tables[name] = values
    else:
        table = tomlkit.dumps({group: {name: values}})
        return _ending_as(text, "\n\n".join([text.removesuffix("\n"), table])) if text else table
    return tomlkit.dumps(document)


def remove(text: str, group: str, name: str) -> str:
    # By lines where possible, since tomlkit takes the comments above the next table away with this one.
    text = _ending_as(text, _without_sections(text, f"{group}.{name}"))
    document = tomlkit.parse(text)
    tables = document.get(group, {})
    if name not in tables:
        return text
    del tables[name]
    return tomlkit.dumps(document)


def _without_sections(text: str, table: str) -> str:
    """A table's header and values go, with the blank line above them, and so do those of the tables inside it."""
    kept: list[str] = []
    is_inside = False
    for line in text.splitlines(keepends=True):
        if line.lstrip().startswith("["):
            is_inside = bool(re.match(rf"\s*\[{re.escape(table)}[.\]]", line))
            if is_inside and kept[-1:] == ["\n"]:
                kept.pop()
        if not is_inside or line.strip()[:1] in ("", "#"):
            kept.append(line)
    return "".join(kept)


def _ending_as(original: str, text: str) -> str:
    return text if original.endswith("\n") else text.removesuffix("\n")

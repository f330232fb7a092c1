"""Files of instructions for an agent: CLAUDE.md, AGENTS.md, and Claude Code's and Cursor's rules."""

import re
from pathlib import Path, PurePosixPath

from memories import projects
from memories.note import GENERAL

INSTRUCTIONS = ("claude.md", "claude.local.md", "agents.md", "gemini.md", ".cursorrules")
HIDDEN = (".claude/CLAUDE.md", ".claude/rules", ".cursor/rules", ".cursorrules")  # where a repository keeps them

_AGENT_FOLDERS = (".claude", ".codex", ".cursor", ".gemini")
_INCLUDE_OR_FENCE = re.compile(r"(?ms)^(?:```|~~~).*?^(?:```|~~~)|^[ \t]*(?:[-*] +)?@(?P<file>\S*[./]\S+)[ \t]*$")
_COMMA = re.compile(r",(?![^{}]*\})")  # and not one in *.{yaml,yml}


def folder_of(file: Path) -> Path | None:
    """The folder that this file gives instructions for, if it is such a file."""
    for each in file.parents:
        if each.name == "rules" and each.parent.name in _AGENT_FOLDERS:
            return each.parent.parent
    if file.name.lower() not in INSTRUCTIONS:
        return None
    return file.parent.parent if file.parent.name in _AGENT_FOLDERS else file.parent


def project_of(folder: Path) -> str:
    return GENERAL if folder.resolve() == Path.home().resolve() else projects.scope_of(str(folder)).project


def paths(globs: object, folder: Path) -> list[str]:
    """Claude Code's `paths` or Cursor's `globs`, from the top of the repository even if the rule lies deeper."""
    written = _COMMA.split(globs) if isinstance(globs, str) else globs if isinstance(globs, list) else []
    found = [glob for each in written if isinstance(each, str) and (glob := each.strip(" \"'"))]
    below = projects.relative(str(folder), projects.root_of(str(folder)))
    return found if below == "." else [str(PurePosixPath(below, glob)) for glob in found]


def without_includes(text: str) -> tuple[str, list[str]]:
    """The text without the lines that only pull in another file, as `@AGENTS.md` does, and those files."""
    included = [found["file"] for found in _INCLUDE_OR_FENCE.finditer(text) if found["file"]]
    return _INCLUDE_OR_FENCE.sub(lambda found: "" if found["file"] else found[0], text), included

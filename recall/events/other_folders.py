"""Keeps a note about one folder of a repository from a session that works in another."""

import os
from pathlib import Path

from memories.models import Memory
from memories.system import path_entries
from recall.events.hook_context import HookContext


def is_for_here(hook: HookContext, memory: Memory, prompt: str = "") -> bool:
    """Return False for a note on nothing but whole folders that the session is not in and the prompt does not name."""
    if not memory.paths:
        return True
    root, here = hook.scope.root, Path(hook.origin.cwd)
    if not here.is_relative_to(root):
        return True
    for entry in memory.paths:
        for path in path_entries.alternatives(entry):
            name = path_entries.fixed_part(path)
            folder = root / name
            if here.is_relative_to(folder) or folder.is_relative_to(here) or name in prompt:
                return True
            if not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises on names that are too long
                return True
    return False

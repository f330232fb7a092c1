"""What this machine has that could be imported."""

import os
from dataclasses import dataclass
from pathlib import Path

from memories.system import state
from memories.system.files import read_json, write_json

_RECORD = "imported.json"


@dataclass(frozen=True)
class Source:
    kind: str
    path: Path


def find(claude_dir: Path) -> list[Source]:
    """Leaves out what has been imported already."""
    claude_mem = Path(os.environ.get("CLAUDE_MEM_DATA_DIR") or "~/.claude-mem").expanduser() / "claude-mem.db"
    folders = sorted({file.parent for file in claude_dir.glob("projects/*/memory/*.md")})
    found = [
        Source("a claude-mem database", claude_mem),
        *(Source("auto-memory", folder) for folder in folders),
    ]
    done = read_json(state.path(_RECORD))
    return [each for each in found if each.path.exists() and str(each.path.resolve()) not in done]


def mark_imported(path: Path) -> None:
    write_json(state.path(_RECORD), read_json(state.path(_RECORD)) | {str(path.resolve()): True})

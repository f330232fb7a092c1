"""Notes as they stand in a repository's rule files. Each is a marked block, and all other text there is left alone."""

import hashlib
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from memories.models import Memory
from memories.notefile.layout import quote
from memories.system.files import decode, stamp_at

RULES = Path(".claude", "rules")
AGENTS = "AGENTS.md"

_BEGIN, _END = "<!-- memem:begin. `memem share` writes the notes from here to memem:end. -->", "<!-- memem:end -->"
_BLOCK = re.compile(r"(?ms)^<!-- memem:note (?P<id>[^\n]+) (?P<digest>\w+) -->$.*?^<!-- memem:note-end -->$\n*")
_NOTHING_LEFT = re.compile(rf"\n*{re.escape(_BEGIN)}\s*{re.escape(_END)}")


@dataclass(frozen=True)
class Copy:
    id: str
    digest: str
    file: Path


def digest(memory: Memory) -> str:
    """Of all that is shared, so that a copy can be told to be out of date."""
    return hashlib.sha256("\n".join([memory.title, memory.content, *memory.paths]).encode()).hexdigest()[:8]


def copies_in(root: Path) -> list[Copy]:
    files = [root / AGENTS, *sorted((root / RULES).glob("memem*.md"))]
    return [copy for file in files for copy in _copies(file, stamp_at(file))]


def rule_file(root: Path, paths: list[str]) -> Path:
    """Claude Code loads a file for all its `paths`, so only notes about the same ones share a file."""
    if not paths:
        return root / RULES / "memem.md"
    words = "-".join(re.findall(r"[^\W_]+", paths[0].lower()))[:40]
    mark = hashlib.sha256("\n".join(sorted(paths)).encode()).hexdigest()[:6]
    return root / RULES / f"{'-'.join(filter(None, ['memem', words, mark]))}.md"


def front_matter(paths: list[str]) -> str:
    if not paths:
        return ""
    return "---\npaths:\n" + "".join(f"  - {quote(path)}\n" for path in paths) + "---\n"


def block(memory: Memory, applies_to: list[str]) -> str:
    content = memory.content.rstrip()
    is_its_own_title = content.rstrip(".。") == memory.title.rstrip(".。")
    parts = [f"### {content}"] if is_its_own_title else [f"### {memory.title}", content]
    if applies_to:
        parts.append("Applies to " + ", ".join(f"`{path}`" for path in applies_to) + ".")
    text = "\n\n".join(parts).replace("<!--", "&lt;!--")  # a comment would hide the rest, or end the block
    return f"<!-- memem:note {memory.id} {digest(memory)} -->\n{text}\n<!-- memem:note-end -->\n\n"


def with_block(text: str, new: str, replacing: set[str]) -> str:
    """In the place of the note's earlier copy, if the file has one."""
    earlier = next((each for each in _BLOCK.finditer(text) if each["id"] in replacing), None)
    if earlier:
        return text[: earlier.start()] + new + _without_blocks(text[earlier.end() :], replacing)
    if _END not in text:
        text = "\n\n".join(filter(None, [text.rstrip("\n"), _BEGIN, _END])) + "\n"
    above, end, below = text.rpartition(_END)
    return above + new + end + below


def without(text: str, ids: set[str]) -> str:
    """Empty if nothing but front matter is left."""
    left = _NOTHING_LEFT.sub("", _without_blocks(text, ids))
    return "" if re.fullmatch(r"(?:---\npaths:\n(?:  - .*\n)*---)?\s*", left) else left


def _without_blocks(text: str, ids: set[str]) -> str:
    return _BLOCK.sub(lambda found: "" if found["id"] in ids else found[0], text)


@lru_cache(maxsize=256)
def _copies(file: Path, stamp: str) -> list[Copy]:
    try:
        text = decode(file.read_bytes())
    except (OSError, ValueError):
        return []
    return [Copy(each["id"], each["digest"], file) for each in _BLOCK.finditer(text)]

"""Notes that hold only on an unmerged branch. What is here reads the note alone, so a hook may call it."""

from memories.models import Memory


def is_elsewhere(memory: Memory, branch: str) -> bool:
    """Whether the note is about code that a checkout of this branch lacks. With no branch, that cannot be ruled out."""
    return bool(memory.only_on_branch) and memory.only_on_branch != branch


def label(memory: Memory) -> str:
    """What must be said beside a note wherever it may be shown away from its branch. Empty for most notes."""
    if not memory.only_on_branch:
        return ""
    return f"Only on the unmerged branch {memory.only_on_branch}."

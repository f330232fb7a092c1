"""Notes that hold only on an unmerged branch. This module starts no git, so a hook may call it."""

from memories.models import Memory


def is_elsewhere(memory: Memory, branch: str) -> bool:
    """Return whether the note holds only on another branch. A checkout with no branch counts as another."""
    return bool(memory.only_on_branch) and memory.only_on_branch != branch


def label(memory: Memory) -> str:
    """Return the warning that goes beside a branch's note, or nothing for any other note."""
    if not memory.only_on_branch:
        return ""
    return f"Only on the unmerged branch {memory.only_on_branch}."


def overridden_on(project: str, branch: str) -> set[str]:
    """Return the ids of the notes that still hold on the main line, but that a note of this branch replaces."""
    if not branch:
        return set()
    own = Memory.objects.active().filter(project=project, only_on_branch=branch)
    return {id for ids in own.values_list("replaces_on_merge", flat=True) for id in ids}

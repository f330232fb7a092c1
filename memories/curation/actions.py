"""Actions on any number of memories. Each is one change set, and reports what really happened."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from django.template.defaultfilters import pluralize

from memories import services
from memories.errors import MememError
from memories.models import Event, Memory
from memories.note import Status
from memories.storage import changesets, screening


@dataclass
class Outcome:
    message: str = ""
    change: str = ""  # the set to undo; empty if nothing changed
    changed: list[str] = field(default_factory=list)  # ids
    unchanged: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Wording:
    doing: str  # what the history calls it; {} is the memories
    done: str
    already: str


def deprecate(memories: Sequence[Memory]) -> Outcome:
    wording = _Wording("the deprecation of {}", "Deprecated {}.", "already deprecated")
    return _apply(memories, services.deprecate_memory, wording)


def restore(memories: Sequence[Memory]) -> Outcome:
    wording = _Wording("the restoring of {}", "Restored {}.", "already active")
    outcome = _apply(memories, services.restore_memory, wording)
    for memory in _now(memories):
        if memory.status == Status.ACTIVE and memory.contradicts:
            outcome.warnings.append(f"“{memory.title}” is in conflict with another memory; settle that in Review.")
    return outcome


def delete(memories: Sequence[Memory]) -> Outcome:
    wording = _Wording("the deletion of {}", "Moved {} to the vault's trash.", "already gone")
    return _apply(memories, services.delete_memory, wording)


def move(memories: Sequence[Memory], project: str) -> Outcome:
    wording = _Wording("the moving of {}", "Moved {}.", "already in that project")
    return _apply(memories, lambda each: services.edit_memory(each, project=project), wording)


def tag(memories: Sequence[Memory], tags: Sequence[str]) -> Outcome:
    wording = _Wording("the tagging of {}", "Tagged {}.", "already tagged so")
    return _apply(memories, lambda each: services.tag_memory(each, tags), wording)


def pin(memories: Sequence[Memory], *, on: bool = True) -> Outcome:
    if on:
        wording = _Wording("the pinning of {}", "Pinned {}.", "already pinned")
    else:
        wording = _Wording("the unpinning of {}", "Unpinned {}.", "not pinned")
    outcome = _apply(memories, lambda each: services.edit_memory(each, pinned=on), wording)
    if on:
        outcome.warnings = _without_effect(memories)
    return outcome


def guard(memories: Sequence[Memory], *, on: bool = True) -> Outcome:
    if on:
        wording = _Wording("the guarding of {}", "Turned the guard on for {}.", "already guarding")
    else:
        wording = _Wording("the unguarding of {}", "Turned the guard off for {}.", "not guarding")
    outcome = _apply(memories, lambda each: services.edit_memory(each, guard=on), wording)
    if on:
        blind = [each for each in _now(memories) if screening.is_blind_guard(each.as_note())]
        outcome.warnings = _without_effect(memories)
        outcome.warnings += [f"“{each.title}”: {screening.BLIND_GUARD}." for each in blind]
    return outcome


def merge(memories: Sequence[Memory], *, text: tuple[str, str] | None = None) -> Outcome:
    """The merged memory comes first in `changed`."""
    with changesets.action(f"the merging of {counted(memories)}") as changes:
        merged = services.merge_memories(memories, text=text)
    if merged.status == Status.HELD:
        message = f"The merged memory is held for review, so its parts are still as they were. {merged.reason}"
        return Outcome(message, changes.id, [merged.id])
    message = f"Merged {counted(memories)} into {merged.short_id}. The parts are deprecated and point to it."
    outcome = Outcome(message, changes.id, [merged.id, *(each.id for each in memories)])
    if merged.contradicts:
        outcome.warnings.append("It takes over a conflict with another memory; settle that in Review.")
    return outcome


def counted(memories: Sequence[object]) -> str:
    return f"{len(memories):,} memor{pluralize(len(memories), 'y,ies')}"


def _apply(memories: Sequence[Memory], change: Callable[[Memory], object], wording: _Wording) -> Outcome:
    """One note that cannot be changed does not stop the others."""
    outcome = Outcome()
    memories = list(dict.fromkeys(memories))
    whom = f"“{memories[0].title}”" if len(memories) == 1 else counted(memories)
    with changesets.action(wording.doing.format(whom)) as changes:
        for memory in memories:
            try:
                change(memory)
            except MememError as error:
                outcome.failures.append(f"“{memory.title}” was left as it is: {error}")
                continue
            is_changed = Event.objects.filter(memory_id=memory.id, change=changes.id).exists()
            (outcome.changed if is_changed else outcome.unchanged).append(memory.id)
    sentences = [wording.done.format(counted(outcome.changed)) if outcome.changed else "Nothing changed."]
    if outcome.unchanged:
        sentences.append(f"{counted(outcome.unchanged)} {pluralize(outcome.unchanged, 'was,were')} {wording.already}.")
    if outcome.failures:
        sentences.append(f"{counted(outcome.failures)} could not be changed.")
    outcome.message = " ".join(sentences)
    outcome.change = changes.id if outcome.changed else ""
    return outcome


def _without_effect(memories: Sequence[Memory]) -> list[str]:
    idle = [each for each in _now(memories) if each.status != Status.ACTIVE]
    return [f"“{each.title}” is {each.status}, so this has no effect until it is restored." for each in idle]


def _now(memories: Sequence[Memory]) -> list[Memory]:
    return list(Memory.objects.in_bulk([each.key for each in memories]).values())

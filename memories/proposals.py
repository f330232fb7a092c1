"""What memem suggests in Review, and never does by itself."""

import hashlib
from collections.abc import Sequence

from memories.models import Event, Memory, Proposal
from memories.models import ProposalKind as ProposalKind
from memories.storage.writer import Change

OP = "proposal"  # in the audit trail


def propose(kind: ProposalKind, memories: Sequence[Memory], reason: str, *, subject: str = "") -> bool:
    """Put a proposal into Review, unless it was ever made before. Returns whether it is new.

    `subject` tells apart proposals of one kind about the same memories, such as a branch or a shared file.
    """
    ids = sorted(memory.id for memory in memories)
    identity = hashlib.sha256("\n".join([kind.value, subject, *ids]).encode()).hexdigest()
    values = {"kind": kind, "memory_ids": ids, "subject": subject, "reason": reason}
    return Proposal.objects.get_or_create(identity=identity, defaults=values)[1]


def withdraw(kind: ProposalKind, memory: Memory) -> None:
    """Take back the open proposals whose ground has gone. They may be made again."""
    for proposal in Proposal.objects.filter(kind=kind, state=Proposal.State.OPEN):
        if memory.id in proposal.memory_ids:
            proposal.delete()


def settle(change: Change, proposal: Proposal, state: str) -> None:
    before = {"proposal": proposal.pk, "state": proposal.state}
    Proposal.objects.filter(pk=proposal.pk).update(state=state)
    change.record(OP, str(proposal), before, before | {"state": state})


def undo_settling(change: Change, event: Event) -> None:
    assert event.before
    if proposal := Proposal.objects.filter(pk=event.before["proposal"]).first():
        settle(change, proposal, event.before["state"])


def waiting() -> list[Proposal]:
    """The open proposals that there is still something to do about, oldest first."""
    proposals = list(Proposal.objects.filter(state=Proposal.State.OPEN).order_by("pk"))
    named = Memory.objects.active().filter(id__in={id for each in proposals for id in each.memory_ids})
    active = {memory.id: memory for memory in named.only("id", "pinned", "guard")}
    return [proposal for proposal in proposals if _applies(proposal, active)]


def memories_of(proposal: Proposal) -> list[Memory]:
    return list(Memory.objects.filter(id__in=proposal.memory_ids).order_by("created", "key"))


def _applies(proposal: Proposal, active: dict[str, Memory]) -> bool:
    memories = [active[id] for id in proposal.memory_ids if id in active]
    match proposal.kind:
        case ProposalKind.SHARED_OUTDATED:
            return True  # the copy is out of date whatever became of the note
        case ProposalKind.MERGE:
            return len(memories) == len(proposal.memory_ids)
        case ProposalKind.PIN:
            return any(not memory.pinned for memory in memories)
        case ProposalKind.GUARD:
            return any(not memory.guard for memory in memories)
    return bool(memories)

"""Looking memories up and counting them, in the database's mirror of the vault."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath

from django.db.models import Count

from memories.errors import MememError, NotFoundError
from memories.models import Event, Memory, NoteFile, Proposal, ProposalKind
from memories.notes.note import GENERAL, Status, fingerprint
from memories.search import chains
from memories.vault import audit, vault_files

MAX_PROBLEMS = 200


@dataclass(frozen=True)
class Retraction:
    id: str
    title: str  # as it was given
    now: Memory | None  # the corrected memory itself, its successor, or None if nothing stands in its place


def get_memory(id: str) -> Memory:
    """Find a memory by its id, or by the first eight characters of it."""
    id = id.strip("[] ")
    found = list(Memory.objects.filter(id=id) or Memory.objects.named([id])[:2])
    if len(found) > 1:
        raise MememError(f"More than one memory starts with {id}; give the whole id")
    if not found:
        hint = "; an id is given by its first eight characters or more" if len(id) < 8 else ""
        raise NotFoundError(f"No memory has the id {id[:40]!r}{hint}")
    return found[0]


def live_successor(memory: Memory) -> Memory | None:
    """The active memory that now stands for this one: itself, or the end of its chain of replacements."""
    if memory.status != Status.DEPRECATED:
        return memory if memory.status == Status.ACTIVE else None
    return Memory.objects.active().filter(key=chains.last_versions().get(memory.key, memory.key)).first()


def retractions(given: Mapping[str, datetime]) -> list[Retraction]:
    """Which of these memories, each given at its time, have been replaced, corrected or retired since."""
    if not given:
        return []
    later = Event.objects.filter(memory_id__in=list(given), timestamp__gt=min(given.values()), before__isnull=False)
    as_given: dict[str, dict[str, str]] = {}
    deleted = set()
    for event in later.order_by("pk"):
        if event.before and event.timestamp > given[event.memory_id]:
            as_given.setdefault(event.memory_id, event.before)
            if event.op == audit.DELETE:
                deleted.add(event.memory_id)
    rows = Memory.objects.in_bulk(list(as_given), field_name="id")
    found = []
    for id, version in as_given.items():
        if id not in rows and id not in deleted:
            continue  # its file is only away
        now = live_successor(rows[id]) if id in rows else None
        is_retitled = now and now.id == id and fingerprint(now.title) != fingerprint(version["title"])
        if not now or is_retitled or now.fingerprint != fingerprint(version["content"]):
            found.append(Retraction(id, version["title"], now))
    return found


def counts() -> dict[str, int]:
    found = dict(Memory.objects.values_list("status").annotate(Count("key")))
    return {status: found.get(status, 0) for status in Status.values}


def active_by_project() -> dict[str, int]:
    return dict(Memory.objects.active().values_list("project").annotate(Count("key")).order_by("project"))


def awaiting_review() -> int:
    """Return how many questions Review has. All the sides of a conflict are one."""
    live = Memory.objects.exclude(status=Status.DEPRECATED).only("id", "path", "project", "contradicts")
    waiting = list(live.filter(needs_review=True).order_by("key"))
    rivals = live.exclude(needs_review=False, contradicts=[]) if any(each.contradicts for each in waiting) else []
    by_name = {name: each for each in rivals for name in (each.id, each.short_id, PurePosixPath(each.path).stem)}
    count = len(open_proposals())
    counted: set[Memory] = set()
    for memory in waiting:
        if memory in counted:
            continue
        count += 1
        sides = [memory]
        for side in sides:  # which grows as rivals are found
            for rival in map(by_name.get, side.contradicts):
                if rival and rival.project_id == memory.project_id and rival not in counted:
                    counted.add(rival)
                    sides.append(rival)
    return count


def problems() -> list[dict[str, str]]:
    if not vault_files.is_available():
        return [{"path": str(vault_files.root()), "message": "the vault is unavailable; recall uses its last state"}]
    files = NoteFile.objects.filter(problem__gt="").values_list("path", "problem")[:MAX_PROBLEMS]
    return [{"path": str(vault_files.file(path)), "message": problem} for path, problem in sorted(files)]


def open_proposals() -> list[Proposal]:
    """Return the open proposals that there is still something to do about, oldest first."""
    proposals = list(Proposal.objects.filter(state=Proposal.State.OPEN).order_by("pk"))
    named = Memory.objects.active().filter(id__in={id for each in proposals for id in each.memory_ids})
    active = {memory.id: memory for memory in named.only("id", "project", "pinned", "guard")}
    return [proposal for proposal in proposals if _proposal_applies(proposal, active)]


def _proposal_applies(proposal: Proposal, active: dict[str, Memory]) -> bool:
    memories = [active[id] for id in proposal.memory_ids if id in active]
    match proposal.kind:
        case ProposalKind.SHARED_OUTDATED:
            return True  # the copy is out of date whatever became of the note
        case ProposalKind.MERGE | ProposalKind.INSTRUCTION:
            return len(memories) == len(proposal.memory_ids)
        case ProposalKind.WIDEN:
            return len({memory.project_id for memory in memories} - {GENERAL}) > 1
        case ProposalKind.PIN:
            return any(not memory.pinned for memory in memories)
        case ProposalKind.GUARD:
            return any(not memory.guard for memory in memories)
    return bool(memories)


def branch_warning(memory: Memory) -> str:
    """Return the warning that goes beside a branch's note, or nothing for any other note."""
    if not memory.only_on_branch:
        return ""
    return f"Only on the unmerged branch {memory.only_on_branch}."

"""Reading the mirror."""

from django.db.models import Count

from memories.errors import MememError, NotFoundError
from memories.models import Memory, NoteFile
from memories.note import Status
from memories.storage import vault
from memories.system.files import encodable

MAX_PROBLEMS = 200


def get_memory(id: str) -> Memory:
    """By its id, or by the first eight characters of it."""
    id = encodable(id).strip("[] ")
    found = list(Memory.objects.named([id])[:5])
    if exact := [memory for memory in found if memory.id == id]:
        return exact[0]
    if len(found) > 1:
        raise MememError(f"More than one memory starts with {id}; give the whole id")
    if not found:
        raise NotFoundError(f"No memory has the id {id[:40]!r}")
    return found[0]


def live_successor(memory: Memory) -> Memory | None:
    """The active memory that now stands for this one: itself, or the end of its chain of replacements."""
    seen: set[str] = set()
    found: Memory | None = memory
    while found and found.status == Status.DEPRECATED and found.id not in seen:
        seen.add(found.id)
        found = Memory.objects.named([found.replaced_by]).first()
    return found if found and found.status == Status.ACTIVE else None


def counts() -> dict[str, int]:
    found = dict(Memory.objects.values_list("status").annotate(Count("key")))
    return {status: found.get(status, 0) for status in Status.values}


def active_by_project() -> dict[str, int]:
    return dict(Memory.objects.active().values_list("project").annotate(Count("key")).order_by("project"))


def awaiting_review() -> int:
    return Memory.objects.filter(needs_review=True).count()


def problems() -> list[dict[str, str]]:
    if not vault.is_available():
        return [{"path": str(vault.root()), "message": "the vault is unavailable; recall uses its last state"}]
    files = NoteFile.objects.filter(problem__gt="").values_list("path", "problem")[:MAX_PROBLEMS]
    return [{"path": str(vault.file(path)), "message": problem} for path, problem in sorted(files)]

"""Model work that can wait: reconciling stored notes, writing cues, and refining playbooks."""

import logging
from contextlib import suppress

from django.db.models import Q, QuerySet
from pydantic import BaseModel

from memories import queries
from memories.errors import ConflictError, MememError, NotFoundError, UnreadableNoteError
from memories.models import Memory, Playbook
from memories.note import Kind
from memories.safety.injection import steering
from memories.storage import writer
from memories.storage.audit import MINER
from mining import control
from mining.lessons import reconcile, rules
from mining.lessons.extraction import short_list
from mining.llm import gateway
from mining.llm.failures import ModelUnavailableError
from mining.models import Purpose

logger = logging.getLogger(__name__)

BATCH = 20
PLAYBOOK_NOTES = 60
PLAYBOOK_CHANGES = 8  # so many of those must be new before the overview is written again


class NoteCues(BaseModel):
    number: int
    cues: list[str]
    kind: Kind | None = None


class Cues(BaseModel):
    notes: list[NoteCues]


class Statement(BaseModel):
    text: str
    sources: list[int]


class Overview(BaseModel):
    statements: list[Statement]


def next_due() -> Purpose | None:
    work = {
        Purpose.RECONCILE: _pending().exists,
        Purpose.CUES: _without_cues().exists,
        Purpose.PLAYBOOK: _outgrown,
    }
    for purpose, is_due in work.items():
        if not control.is_waiting(purpose) and not gateway.obstacle(purpose) and is_due():
            return purpose
    return None


def do(purpose: str) -> None:
    chores = {Purpose.RECONCILE: _reconcile, Purpose.CUES: _write_cues, Purpose.PLAYBOOK: _refine_playbook}
    # The wait starts first, so that a chore that fails in any way is not tried again at once.
    control.start_wait(purpose, reconcile.RETRY_SECONDS, doubling=True)
    try:
        chores[Purpose(purpose)]()
    except ModelUnavailableError as error:
        logger.info("The %s chore waits: %s", purpose, error)
    except MememError as error:
        logger.warning("The %s chore failed: %s", purpose, error)
        control.start_wait(purpose, control.last_wait(purpose).get("seconds", 0), message=str(error))
        return
    control.end_wait(purpose)


def _pending() -> QuerySet[Memory]:
    return Memory.objects.filter(pending=True).order_by("key")


def _reconcile() -> None:
    if first := _pending().first():
        reconcile.reconcile_pending(list(_pending().filter(project=first.project)[:BATCH]))


def _without_cues() -> QuerySet[Memory]:
    """The extractor has had its turn with the notes that it wrote."""
    return Memory.objects.filter(Q(checksum="") | Q(tags__icontains=rules.TAG), needs_cues=True).order_by("-key")


def _write_cues() -> None:
    memories = list(_without_cues()[:BATCH])
    for each in gateway.ask(Purpose.CUES, {"notes": _numbered(memories)}, Cues).notes:
        cues = short_list(each.cues)
        if 1 <= each.number <= len(memories) and not steering("\n".join(cues)):
            memory = memories[each.number - 1]
            with writer.change(MINER) as change, suppress(ConflictError, NotFoundError, UnreadableNoteError):
                kind = memory.kind or (each.kind.value if each.kind else "")
                change.update(memory, expected_hash=memory.file_hash, cues=cues, kind=kind)
    # A note that the model passed over is not offered again until its file changes.
    for memory in memories:
        Memory.objects.filter(key=memory.key, revision=memory.revision).update(needs_cues=False)


def _outgrown() -> str:
    """A project whose overview no longer reflects its memories."""
    seen = dict(Playbook.objects.values_list("project", "refined_from"))
    for project, count in queries.active_by_project().items():
        if count >= PLAYBOOK_CHANGES:
            now = set(_main_notes(project).values_list("fingerprint", flat=True))
            if len(now - set(seen.get(project, []))) >= PLAYBOOK_CHANGES:
                return project
    return ""


def _main_notes(project: str) -> QuerySet[Memory]:
    return Memory.objects.active().filter(project=project).order_by("-importance", "-updated")[:PLAYBOOK_NOTES]


def _refine_playbook() -> None:
    project = _outgrown()
    memories = dict(enumerate(_main_notes(project), 1))
    data = {"project": project, "notes": _numbered(list(memories.values()))}
    overview = [
        {
            "text": gateway.cleaned(each.text),
            "sources": {memories[n].id: memories[n].fingerprint for n in each.sources},
        }
        for each in gateway.ask(Purpose.PLAYBOOK, data, Overview, project=project).statements[:10]
        if each.sources and memories.keys() >= set(each.sources) and not steering(each.text)
    ]
    seen = [memory.fingerprint for memory in memories.values()]
    Playbook.objects.update_or_create(
        project=project, defaults={"overview": overview, "refined_from": seen, "outdated": True}
    )


def _numbered(memories: list[Memory]) -> list[dict[str, object]]:
    return [{"number": n, "title": each.title, "content": each.content[:1000]} for n, each in enumerate(memories, 1)]

"""The routes for single memories."""

from dataclasses import replace

from django.db.models import Value
from django.http import HttpRequest
from ninja import Field, Query, Router

from memories import queries, services
from memories.api import Line, MemoryFields, MemoryIn, MemoryOut, MemoryPage, Scoped
from memories.models import Memory
from memories.notes import values
from memories.notes.note import GENERAL
from mining.llm.asker import Asker

router = Router(tags=["memories"])


class Listing(Scoped):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


@router.post("", response=services.Saved)
def save(request: HttpRequest, body: MemoryIn) -> services.Saved:
    asker, replaces = Asker(body.asked_in, body.session), values.items(body.replaces or [])
    project = body.project or services.project_of(replaces) or body.scope() or GENERAL
    note = services.draft(**body.note_fields() | {"project": project})
    note, remark = asker.placed(note, replaces)
    saved = services.save_memory(note, replaces=replaces, as_typed=body.content)
    return replace(saved, reason=f"{saved.reason} {remark}".strip())


@router.get("", response=MemoryPage)
def list_active(request: HttpRequest, listing: Query[Listing]) -> dict[str, object]:
    found = Memory.objects.active().order_by("-importance", "-updated", "-key")
    if project := listing.scope():
        found = found.filter(project__in=[project, GENERAL]).annotate(given_in=Value(project))
    found = Asker(listing.asked_in, listing.session).visible(found)
    return {"total": found.count(), "results": found[listing.offset : listing.offset + listing.limit]}


@router.get("/{id}", response=MemoryOut)
def get(request: HttpRequest, id: str, asked_in: str = "", session: Line = "") -> Memory:
    return Asker(asked_in, session).get_memory(id)


@router.patch("/{id}", response=MemoryOut)
def edit(request: HttpRequest, id: str, body: MemoryFields) -> Memory:
    """`project` moves the memory. `folder` only serves to make absolute `paths` relative to its checkout."""
    asker, fields = Asker(body.asked_in, body.session), body.note_fields()
    memory = asker.get_memory(id)
    asker.check_correction(memory, replace(memory.as_note(), **fields))
    return services.edit_memory(memory, **fields)


@router.post("/{id}/deprecate", response=MemoryOut)
def deprecate(request: HttpRequest, id: str, reason: Line = "", asked_in: str = "", session: Line = "") -> Memory:
    return services.deprecate_memory(Asker(asked_in, session).get_memory(id), reason=reason)


@router.post("/{id}/restore", response=MemoryOut)
def restore(request: HttpRequest, id: str) -> Memory:
    return services.restore_memory(queries.get_memory(id))

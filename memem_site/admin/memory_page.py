"""One memory: its text and editor, why memem believes it, and its history."""

import hashlib
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from django import forms
from django.contrib import messages
from django.contrib.admin.utils import quote as admin_quote
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from memem_site.admin.base import Page, offer_undo, report
from memem_site.admin.logs import differences
from memem_site.admin.memory_form import MemoryForm as MemoryForm
from memem_site.admin.memory_form import as_in_file
from memem_site.templatetags.memem import page_of
from memories import queries, services
from memories.curation import usage
from memories.errors import ConflictError, MememError
from memories.models import Event, Memory, Usage
from memories.safety import private
from memories.storage import audit, screening, vault, writer
from mining.conversations import origins
from mining.lessons import evidence
from recall.models import Delivery

_ACTIONS: dict[str, Callable[[list[Memory]], services.ActionResult]] = {
    "deprecate": services.deprecate_memories,
    "restore": services.restore_memories,
    "delete": services.delete_memories,
}
_SAVED = "Saved, in the vault too."


def add(request: HttpRequest) -> HttpResponse:
    form = MemoryForm(request.POST or None)
    if form.is_valid() and (memory := _create(request, form)):
        return redirect(page_of(memory))
    return Page(request, "memory", "Add a memory", form=form, projects=queries.active_by_project())


def rescue(request: HttpRequest) -> HttpResponse:
    """The note went away while its form was open."""
    form = MemoryForm(request.POST)
    form.add_error(None, "That note has left the vault, or cannot be read. Save this to keep it as a new memory.")
    return Page(request, "memory", "Add a memory", form=form, projects=queries.active_by_project())


def show(request: HttpRequest, memory: Memory) -> HttpResponse:
    if (action := request.POST.get("action", "")) in _ACTIONS:
        report(request, _ACTIONS[action]([memory]))
        return redirect("admin:memories_memory_changelist" if action == "delete" else page_of(memory))
    with writer.lock():  # the two requests of a double click take turns
        try:
            memory = writer.refreshed(memory)
            initial = as_in_file(memory)
        except MememError as error:
            messages.warning(request, f"This is the note as it was last seen. {error}")
            initial = {}
        form = MemoryForm(request.POST or None, initial=initial)
        if form.is_valid() and _save(request, form, memory):
            return redirect(page_of(memory))
    return Page(request, "memory", memory.title, memory=memory, form=form, **_surroundings(memory))


def evidence_url(memory: Memory) -> str:
    """The place in the conversation, or at least the conversation."""
    if not (session := origins.session_of(memory)):
        return ""
    message = evidence.locate(memory.evidence, session.dialogue().iterator())
    place = f"?at={message.pk}#turn-{message.pk}" if message else ""
    return reverse("admin:mining_session_change", args=[admin_quote(session.id)]) + place


def _create(request: HttpRequest, form: MemoryForm) -> Memory | None:
    """On any failure the form comes back with the user's text in it."""
    fields = form.fields_that_differ()
    typed = fields["content"] if private.passages(fields["content"]) else ""
    try:
        with audit.action() as changes:
            saved = services.save_memory(services.draft(**fields), as_typed=typed)
    except MememError as error:
        saved = services.Saved("rejected", reason=str(error))
    if not saved.id:
        form.add_error(None, saved.reason)
        return None
    if saved.outcome == "duplicate":
        messages.success(request, saved.reason)
    else:
        offer_undo(request, f"Saved. {saved.reason}".rstrip(), changes.id)
    return queries.get_memory(saved.id)


def _save(request: HttpRequest, form: MemoryForm, memory: Memory) -> bool:
    """On any failure the form comes back with the user's text in it."""
    submission = hashlib.sha256(f"{memory.id} {form.cleaned_data}".encode()).hexdigest()
    if cache.get(submission) == memory.file_hash:  # this very form made the file what it is
        messages.success(request, _SAVED)
        return True
    try:
        with audit.action() as changes:
            edited = services.edit_memory(memory, expected_hash=form.opened_hash(), **form.fields_that_differ())
    except ConflictError:
        form.rebase()
        form.add_error(None, forms.ValidationError("The file changed while you were editing.", code="conflict"))
        return False
    except MememError as error:
        form.add_error(None, str(error))
        return False
    if edited.file_hash == memory.file_hash:
        messages.warning(request, "Nothing changed.")
    elif edited.as_note() == memory.as_note():
        messages.success(request, _SAVED)  # only a private passage changed, of which there is no history
    else:
        offer_undo(request, _SAVED, changes.id)
    cache.set(submission, edited.file_hash if edited.file_hash != memory.file_hash else None)
    return True


def _surroundings(memory: Memory) -> dict[str, Any]:
    links = {
        "Replaced by": Memory.objects.named([memory.replaced_by]),
        "Replaces": Memory.objects.filter(replaced_by__in=[memory.id, memory.short_id]),
        "Contradicts": Memory.objects.named(memory.contradicts),
        "Related": Memory.objects.named(memory.related),
    }
    events = Event.objects.filter(memory_id=memory.id).order_by("-pk")[:20]
    return {
        "links": {label: list(found[:20]) for label, found in links.items()},
        "is_blind_guard": screening.is_blind_guard(memory.as_note()),
        "repeats": usage.repeat_totals([memory.id]).get(memory.id, 0),
        "evidence_url": evidence_url(memory),
        "obsidian_url": "obsidian://open?path=" + quote(str(vault.file(memory.path)), safe="", errors="replace"),
        "versions": [(event, differences(event)) for event in events],
        "usage": Usage.objects.filter(memory_id=memory.id).first(),
        "deliveries": Delivery.objects.filter(ids__icontains=f'"{memory.id}"').order_by("-pk")[:10],
        "projects": queries.active_by_project(),
    }

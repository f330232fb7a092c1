"""One memory: its text and editor, why memem believes it, and its history."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from django import forms
from django.contrib import messages
from django.contrib.admin.utils import quote as admin_quote
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from memem_site.admin.base import Page
from memem_site.admin.logs import differences
from memem_site.templatetags.memem import page_of
from memories import queries, services
from memories.errors import ConflictError, MememError
from memories.generated import pages
from memories.models import Event, Memory, Usage
from memories.note import GENERAL, Kind
from memories.notefile import values
from memories.safety.redaction import redact
from memories.storage import vault, writer
from mining.lessons import evidence
from mining.models import Message, Session
from recall.models import Delivery

_ACTIONS: dict[str, tuple[Callable[[Memory], object], str]] = {
    "deprecate": (
        services.deprecate_memory,
        "Deprecated. It will not be recalled, and mining will not bring it back.",
    ),
    "restore": (services.restore_memory, "Restored."),
    "delete": (services.delete_memory, "The note is in the vault's trash."),
}


class MemoryForm(forms.Form):
    title = forms.CharField(required=False, max_length=500)
    content = forms.CharField(label="Text", widget=forms.Textarea({"rows": 8}), strip=False)
    project = forms.CharField(initial=GENERAL, max_length=200, widget=forms.TextInput({"list": "projects"}))
    kind = forms.ChoiceField(choices=[("", "—"), *Kind.choices], required=False)
    importance = forms.IntegerField(min_value=1, max_value=5, initial=3)
    tags = forms.CharField(required=False, help_text="Separated by commas.")
    cues = forms.CharField(
        required=False, widget=forms.Textarea({"rows": 4}), help_text="When it is needed, one a line."
    )
    paths = forms.CharField(
        required=False, widget=forms.Textarea({"rows": 4}), help_text="Files it concerns, one a line."
    )
    file_hash = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for field in self.visible_fields():
            field.field.show_hidden_initial = True  # so that `changed_data` is about the note as it was opened

    def rebase(self) -> None:
        """After a clash: the file's present values, with the user's changes on top."""
        typed = {key: self.data.get(key) for key in self.changed_data if key != "file_hash"}
        self.data = {**self.initial, **{f"initial-{key}": value for key, value in self.initial.items()}, **typed}

    def fields_that_differ(self) -> dict[str, Any]:
        """From `initial`. What the user did not touch is not written."""
        given = {key: _lf(value) for key, value in self.cleaned_data.items() if key != "file_hash"}
        fields = {key: value for key, value in given.items() if value != self.initial.get(key)}
        lists = {key: values.items(fields[key].splitlines()) for key in ("cues", "paths") if key in fields}
        return fields | lists | ({"tags": values.items(fields["tags"])} if "tags" in fields else {})


def add(request: HttpRequest) -> HttpResponse:
    form = MemoryForm(request.POST or None)
    if form.is_valid():
        try:
            saved = services.save_memory(services.draft(**form.fields_that_differ()))
        except MememError as error:
            saved = services.Saved("rejected", reason=str(error))
        if saved.id:
            pages.refresh()
            messages.success(request, saved.reason or "Saved.")
            return redirect(page_of(queries.get_memory(saved.id)))
        form.add_error(None, saved.reason)
    return Page(request, "memory", "Add a memory", form=form, projects=queries.active_by_project())


def rescue(request: HttpRequest) -> HttpResponse:
    """The note went away while its form was open."""
    form = MemoryForm(request.POST)
    form.add_error(None, "That note has left the vault, or cannot be read. Save this to keep it as a new memory.")
    return Page(request, "memory", "Add a memory", form=form, projects=queries.active_by_project())


def show(request: HttpRequest, memory: Memory) -> HttpResponse:
    if (action := request.POST.get("action", "")) in _ACTIONS:
        change, done = _ACTIONS[action]
        change(memory)
        messages.success(request, done)
        return redirect("admin:memories_memory_changelist" if action == "delete" else page_of(memory))
    try:
        memory = writer.refreshed(memory)
        initial = _as_in_file(memory)
    except MememError as error:
        messages.warning(request, f"This is the note as it was last seen. {error}")
        initial = {}
    form = MemoryForm(request.POST or None, initial=initial)
    if form.is_valid() and _save(form, memory):
        messages.success(request, "Saved, in the vault too.")
        return redirect(page_of(memory))
    return Page(request, "memory", memory.title, memory=memory, form=form, **_surroundings(memory))


def evidence_url(memory: Memory) -> str:
    """The place in the conversation, or at least the conversation."""
    sessions = Session.objects.filter(id__startswith=memory.source_session) if memory.source_session else None
    if not (sessions and (session := sessions.first())):
        return ""
    message = evidence.locate(memory.evidence, Message.objects.filter(session=session).iterator())
    place = f"?at={message.pk}#turn-{message.pk}" if message else ""
    return reverse("admin:mining_session_change", args=[admin_quote(session.id)]) + place


def _save(form: MemoryForm, memory: Memory) -> bool:
    """On any failure the form comes back with the user's text in it."""
    try:
        services.edit_memory(memory, expected_hash=form.cleaned_data["file_hash"], **form.fields_that_differ())
    except ConflictError:
        form.rebase()
        form.add_error(None, forms.ValidationError("The file changed while you were editing.", code="conflict"))
    except MememError as error:
        form.add_error(None, str(error))
    return not form.errors


def _as_in_file(memory: Memory) -> dict[str, Any]:
    """The row lacks the note's private passages, which saving from it would drop."""
    entry = writer.current(memory)
    assert entry.note
    plain = {key: getattr(memory, key) for key in ("title", "project", "kind", "importance")}
    lists = {"tags": ", ".join(memory.tags), "cues": "\n".join(memory.cues), "paths": "\n".join(memory.paths)}
    return plain | lists | {"content": redact(entry.note.content), "file_hash": entry.file_hash}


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
        "evidence_url": evidence_url(memory),
        "obsidian_url": "obsidian://open?path=" + quote(str(vault.file(memory.path)), safe="", errors="replace"),
        "versions": [(event, differences(event)) for event in events],
        "usage": Usage.objects.filter(memory_id=memory.id).first(),
        "deliveries": Delivery.objects.filter(ids__icontains=f'"{memory.id}"').order_by("-pk")[:10],
        "projects": queries.active_by_project(),
    }


def _lf(value: object) -> Any:
    return value.replace("\r\n", "\n") if isinstance(value, str) else value

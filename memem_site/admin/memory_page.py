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

from memem_site.admin.base import Page, report
from memem_site.admin.logs import differences
from memem_site.templatetags.memem import page_of
from memories import queries, services
from memories.curation import usage
from memories.errors import ConflictError, MememError
from memories.models import Event, Memory, Usage
from memories.notes import values
from memories.notes.note import CONDITIONS, GENERAL, Kind
from memories.safety import private
from memories.safety.redaction import redact_public
from memories.vault import audit, screening, vault_files, writer
from mining.lessons import evidence
from mining.sessions import origins
from recall import rule_log
from recall.models import Delivery

_ACTIONS: dict[str, Callable[[list[Memory]], services.ActionResult]] = {
    "deprecate": services.deprecate_memories,
    "restore": services.restore_memories,
    "delete": services.delete_memories,
}
_SAVED = "Saved, in the vault too."
_ONE_A_LINE = ("cues", "paths", "commands", "errors", *CONDITIONS)


def _lines(help_text: str) -> forms.CharField:
    return forms.CharField(required=False, widget=forms.Textarea({"rows": 2}), help_text=f"{help_text}, one a line.")


class MemoryForm(forms.Form):
    title = forms.CharField(required=False, max_length=500)
    content = forms.CharField(label="Text", widget=forms.Textarea({"rows": 8}), strip=False)
    project = forms.CharField(initial=GENERAL, max_length=200, widget=forms.TextInput({"list": "projects"}))
    kind = forms.ChoiceField(choices=[("", "—"), *Kind.choices], required=False)
    importance = forms.IntegerField(min_value=1, max_value=5, initial=3)
    tags = forms.CharField(required=False, help_text="Separated by commas.")
    cues = _lines("When it is needed")
    paths = _lines("Files it concerns")
    commands = _lines("How its commands begin")
    errors = _lines("What the error says")  # type: ignore[assignment]  # Django takes fields off the class
    must_run = _lines("Commands that must have succeeded since the last edit")
    must_have = _lines("The command must contain one of these")
    must_not_have = _lines("What may not be in the command or in added lines")
    must_change = _lines("One of these paths must change too")
    on_branches = _lines("The only branches on which it holds")
    unless = _lines("A command that contains one of these is excused")
    at_finish = forms.BooleanField(required=False, help_text="Also judged when a turn that changed files ends.")
    pinned = forms.BooleanField(required=False, help_text="Given in full at every start.")
    guard = forms.BooleanField(required=False, help_text="Stops a command or edit that breaks it.")
    file_hash = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for field in self.visible_fields():
            field.field.show_hidden_initial = True  # so that `changed_data` is about the note as it was opened

    def clean(self) -> None:
        for key, value in list(self.cleaned_data.items()):
            if key != "content" and isinstance(value, str) and private.passages(value):
                self.add_error(key, "Only the text can hold a private passage.")

    def rebase(self) -> None:
        """After a clash: the file's present values, with the user's changes on top."""
        typed = {key: self.data.get(key) for key in self.changed_data if key != "file_hash"}
        if "content" in typed:
            opened = _lf(self.data.get("initial-content", ""))
            typed["content"] = _with_passages_as_in_file(_lf(typed["content"]), opened, self.initial.get("content", ""))
        self.data = {**self.initial, **{f"initial-{key}": value for key, value in self.initial.items()}, **typed}

    def fields_that_differ(self) -> dict[str, Any]:
        """From `initial`. What the user did not touch is not written."""
        fields = {}
        for key, value in self.cleaned_data.items():
            if key != "file_hash" and _lf(value) != self.initial.get(key):
                fields[key] = values.items(value.splitlines()) if key in _ONE_A_LINE else _lf(value)
        if "tags" in fields:
            fields["tags"] = values.items(fields["tags"])
        return fields


def _with_passages_as_in_file(typed: str, opened: str, in_file: str) -> str:
    """Return the typed text with the passages that the file has gained since the form opened, less those it lost."""
    known = private.passages(opened)
    removed = [passage for passage in known if private.inside(passage) not in in_file]
    return private.carried_over(private.without(in_file, known), private.without(typed, removed))


def add(request: HttpRequest, *, is_rescue: bool = False) -> HttpResponse:
    """On any failure the form comes back with the user's text in it, as it does if its note went away meanwhile."""
    form = MemoryForm(request.POST or None)
    if is_rescue:
        form.add_error(None, "That note has left the vault, or cannot be read. Save this to keep it as a new memory.")
    if form.is_valid():
        fields = form.fields_that_differ()
        try:
            with audit.action() as changes:
                saved = services.save_memory(services.draft(**fields), as_typed=fields["content"])
            if not saved.id:
                raise MememError(saved.reason)
        except MememError as error:
            form.add_error(None, str(error))
        else:
            if saved.outcome == "duplicate":
                messages.success(request, saved.reason)
            else:
                messages.success(request, f"Saved. {saved.reason}", extra_tags=changes.id)
            return redirect(page_of(queries.get_memory(saved.id)))
    return Page(request, "memory", "Add a memory", form=form, projects=queries.active_by_project())


def show(request: HttpRequest, memory: Memory) -> HttpResponse:
    """What was typed is saved before any action. If it cannot be, it comes back and nothing is done."""
    action = request.POST.get("action", "")
    with writer.lock():  # the two requests of a double click take turns
        try:
            memory = writer.refreshed(memory)
            initial = _as_in_file(memory)
        except MememError as error:
            messages.warning(request, f"This is the note as it was last seen. {error}")
            initial = {}
        form = MemoryForm(request.POST or None, initial=initial)
        only_acts = action in _ACTIONS and set(form.changed_data) <= {"file_hash"}
        if only_acts or (form.is_valid() and _save(request, form, memory)):
            if action in _ACTIONS:
                report(request, _ACTIONS[action]([memory]))
            return redirect("admin:memories_memory_changelist" if action == "delete" else page_of(memory))
    return Page(request, "memory", memory.title, memory=memory, form=form, **_surroundings(memory))


def evidence_url(memory: Memory) -> str:
    """The place in the conversation, or at least the conversation."""
    if not (session := origins.session_of(memory)):
        return ""
    quote = memory.evidence.partition("\n")[0] if memory.sessions else memory.evidence  # the rest are other sessions'
    message = evidence.locate(quote, session.dialogue().iterator())
    place = f"?at={message.pk}#turn-{message.pk}" if message else ""
    return reverse("admin:mining_session_change", args=[admin_quote(session.id)]) + place


def _save(request: HttpRequest, form: MemoryForm, memory: Memory) -> bool:
    """On any failure the form comes back with the user's text in it."""
    submission = hashlib.sha256(f"{memory.id} {form.cleaned_data}".encode()).hexdigest()
    if cache.get(submission) == memory.file_hash:  # this very form made the file what it is
        messages.success(request, _SAVED)
        return True
    try:
        with audit.action() as changes:
            edited = services.edit_memory(
                memory, expected_hash=form.cleaned_data["file_hash"], **form.fields_that_differ()
            )
    except ConflictError:
        form.rebase()
        form.add_error(None, forms.ValidationError("The file changed while you were editing.", code="conflict"))
        return False
    except MememError as error:
        form.add_error(None, str(error))
        return False
    if edited.id != memory.id:
        messages.success(request, f"{services.EDIT_HELD} {edited.reason}", extra_tags=changes.id)
    elif edited.file_hash == memory.file_hash:
        messages.warning(request, "Nothing changed.")
    elif edited.as_note() == memory.as_note():
        messages.success(request, _SAVED)  # only a private passage changed, of which there is no history
    else:
        messages.success(request, _SAVED, extra_tags=changes.id)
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
        "links": links,
        "is_blind_guard": screening.is_blind_guard(memory.as_note()),
        "repeats": usage.repeat_totals([memory.id]).get(memory.id, 0),
        "rule_counts": rule_log.rule_counts(id=memory.id),
        "evidence_url": evidence_url(memory),
        "obsidian_url": "obsidian://open?path=" + quote(str(vault_files.file(memory.path)), safe="", errors="replace"),
        "versions": [(event, differences(event)) for event in events],
        "usage": Usage.objects.filter(memory_id=memory.id).first(),
        "deliveries": Delivery.objects.filter(ids__icontains=f'"{memory.id}"').order_by("-pk")[:10],
        "projects": queries.active_by_project(),
    }


def _as_in_file(memory: Memory) -> dict[str, Any]:
    """The form's initial values. The row lacks the note's private passages, which saving from it would drop."""
    entry = writer.current(memory)
    assert entry.note
    one_a_line = {key: "\n".join(getattr(memory, key)) for key in _ONE_A_LINE}
    return (
        forms.model_to_dict(memory, ["title", "project", "kind", "importance", "pinned", "guard", "at_finish"])
        | one_a_line
        | {"tags": ", ".join(memory.tags), "content": redact_public(entry.note.content), "file_hash": entry.file_hash}
    )


def _lf(value: object) -> Any:
    return value.replace("\r\n", "\n") if isinstance(value, str) else value

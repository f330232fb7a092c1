"""The form that adds or edits a memory."""

from typing import Any

from django import forms

from memories.models import Memory
from memories.notefile import values
from memories.notefile.note import GENERAL, Kind
from memories.safety import private
from memories.safety.redaction import redact
from memories.storage import writer

_ONE_A_LINE = ("cues", "paths", "commands", "errors")
_CLASHED = " clashed"  # after the hash of a form whose text was typed over an earlier file


def _lines(help_text: str) -> forms.CharField:
    return forms.CharField(required=False, widget=forms.Textarea({"rows": 3}), help_text=f"{help_text}, one a line.")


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
    pinned = forms.BooleanField(required=False, help_text="Given in full at every start.")
    guard = forms.BooleanField(required=False, help_text="Stops a matching command or edit, once.")
    file_hash = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)

        for field in self.visible_fields():
            field.field.show_hidden_initial = True  # so that `changed_data` is about the note as it was opened

    def clean(self) -> None:
        for key, value in list(self.cleaned_data.items()):
            if key != "content" and isinstance(value, str) and private.passages(value):
                self.add_error(key, "Only the text can hold a private passage.")

    def opened_hash(self) -> str:
        return str(self.cleaned_data["file_hash"]).removesuffix(_CLASHED)

    def rebase(self) -> None:
        """After a clash: the file's present values, with the user's changes on top."""
        typed = {key: self.data.get(key) for key in self.changed_data if key != "file_hash"}
        self.data = {**self.initial, **{f"initial-{key}": value for key, value in self.initial.items()}, **typed}
        self.data["file_hash"] = self.initial.get("file_hash", "") + _CLASHED

    def fields_that_differ(self) -> dict[str, Any]:
        """From `initial`. What the user did not touch is not written."""
        given = {key: _lf(value) for key, value in self.cleaned_data.items() if key != "file_hash"}
        fields = {key: value for key, value in given.items() if value != self.initial.get(key)}
        if "content" in fields and self.cleaned_data["file_hash"].endswith(_CLASHED):
            fields["content"] = writer.with_passages_of(self.initial.get("content", ""), fields["content"])
        if "tags" in fields:
            fields["tags"] = values.items(fields["tags"])
        return fields | {key: values.items(fields[key].splitlines()) for key in _ONE_A_LINE if key in fields}


def as_in_file(memory: Memory) -> dict[str, Any]:
    """The form's initial values. The row lacks the note's private passages, which saving from it would drop."""
    entry = writer.current(memory)
    assert entry.note
    initial = {
        key: memory.serializable_value(key) for key in ("title", "project", "kind", "importance", "pinned", "guard")
    }
    initial |= {key: "\n".join(getattr(memory, key)) for key in _ONE_A_LINE}
    return initial | {
        "tags": ", ".join(memory.tags),
        "content": redact(entry.note.content),
        "file_hash": entry.file_hash,
    }


def _lf(value: object) -> Any:
    return value.replace("\r\n", "\n") if isinstance(value, str) else value

"""Editing a note in the user's editor. They work on a copy, which is kept if it cannot be saved."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from memories import services
from memories.errors import ConflictError, MememError
from memories.models import Memory
from memories.notes import reading, writing
from memories.system import state
from memories.vault import writer
from memories.vault.vault_files import Entry

FOLDER = "drafts"


def edit(memory: Memory) -> Memory | None:
    """Open a copy of the note in $EDITOR and save the result. Returns that, or None if nothing changed."""
    entry = writer.current(memory)
    state.path(FOLDER).mkdir(mode=0o700, exist_ok=True)
    descriptor, name = tempfile.mkstemp(prefix="note-", suffix=".md", dir=state.path(FOLDER))
    with os.fdopen(descriptor, "wb") as file:
        file.write(entry.data)
    draft = Path(name)
    try:
        _run_editor(draft)
        data = draft.read_bytes()
        edited = _save(memory, entry, data) if data != entry.data else None
    except MememError as error:
        cause = f"Nothing was saved: {str(error).rstrip('.')}."
        if draft.read_bytes() != entry.data:
            raise MememError(f"{cause} Your version is in {draft}") from None
        draft.unlink()
        raise MememError(cause) from None
    draft.unlink()
    return edited


def _save(memory: Memory, opened: Entry, data: bytes) -> Memory:
    """Save the edited file, keeping what changed in other fields meanwhile, as when the miner adds cues."""
    with writer.lock():
        now = writer.current(memory)
        assert opened.note and now.note
        if now.data != opened.data:
            typed = reading.parse(data, path=opened.path, modified=opened.note.updated).note
            overlap = opened.note.changes_to(typed).keys() & opened.note.changes_to(now.note).keys()
            can_be_replayed = writing.edit(opened.data, opened.note, now.note) == now.data
            if overlap or not can_be_replayed:
                raise ConflictError(f"{now.path} has changed since it was opened")
            data = writing.edit(data, opened.note, now.note)
        return services.edit_file(memory, data, expected_hash=now.file_hash)


def _run_editor(file: Path) -> None:
    editor = os.environ.get("EDITOR") or os.environ.get("VISUAL") or "vi"
    # The setting is a shell command, as in `code --wait`. Our own output may be JSON, so the editor's goes elsewhere.
    screen = sys.stdout if sys.stdout.isatty() else sys.stderr
    code = subprocess.run(["/bin/sh", "-c", f'{editor} "$1"', editor, file], stdout=screen, check=False).returncode
    if code:
        raise MememError(f"the editor ({editor}) ended with status {code}; set $EDITOR to the one that you use")

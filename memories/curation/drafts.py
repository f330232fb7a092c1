"""Editing a note in the user's editor. They work on a copy, which is kept if it cannot be saved."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from memories import services
from memories.curation.traces import Traces
from memories.errors import MememError
from memories.models import Memory
from memories.storage import writer
from memories.system import state

_FOLDER = "drafts"


def edit(memory: Memory) -> bool:
    """Returns whether the note changed."""
    entry = writer.current(memory)
    state.path(_FOLDER).mkdir(mode=0o700, exist_ok=True)
    descriptor, name = tempfile.mkstemp(prefix="note-", suffix=".md", dir=state.path(_FOLDER))
    with os.fdopen(descriptor, "wb") as file:
        file.write(entry.data)
    draft = Path(name)
    try:
        _run_editor(draft)
        data = draft.read_bytes()
        if data != entry.data:
            services.edit_file(memory, data, expected_hash=entry.file_hash)
    except MememError as error:
        cause = f"Nothing was saved: {str(error).rstrip('.')}."
        if draft.read_bytes() != entry.data:
            raise MememError(f"{cause} Your version is in {draft}") from None
        draft.unlink()
        raise MememError(cause) from None
    draft.unlink()
    return data != entry.data


def holding(found: Traces) -> list[Path]:
    return [file for file in state.path(_FOLDER).glob("*") if found.are_in(file.read_text("utf-8", "replace"))]


def _run_editor(file: Path) -> None:
    editor = os.environ.get("EDITOR") or os.environ.get("VISUAL") or "vi"
    # The setting is a shell command, as in `code --wait`. Our own output may be JSON, so the editor's goes elsewhere.
    screen = sys.stdout if sys.stdout.isatty() else sys.stderr
    code = subprocess.run(["/bin/sh", "-c", f'{editor} "$1"', editor, file], stdout=screen, check=False).returncode
    if code:
        raise MememError(f"the editor ({editor}) ended with status {code}; set $EDITOR to the one that you use")

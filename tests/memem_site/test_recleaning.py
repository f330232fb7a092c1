"""What an earlier release stored, and this one would mask, is cleaned on upgrade."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import date

from memem_site.operations import renaming, undo
from memories.exchange import playbooks
from memories.models import Event
from memories.notes import reading, writing
from memories.vault import vault_files
from tests.memem_site.test_upgrade_from_0_2 import upgraded
from tests.support.transcripts import Script

__all__ = ["upgraded"]
COMMAND = "mongosh -u root -p hunter22 shop"


def plant_in_mined_note(home):
    (file,) = home.notes.glob("fill-the-test-database*")
    before = reading.parse(file.read_bytes(), path=file.name, modified=date(2026, 1, 1)).note
    text = f"Fill the test database with `{COMMAND}`"
    after = replace(before, title=text, content=text)
    file.write_bytes(writing.edit(file.read_bytes(), before, replace(after, checksum=after.digest)))
    return after, vault_files.hash_of(file.read_bytes())


def test_an_upgrade_cleans_dialogue_deliveries_history_mined_notes_and_the_backup(upgraded):
    note, file_hash = plant_in_mined_note(upgraded)
    script = Script(upgraded)
    script.exchange("Go on. <private>zebrafinch</private>")
    with closing(sqlite3.connect(upgraded.state / "memem.db")) as database, database:
        run = database.execute
        run("UPDATE mining_message SET about = ?, text = 'error: no ann@example.com' WHERE kind = 'failure'", [COMMAND])
        run("UPDATE mining_message SET text = 'It builds, zebrafinch.' WHERE text = 'It builds now.'")
        run("UPDATE mining_session SET path = ?, title = ?", [str(script.file), COMMAND])
        run("UPDATE recall_delivery SET cause = ?", [COMMAND])
        run("UPDATE memories_memory SET content = ?, file_hash = ? WHERE id = ?", [note.content, file_hash, note.id])
        run("UPDATE memories_event SET after = json_set(after, '$.content', ?) WHERE op = 'save'", [COMMAND])
        run("UPDATE memories_event SET after = json_set(after, '$.memo.own_text', 'kingfisher') WHERE op = 'rename'")
    shutil.copy(upgraded.state / "memem.db", upgraded.state / "backup.db")

    assert "mongosh -u root -p [REDACTED] shop" in upgraded.memem("why", "visit-1").stdout

    for secret in ("hunter22", "ann@example.com", "zebrafinch", "kingfisher"):
        assert upgraded.files_holding(secret) == [], secret


def test_a_rename_keeps_a_playbooks_own_text_out_of_the_history_and_can_still_be_undone(home, save):
    own = "Mind the gap. <private>zebrafinch</private>"
    save("Use pnpm.", project="shop")
    save("Use uv.", project="web")
    playbooks.refresh()
    file = playbooks.file_for("shop")
    file.write_text(f"{file.read_text()}\n{own}\n")

    renaming.rename("shop", "web")
    assert home.files_holding("zebrafinch") == [playbooks.file_for("web").name]
    undo.undo_change_set(Event.objects.filter(op=renaming.RENAME).get().change)

    assert own in file.read_text() and home.files_holding("zebrafinch") == [file.name]

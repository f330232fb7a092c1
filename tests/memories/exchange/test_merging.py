"""What one machine does with the other's work, and the merge of one note."""

import os
import stat

import pytest

from memories import services
from memories.curation import review
from memories.errors import MememError
from memories.exchange import playbooks, syncing
from memories.exchange.merge_driver import NoteVersion, merge
from memories.models import Memory, Playbook
from memories.vault import rescan

BASE = '---\nid: "aaaa1111"\ntitle: "Port"\ntags: ["a", "b"]\nstatus: active\n---\nIt is 5433.\n'


def merged(ours, theirs, edited_by_memem=True):
    versions = [NoteVersion(text.encode(), "memories/port.md") for text in (BASE, ours, theirs)]
    return NoteVersion(merge(*versions, edited_by_memem=edited_by_memem), "memories/port.md")


def with_keys(text, lines):
    return text.replace("\n---\n", f"\n{lines}\n---\n")


def test_keys_that_two_machines_changed_are_merged_and_the_users_own_are_kept():
    ours = with_keys(BASE.replace('"b"', '"c"'), 'cues: ["slow tests"]')
    theirs = with_keys(BASE.replace('"b"', '"b", "d"'), "aliases: [mine]  # for Obsidian\npinned: true")

    result = merged(ours, theirs)

    assert (result.note.tags, result.note.cues, result.note.pinned) == (["a", "c", "d"], ["slow tests"], True)
    assert b"aliases: [mine]  # for Obsidian" in result.data


def test_two_edits_through_memem_are_held_with_both_texts_and_two_by_hand_are_left_to_git():
    ours, theirs = BASE.replace("5433", "5434"), BASE.replace("5433", "5435")

    note = merged(ours, theirs).note

    assert (note.status, note.content) == ("held", "It is 5434.\n\nIt is 5435.")
    with pytest.raises(MememError):
        merged(ours, theirs, edited_by_memem=False)


def test_an_edit_is_not_buried_by_the_other_machines_replacement():
    replaced = with_keys(BASE.replace("active", "deprecated"), 'replaced_by: "bbbb2222"')

    note = merged(BASE.replace("5433", "5434"), replaced).note

    assert (note.status, note.content, note.contradicts) == ("held", "It is 5434.", ["bbbb2222"])


def test_a_correction_that_a_sync_client_overwrote_meets_its_rival_in_review(home, save):
    old = save("Staging is deployed with Capistrano.")
    ours = save("Staging now runs on Kubernetes.", replaces=[old.id])
    home.note("theirs", "We push to Heroku.", id="bbbb2222", project="shop", said_at="2099-01-01T00:00:00Z")
    file = home.vault / "memem" / old.path
    file.write_text(file.read_text().replace(ours.id, "bbbb2222"))

    rescan.sync()

    (flagged,) = review.inbox()
    assert {flagged.id, *flagged.contradicts} == {ours.id, "bbbb2222"}


def test_cues_are_left_to_the_machine_that_wrote_the_note_for_a_week(home, save):
    theirs = home.note("theirs", "From elsewhere.", id="bbbb2222", said_at="2026-01-01T00:00:00Z")
    home.note("typed", "Typed by hand.")
    save("Saved here.")
    rescan.sync()

    assert [each.content for each in Memory.objects.all() if syncing.left_to_its_author(each)] == ["From elsewhere."]
    os.utime(theirs, (0, 0))
    assert not syncing.left_to_its_author(Memory.objects.get(id="bbbb2222"))


def test_an_overview_travels_in_its_playbook_and_goes_with_its_sources(home, save):
    note = save("We deploy on Tuesdays.")
    statements = [{"text": "Weekly --> releases.", "sources": {note.id: note.fingerprint}}]
    Playbook.objects.update(overview=statements, refined_from=[note.fingerprint], outdated=True)
    playbooks.refresh()
    Playbook.objects.all().delete()  # as on another machine

    assert playbooks.adopt_overview_from_page("shop") == [note.fingerprint]
    assert playbooks.overview("shop") == ["Weekly --> releases."]
    playbooks.forget_statements([note.id])
    services.delete_memory(note)
    assert "Weekly" not in playbooks.read("shop") and Playbook.objects.get().overview == []


def test_a_page_that_could_not_be_written_is_tried_again(home, save):
    for blocked in (playbooks.file_for("shop"), home.vault / "memem" / "_index.md"):
        blocked.unlink(missing_ok=True)
        blocked.mkdir(parents=True)
        save(f"We could not write {blocked.stem}.")
        blocked.rmdir()

        playbooks.refresh()

        assert f"could not write {blocked.stem}" in blocked.read_text()


def test_the_vault_follows_the_umask_and_the_state_stays_private(bare_home):
    folder = bare_home.repository("blog", "git@example.com:a/blog")
    (folder / "CLAUDE.md").write_text("Posts are in Markdown.")
    earlier = os.umask(0o027)
    try:
        bare_home.json("import", folder / "CLAUDE.md")
    finally:
        os.umask(earlier)

    assert {stat.S_IMODE(each.stat().st_mode) for each in bare_home.vault.rglob("*")} == {0o640, 0o750}
    private = [bare_home.state, bare_home.state / "projects.json"]
    assert [stat.S_IMODE(each.stat().st_mode) for each in private] == [0o700, 0o600]

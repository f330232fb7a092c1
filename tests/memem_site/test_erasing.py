"""What is erased is in no file of memem's, and does not come back."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from memem_site.operations import erasing, undo
from memories import projects, queries, services
from memories.curation import review, rule_files
from memories.models import Memory
from memories.vault import erasures, rescan, vault_files
from mining import health, worker
from mining.models import Message
from mining.sessions import messages
from tests.support.browser import logged_in
from tests.support.home import Home
from tests.support.tools import eventually

SECRET = "The staging hint is quokkafeather."
OTHER = "Builds run nightly."


def erase(memory):
    return erasing.erase(list(erasing.find_memories([memory.id])))


def merge(*parts, **options):
    return Memory.objects.get(id=services.merge_memories(parts, **options).changed[0])


def traces(home, word="uokka"):
    names = [file.name for folder in (home.vault, home.state) for file in folder.rglob(f"*{word}*")]
    return names + home.files_holding(word)


def lose_database(home):
    for file in home.state.glob("memem.db*"):
        file.unlink()


def reword(memory):
    services.edit_memory(memory, title="Nightly builds", content=OTHER)


@pytest.mark.parametrize("change", [reword, services.delete_memory])
@pytest.mark.parametrize("is_erased_first", [True, False])
def test_the_text_leaves_the_history_and_the_trash_of_the_note_it_was_merged_into(home, save, change, is_erased_first):
    secret = save(SECRET)
    merged = merge(secret, save(OTHER))

    if is_erased_first:
        assert merged.short_id in erase(secret).warnings[0]
        assert SECRET in Memory.objects.get(id=merged.id).content
    change(merged)
    if not is_erased_first:
        erase(secret)
    erasing.finish()

    assert traces(home) == [] and not erasures.is_unfinished()
    assert rescan.differences() == ([], []) and OTHER in str(list(Memory.objects.values_list("content")))


def test_a_deleted_note_that_was_blotted_comes_back_with_the_rest_and_its_private_passage(home, save):
    secret, other = save(SECRET), save(OTHER)
    with vault_files.file(other.path).open("a") as file:
        file.write("<private>Bo pays.</private>\n")
    merged = merge(secret, other)
    deletion = services.delete_memories([merged]).change
    erase(secret)

    undo.undo_change_set(deletion)

    back = services.with_passages(Memory.objects.get(id=merged.id)).content
    assert OTHER in back and "Bo pays" in back and traces(home) == []


@pytest.mark.parametrize("text", [None, ("Staging", "Builds are nightly, and quokkafeather is staging's hint.")])
def test_a_merged_note_takes_its_parts_along(home, save, text):
    erase(merge(save(SECRET), save(OTHER), text=text))

    assert traces(home) == [] and not Memory.objects.exists()


def test_a_correction_leaves_what_it_corrected(home, save):
    old = [save("Staging has no hint."), save(OTHER)]

    erase(save(SECRET, replaces=[each.id for each in old]))

    assert traces(home) == [] and list(Memory.objects.order_by("key")) == old


def test_the_text_leaves_what_was_remarked_about_a_rival(home, save):
    old, new = save("The staging hint is plain."), save(SECRET, title="quokka")
    services.edit_memory(old, contradicts=[new.id], reason="The other note says quokkafeather.")
    services.edit_memory(new, contradicts=[old.id], reason="They differ.")
    review.settle(next(review.open_questions()), "old")

    erase(new)

    assert traces(home) == [] and Memory.objects.get().content == old.content


def test_an_erased_notes_shared_copy_is_named_and_taken_out_in_review(home, save):
    shop = home.repository("shop")
    projects.scope_of(str(shop))
    note = save(SECRET)
    rule_files.write(rule_files.plan([note], shop))

    assert "memem.md" in erase(note).warnings[0]
    review.settle(next(review.open_questions()), "accept")

    assert not list(shop.glob(".claude/rules/*")) and queries.open_proposals() == []


@pytest.mark.parametrize("has_server", [False, True])
def test_another_laptop_erases_it_too_once_the_vault_has_synced(home, save, tmp_path, has_server):
    note, other = save(SECRET), Home(tmp_path / "other")
    save(OTHER)

    def sync():
        shutil.copytree(home.vault, other.vault, dirs_exist_ok=True)

    try:
        sync()
        other.transcript(f"{SECRET} Lunch is at noon.", "Noted.")
        other.json("sync")
        erase(note)
        sync()  # the marker may arrive before the deletion
        assert other.json("sync")["memories"]["active"] == 2
        if has_server:
            other.serve()
        (other.vault / "memem" / note.path).unlink()
        if has_server:
            eventually(lambda: other.files_holding("markers_done") and not other.files_holding('"markers_done": []'))
        else:
            other.json("list")

        assert traces(other) == [] and other.files_holding("Lunch is at noon")
    finally:
        other.close()


def test_erased_text_and_forgotten_visits_stay_gone_when_the_database_is_lost(home):
    home.repository("shop")
    blog = home.repository("blog")
    session = home.transcript(f"{SECRET} Lunch is at noon.", "Noted: quokkafeather.", id="visitor")
    with session.open("a") as file:
        file.write(json.dumps({"type": "ai-title", "aiTitle": "About quokkafeather"}) + "\n")
    home.transcript("The blog's budget is a zeppelin.", "Noted.", id="visitor", cwd=blog)
    home.json("delete", home.json("save", SECRET)["id"], "--erase", "--yes")
    assert home.files_holding("zeppelin")
    home.json("forget", "--project", "blog")
    home.transcript("Later on I say wombatscale.", "Noted.", id="visitor")

    lose_database(home)
    found = home.memem("transcripts", "lunch").stdout + home.memem("transcripts", "wombatscale").stdout

    assert "[erased]. Lunch is at noon" in found and "wombatscale" in found
    assert traces(home) == traces(home, "zeppelin") == []


def test_a_damaged_record_stops_reading_until_it_is_mended(home, save):
    home.transcript(f"{SECRET} Lunch is at noon.", "Noted.")
    erase(save(SECRET))
    (home.state / "erasures.json").write_text("{")
    home.transcript(OTHER, "Noted.")

    worker.read_what_is_new()
    assert [each.name for each in health.unreadable_files()] == ["erasures.json"]
    assert not Message.objects.filter(text=OTHER).exists()
    health.mend_state_files()
    worker.read_what_is_new()

    assert Message.objects.filter(text=OTHER).exists()
    assert list(erasures.current().turns) == [Message.objects.get(text__contains="Lunch").uuid]


def test_the_admin_says_what_will_go_and_then_erases_it(home, save):
    note = save(SECRET)

    with logged_in(home) as page:
        page.goto(f"/admin/memories/memory/{note.key}/change/")
        page.get_by_role("link", name="Erase…").click()
        expect(page.get_by_text("This has no undo.")).to_be_visible(timeout=30_000)
        assert Memory.objects.exists()
        page.get_by_role("button", name="Erase for good").click()
        expect(page.get_by_text("Erased 1 memory.")).to_be_visible(timeout=30_000)

    assert traces(home) == []


def interrupt(*arguments, **options):
    raise KeyboardInterrupt


def test_an_erasure_that_is_stopped_while_it_reads_leaves_a_later_deletion_its_undo(home, save, monkeypatch):
    note = save(SECRET)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(worker, "read_what_is_new", interrupt)
        erase(note)

    deletion = services.delete_memories([note]).change
    erasing.finish()
    undo.undo_change_set(deletion)

    assert Memory.objects.get().content == SECRET


def test_an_erasure_that_is_stopped_at_the_index_is_finished_and_cuts_a_turn_once(home, save, monkeypatch):
    home.transcript(f"{SECRET} Lunch is at noon.", "Noted.")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(messages, "reindex", interrupt)
        erase(save(SECRET))

    erasing.finish()

    assert traces(home) == [] and not erasures.is_unfinished()
    turn = Message.objects.get(text__contains="Lunch")
    assert erasures.current().text_of(turn.uuid, f"{SECRET} Lunch is at noon.") == turn.text

import pytest

from memem_site import undo
from memories import projects, services
from memories.errors import MememError
from memories.generated import playbooks
from memories.models import Event, Memory
from memories.storage import renaming, rescan, tombstones, writer
from mining.models import Session


def state(home, folder):
    notes = {file.name: file.read_bytes() for file in home.notes.iterdir()}
    rows = sorted(Memory.objects.values_list("content", "project"))
    own = [playbooks.own_text(playbooks.read(name)) for name in ("shop", "store")]
    return notes, rows, own, projects.for_folder(str(folder)), sorted(Session.objects.values_list("id", "project"))


@pytest.fixture
def shop(home, save):
    folder = home.repository("shop", "git@example.com:acme/shop")
    projects.for_folder(str(folder))
    save("We deploy on Tuesdays.", tags=["shop"])
    save("Money is integer cents.")
    Session.objects.create(id="ours", project_id="shop")
    playbooks.file_for("shop").write_text(playbooks.read("shop") + "\nMy own line.\n")
    return folder


@pytest.mark.parametrize("is_merge", [False, True])
def test_one_undo_takes_a_rename_or_a_merge_back_and_another_redoes_it(home, shop, save, is_merge):
    if is_merge:
        save("The till takes cards.", project="store")
        Session.objects.create(id="theirs", project_id="store")
    before = state(home, shop)

    assert renaming.rename("Shop", "store").is_merge == is_merge
    after = state(home, shop)
    assert {project for _, project in after[1] + after[4]} == {"store"}
    assert after[2:4] == (["", "My own line."], "store")

    undone = undo.undo_change_set(undo.last_action())
    assert state(home, shop) == before and projects.canonical("shop") == "shop"
    undo.undo_change_set(undone.change)
    assert state(home, shop) == after


def test_a_merge_with_an_excluded_project_excludes_both_until_it_is_undone(shop, save):
    save("The till takes cards.", project="store")
    projects.set_excluded("shop", True)

    assert renaming.rename("shop", "store").excluded and projects.excluded() == {"store"}
    undo.undo_change_set(undo.last_action())
    assert projects.excluded() == {"shop"}


def test_an_exclusion_made_after_a_rename_survives_its_undo(shop):
    renaming.rename("shop", "store")
    projects.set_excluded("store", True)

    undo.undo_change_set(undo.last_action())

    assert projects.is_excluded(str(shop)) and projects.is_project_excluded("shop")


@pytest.mark.parametrize("fault", ["note", "playbook"])
def test_a_rename_that_fails_leaves_nothing_behind(home, shop, monkeypatch, fault):
    before, events = state(home, shop), Event.objects.count()
    write, written = writer.write_atomically, []

    def fill_the_disk(*arguments, **options):
        if written:
            raise OSError(28, "No space left on device")
        written.append(write(*arguments, **options))

    if fault == "note":
        monkeypatch.setattr(writer, "write_atomically", fill_the_disk)
    else:
        playbooks.file_for("store").write_bytes(b"caf\xe9")

    with pytest.raises(MememError, match="Nothing was renamed"):
        renaming.rename("shop", "store")

    playbooks.file_for("store").unlink(missing_ok=True)
    assert state(home, shop) == before and Event.objects.count() == events and projects.canonical("shop") == "shop"


@pytest.mark.parametrize("name", ["default", "General", "~", "null", " "])
def test_a_rename_never_makes_notes_global(shop, name):
    with pytest.raises(MememError):
        renaming.rename("shop", name)

    assert not Memory.objects.exclude(project="shop").exists()


def test_a_deleted_note_stays_deleted_across_a_rename(shop, save):
    deleted = save("Do not mine this again.")
    services.delete_memory(deleted)

    renaming.rename("shop", "store")

    assert tombstones.contains(deleted.fingerprint, "store")


def test_names_have_one_spelling_whatever_their_case(home):
    home.note("first", "First.", project="Atlas")
    home.note("second", "Second.", project="ATLAS")
    rescan.sync()
    folder = home.repository("atlas", "git@example.com:a/atlas")

    assert {each.project_id for each in Memory.objects.all()} == {projects.for_folder(str(folder))}
    renaming.rename("Atlas", "atlas")
    assert {each.project_id for each in Memory.objects.all()} == {projects.for_folder(str(folder))} == {"atlas"}


def test_the_command_shows_a_preview_and_asks(home, shop):
    declined = home.memem("rename", "shop", "store", stdin="n\n")

    assert "2 memories and 1 session move" in declined.stdout and projects.canonical("shop") == "shop"
    assert "no project called shpo" in home.memem("rename", "shpo", "store", "--yes").stderr

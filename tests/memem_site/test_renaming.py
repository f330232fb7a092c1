import pytest
from django.utils import timezone

from memem_site.operations import renaming, undo
from memories import projects, services
from memories.errors import MememError
from memories.exchange import playbooks
from memories.models import Event, Memory, Project, WorkDay
from memories.projects import store
from memories.system import deferred
from memories.vault import erasures, rescan, writer
from mining.models import Message, ModelCall, Session
from recall.models import Delivery, RuleEvent, Visit
from tests.support.hooks import Hooks
from tests.support.mining import mine
from tests.support.model import lesson


def switched_off():
    return set(Project.objects.filter(excluded=True).values_list("name", flat=True))


def state(home, folder):
    notes = {file.name: file.read_bytes() for file in home.notes.iterdir()}
    rows = sorted(Memory.objects.values_list("content", "project"))
    own = [playbooks.own_text(playbooks.read(name)) for name in ("shop", "store")]
    return (
        notes,
        rows,
        own,
        projects.scope_of(str(folder)).project,
        sorted(Session.objects.values_list("id", "project")),
    )


@pytest.fixture
def shop(home, save):
    folder = home.repository("shop", "git@example.com:acme/shop")
    projects.scope_of(str(folder))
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

    assert renaming.rename("shop", "store").excluded and switched_off() == {"store"}
    undo.undo_change_set(undo.last_action())
    assert switched_off() == {"shop"}


def test_an_exclusion_made_after_a_rename_survives_its_undo(shop):
    renaming.rename("shop", "store")
    projects.set_excluded("store", True)

    undo.undo_change_set(undo.last_action())

    assert projects.scope_of(str(shop)).excluded and projects.is_project_excluded("shop")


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

    assert erasures.was_deleted(deleted.fingerprint, "store")


def test_names_have_one_spelling_whatever_their_case(home):
    home.note("first", "First.", project="Atlas")
    home.note("second", "Second.", project="ATLAS")
    rescan.sync()
    folder = home.repository("atlas", "git@example.com:a/atlas")

    assert {each.project_id for each in Memory.objects.all()} == {projects.scope_of(str(folder)).project}
    renaming.rename("Atlas", "atlas")
    assert {each.project_id for each in Memory.objects.all()} == {projects.scope_of(str(folder)).project} == {"atlas"}


def test_the_command_shows_a_preview_and_asks(home, shop):
    declined = home.memem("rename", "shop", "store", stdin="n\n")

    assert "2 memories and 1 session move" in declined.stdout and projects.canonical("shop") == "shop"
    assert "no project called shpo" in home.memem("rename", "shpo", "store", "--yes").stderr


def work_in(project):
    """Give the project a row in each table that no file backs."""
    session = Session.objects.create(id=f"in-{project}", project_id=project)
    said = {"role": "user", "text": "Hello.", "said_at": timezone.now(), "position": 0}
    Message.objects.create(session=session, uuid=project, project_id=project, **said)
    ModelCall.objects.create(purpose="extract", project_id=project)
    Delivery.objects.create(session=session.id, project_id=project, trigger="prompt")
    Visit.objects.create(session=session.id, project_id=project, matches={project: 1.0})
    RuleEvent.objects.create(memory_id="rule", session=session.id, project_id=project, outcome="kept")
    WorkDay.objects.create(project_id=project, day=f"2026-01-{len(project):02}")


def filing():
    """The project of each row of every table that has one, but for the playbooks, which are made as needed."""
    models = [each.related_model for each in Project._meta.related_objects if each.name != "playbook"]
    return {(model, pk): name for model in models for pk, name in model.objects.values_list("pk", "project")}


def undo_last():
    return undo.undo_change_set(undo.last_action())


@pytest.mark.parametrize("is_merge", [False, True])
def test_every_table_follows_a_rename_and_each_project_gets_its_own_back(save, is_merge):
    save("The spike uses SQLite.", project="spike")
    work_in("spike")
    if is_merge:
        work_in("shop")  # it has no note
    before = filing()
    assert len({model for model, _ in before}) == len(Project._meta.related_objects) - 1, "work_in lacks a table"

    assert renaming.rename("spike", "shop").is_merge == is_merge
    assert set(filing().values()) == {"shop"}

    undo_last()
    assert filing().items() >= before.items()


def test_a_day_on_which_both_projects_were_worked_in_stops_no_merge(shop):
    WorkDay.objects.bulk_create(WorkDay(project_id=name, day="2026-01-01") for name in ("shop", "store"))

    renaming.rename("shop", "store")
    assert WorkDay.objects.filter(project="store").count() == 1

    undo_last()
    assert sorted(WorkDay.objects.values_list("project", flat=True)) == ["shop", "store"]


def test_every_table_follows_a_rename_from_another_machine(home, save):
    save("The spike uses SQLite.", project="spike")
    work_in("spike")

    with store.editing() as record:  # only the fact arrives
        record.rename("spike", "shop")
    rescan.sync()

    assert set(filing().values()) == {"shop"}


@pytest.mark.parametrize("other", ["none", "before the rename", "since the rename"])
def test_what_was_mined_since_a_rename_goes_back_to_the_project_of_its_folder(home, model, other):
    spike, shop = home.repository("spike", "git@example.com:a/spike"), home.project

    def learn(text, folder):
        model.extracts(lesson(text))
        mine(str(home.transcript(text, "Understood.", cwd=folder)))

    learn("The spike keeps its orders in SQLite.", spike)
    if other == "before the rename":
        learn("Invoices are numbered per calendar year.", shop)
    renaming.rename("spike", "shop")
    renamed = undo.last_action()
    learn("Thumbnails are rendered by a nightly job.", spike)
    if other == "since the rename":
        home.run("git", "config", "memem.project", "shop", cwd=home.repository("shop"))  # a mere namesake stays apart
        learn("Invoices are numbered per calendar year.", shop)
    assert set(Memory.objects.values_list("project", flat=True)) == {"shop"}

    undone = undo.undo_change_set(renamed)
    rescan.sync(rebuild=True)

    expected = {"The": "spike", "Thumbnails": "spike"} | ({} if other == "none" else {"Invoices": "shop"})
    assert {each.content.split()[0]: each.project_id for each in Memory.objects.all()} == expected
    assert all(each.project_id == projects.scope_of(each.cwd).project for each in Session.objects.all())
    undo.undo_change_set(undone.change)
    assert {each.project_id for each in [*Memory.objects.all(), *Session.objects.all()]} == {"shop"}


def test_undoing_a_rename_leaves_a_project_that_was_merged_in_since(shop, save):
    save("The till takes cards.", project="till")
    renaming.rename("shop", "store")
    renamed = undo.last_action()
    renaming.rename("till", "store")

    undo.undo_change_set(renamed)

    assert Memory.objects.get(content__contains="till").project_id == projects.canonical("till") == "store"
    assert Memory.objects.filter(project="shop").count() == 2


def test_a_note_that_was_saved_or_deleted_since_a_rename_goes_back_too(shop, save):
    renaming.rename("shop", "store")
    renamed = undo.last_action()
    kept, deleted = save("Refunds take a week.", project="store"), save("Do not mine this again.", project="store")
    services.delete_memory(deleted)

    undo.undo_change_set(renamed)

    assert Memory.objects.get(id=kept.id).project_id == "shop" and erasures.was_deleted(deleted.fingerprint, "shop")


@pytest.mark.parametrize("is_merge", [False, True])
def test_the_start_list_keeps_what_it_learned_while_the_server_runs(home, save, is_merge):
    def is_listed(session, folder=home.project):
        return "Invoices" in Hooks(home).of(session, cwd=str(folder)).start()

    save("Invoices are numbered per country.", kind="fact")  # such a note is listed only once it is often needed
    save("Commit messages are in English.", kind="convention")
    assert not is_listed("first")
    if is_merge:
        assert not is_listed("in the other project", home.path / "store")
    for number in range(8):
        Hooks(home).of(f"session {number}").prompt("how are invoices numbered per country?")
    deferred.run()
    assert is_listed("before")
    deferred.run()

    renaming.rename("shop", "store")
    assert is_listed("renamed")
    deferred.run()
    undo_last()
    assert is_listed("undone")

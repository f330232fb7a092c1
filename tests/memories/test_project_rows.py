import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from django.apps import apps
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from memem_site import recleaning
from memem_site.operations import renaming, undo
from memories import projects
from memories.errors import DamagedStateError
from memories.models import BranchFootprint, Event, Project
from memories.projects import facts, scope, store
from memories.system import deferred
from mining.models import Session
from tests.support.tools import FIXTURES

RELEASE_0_2 = [("memories", "0003_curation"), ("mining", "0003_read_again"), ("recall", "0002_titles_and_visits")]


def test_every_table_that_names_a_project_has_a_foreign_key():
    fields = [field for model in apps.get_models() for field in model._meta.fields if field.name == "project"]

    assert len(fields) >= 9 and {field.related_model for field in fields} == {Project}


def migrate():
    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes())


def names_by_table(file):
    tables = {each.related_model._meta.db_table for each in Project._meta.related_objects}
    with closing(sqlite3.connect(file)) as database:
        has_column = "SELECT 1 FROM pragma_table_info(?) WHERE name = 'project'"
        present = [table for table in tables if database.execute(has_column, [table]).fetchone()]
        rows = {table: sorted(database.execute(f"SELECT project FROM {table}")) for table in present}
    return {table: names for table, names in rows.items() if names}


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_the_migration_keeps_each_rows_project(home, release):
    file = home.state / "memem.db"
    connection.close()
    shutil.copy(FIXTURES / "release-0.1" / "lived-in" / "state" / "memem.db", file)
    if release == "0.2":
        MigrationExecutor(connection).migrate(RELEASE_0_2)
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO memories_workday (project, day) VALUES ('only-worked-in', '2026-01-01')")
            cursor.execute(
                "INSERT INTO recall_visit (session, project, started, matches) VALUES ('s', '商城', '2026-01-01', '{}')"
            )
    before = names_by_table(file)

    migrate()

    after = names_by_table(file)
    assert before and after.items() >= before.items()
    assert {(name,) for name in Project.objects.values_list("name", flat=True)} == set().union(*after.values())
    connection.check_constraints()


def test_the_files_and_renames_of_release_0_2_become_rows(home):
    with store.editing() as record:
        fact = record.rename("spike", "shop")
    connection.close()
    shutil.copy(FIXTURES / "release-0.1" / "lived-in" / "state" / "memem.db", home.state / "memem.db")
    old = MigrationExecutor(connection).migrate(RELEASE_0_2).apps
    for id in ("spikes", "shops"):
        old.get_model("mining", "Session").objects.create(id=id, project="shop")
    after = {"project": "shop", "fact": fact.id, "was_merge": True, "memo": {"sessions": ["spikes"], "turns": []}}
    step = {"op": "rename", "actor": "user", "change": "merged", "before": {"project": "spike"}, "after": after}
    old.get_model("memories", "Event").objects.create(project="shop", **step)
    (home.state / "visits").mkdir()
    visit = {"start": "/code", "present": "/code/blog", "ended": False, "keys": {"/code/blog": "example.com/a/blog"}}
    (home.state / "visits" / f"{facts.digest('s')}.json").write_text(json.dumps(visit))
    (home.state / "visits" / "torn.json").write_text('{"start": "/co')
    footprint = {"git_dir": "/code/blog/.git", "base": "abc", "marks": {"a.py": ["1"]}}
    (home.state / "branches.json").write_text(json.dumps({"note": footprint}))
    (home.state / "repositories.json").write_text("{}")

    migrate()

    assert scope.present_folder("/code", "s") == "/code/blog"
    assert BranchFootprint.objects.values(*footprint).get(memory_id="note") == footprint
    assert not {"visits", "branches.json", "repositories.json"} & {each.name for each in home.state.iterdir()}
    recleaning.run()  # as an upgrade does next
    undo.undo_change_set(Event.objects.get(op="rename").change)
    assert [Session.objects.get(id=id).project_id for id in ("spikes", "shops")] == ["spike", "shop"]


@pytest.fixture
def client(home):
    """A renamed repository with no remote, so that only this machine's record ties it to its exclusion."""
    folder = home.repository("client")
    renaming.rename(projects.scope_of(str(folder)).project, "customer")
    projects.set_excluded("customer", True)
    return folder


@pytest.mark.parametrize("damage", [b"", b'{"facts": [', b"[]", b'{"facts": "none"}', b'{"fact": []}', b"\xff\xfe"])
def test_a_damaged_record_answers_nothing_until_it_is_rebuilt(home, client, damage):
    (home.state / "projects.json").write_bytes(damage)

    for ask in (lambda: projects.scope_of(str(client)), lambda: projects.is_project_excluded("blog")):
        with pytest.raises(DamagedStateError, match=r"projects\.json"):
            ask()
    assert (home.state / "projects.json").read_bytes() == damage

    shutil.rmtree(home.vault / "memem" / "projects")
    store.rebuild()
    assert projects.scope_of(str(client)).excluded and not projects.is_project_excluded("blog")


def test_a_deleted_record_lifts_no_exclusion(home, client):
    (home.state / "projects.json").unlink()
    deferred.run()  # an update of the rows is still due

    assert projects.scope_of(str(client)).excluded


def test_a_lost_database_lifts_no_exclusion(home, client):
    connection.close()
    for file in home.state.glob("memem.db*"):
        file.unlink()

    home.json("sync")

    assert projects.scope_of(str(client)).excluded and Project.objects.get(name="customer").excluded


def test_damage_stops_mining_is_named_and_is_mended_by_doctor(home, client, model):
    home.transcript("The merger is announced on Friday.", "Noted.", cwd=client)
    (home.state / "projects.json").write_text('{"facts": [')

    refused = home.memem("mine")
    assert refused.returncode != 0 and "projects.json is damaged" in refused.stderr
    status = home.memem("status")
    assert "projects.json is damaged" in status.stdout + status.stderr
    assert "projects.json is damaged" in home.memem("doctor").stdout
    home.serve()
    assert "projects.json is damaged" in home.hook("SessionStart", source="startup")["systemMessage"]

    home.memem("doctor", "--fix")
    home.json("mine", "--resume")
    home.json("mine")
    assert projects.scope_of(str(client)).excluded and not model.inputs("extract")

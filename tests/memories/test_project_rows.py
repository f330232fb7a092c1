import shutil
import sqlite3
from contextlib import closing

import pytest
from django.apps import apps
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from memories.models import Project
from tests.support.tools import FIXTURES

RELEASE_0_2 = [("memories", "0003_curation"), ("mining", "0003_read_again"), ("recall", "0002_titles_and_visits")]


def test_every_table_that_names_a_project_has_a_foreign_key():
    fields = [field for model in apps.get_models() for field in model._meta.fields if field.name == "project"]

    assert len(fields) >= 9 and {field.related_model for field in fields} == {Project}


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

    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes())

    after = names_by_table(file)
    assert before and after.items() >= before.items()
    assert {(name,) for name in Project.objects.values_list("name", flat=True)} == set().union(*after.values())
    connection.check_constraints()

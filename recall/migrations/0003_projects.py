import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

import memories.models


def register_names(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for table in ("recall_delivery", "recall_visit"):
        schema_editor.execute(
            "INSERT OR IGNORE INTO memories_project (name, excluded, record)"
            f" SELECT DISTINCT project, FALSE, '{{}}' FROM {table}"
        )


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0004_projects"),
        ("recall", "0002_titles_and_visits"),
    ]

    operations = [
        migrations.RunPython(register_names, migrations.RunPython.noop),
        migrations.AlterField(
            model_name="delivery",
            name="project",
            field=memories.models.ProjectField(
                db_column="project",
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                to="memories.project",
            ),
        ),
        migrations.AlterField(
            model_name="visit",
            name="project",
            field=memories.models.ProjectField(
                db_column="project", db_index=False, on_delete=django.db.models.deletion.PROTECT, to="memories.project"
            ),
        ),
    ]

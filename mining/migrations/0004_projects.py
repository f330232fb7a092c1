import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

import memories.models


def register_names(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for table in ("mining_session", "mining_message", "mining_modelcall"):
        schema_editor.execute(
            "INSERT OR IGNORE INTO memories_project (name, excluded, record)"
            f" SELECT DISTINCT project, FALSE, '{{}}' FROM {table}"
        )


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0004_projects"),
        ("mining", "0003_read_again"),
    ]

    operations = [
        migrations.RunPython(register_names, migrations.RunPython.noop),
        migrations.AlterField(
            model_name="message",
            name="project",
            field=memories.models.ProjectField(
                db_column="project",
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                to="memories.project",
            ),
        ),
        migrations.AlterField(
            model_name="modelcall",
            name="project",
            field=memories.models.ProjectField(
                db_column="project",
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                to="memories.project",
            ),
        ),
        migrations.AlterField(
            model_name="session",
            name="project",
            field=memories.models.ProjectField(
                db_column="project", on_delete=django.db.models.deletion.PROTECT, to="memories.project"
            ),
        ),
    ]

import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

import memories.models


def register_names(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for table in ("memories_memory", "memories_event", "memories_playbook", "memories_workday"):
        schema_editor.execute(
            "INSERT OR IGNORE INTO memories_project (name, excluded, record)"
            f" SELECT DISTINCT project, FALSE, '{{}}' FROM {table}"
        )


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0003_curation"),
    ]

    operations = [
        migrations.CreateModel(
            name="Project",
            fields=[
                ("name", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("excluded", models.BooleanField(default=False)),
                ("record", models.JSONField(default=dict)),
            ],
        ),
        migrations.RunPython(register_names, migrations.RunPython.noop),
        migrations.AlterField(
            model_name="event",
            name="project",
            field=memories.models.ProjectField(
                db_column="project",
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                to="memories.project",
            ),
        ),
        migrations.AlterField(
            model_name="memory",
            name="project",
            field=memories.models.ProjectField(
                db_column="project",
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                to="memories.project",
            ),
        ),
        migrations.AlterField(
            model_name="playbook",
            name="project",
            field=models.OneToOneField(
                db_column="project",
                on_delete=django.db.models.deletion.CASCADE,
                primary_key=True,
                serialize=False,
                to="memories.project",
            ),
        ),
        migrations.AlterField(
            model_name="workday",
            name="project",
            field=memories.models.ProjectField(
                db_column="project", db_index=False, on_delete=django.db.models.deletion.PROTECT, to="memories.project"
            ),
        ),
    ]

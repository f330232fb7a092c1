import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import memories.models


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0009_conditions"),
        ("recall", "0003_projects"),
    ]

    operations = [
        migrations.AddField(
            model_name="delivery",
            name="call",
            field=models.CharField(default="", max_length=16),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="trigger",
            field=models.CharField(
                choices=[
                    ("start", "Session start"),
                    ("late", "Session start, given late"),
                    ("reset", "Context cleared"),
                    ("briefing", "First prompt"),
                    ("prompt", "Prompt"),
                    ("task", "Subagent's task"),
                    ("file", "File"),
                    ("command", "Command"),
                    ("error", "Failed command"),
                    ("guard", "Guard"),
                    ("broken", "Broken rule"),
                    ("finish", "End of a turn"),
                    ("retraction", "Retraction"),
                    ("handoff", "Hand-off"),
                    ("fetch", "Looked up by the agent"),
                ],
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="RuleEvent",
            fields=[
                ("id", models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("timestamp", models.DateTimeField(default=django.utils.timezone.now)),
                ("memory_id", models.CharField(db_index=True, max_length=200)),
                ("session", models.CharField(max_length=200)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("kept", "Kept"),
                            ("broken", "Broken"),
                            ("stopped", "Stopped"),
                            ("overruled", "Overruled"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "project",
                    memories.models.ProjectField(
                        db_column="project",
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="memories.project",
                    ),
                ),
            ],
        ),
    ]

import django.utils.timezone
from django.db import migrations, models

WANT_UPKEEP = "UPDATE memories_memory SET needs_triggers = 1, needs_comparing = 1 WHERE status = 'active'"
READ_AGAIN = "UPDATE memories_notefile SET stamp = ''"  # the next sync fills in the new columns


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0002_triggers"),
    ]

    operations = [
        migrations.CreateModel(
            name="Absence",
            fields=[
                ("memory_id", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("columns", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Match",
            fields=[
                ("memory_id", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("day", models.DateField()),
            ],
        ),
        migrations.CreateModel(
            name="Proposal",
            fields=[
                ("id", models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("identity", models.CharField(max_length=64, unique=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("merge", "These say much the same"),
                            ("paths_gone", "Its files are gone"),
                            ("unused", "It is never needed"),
                            ("pin", "It keeps being missed"),
                            ("guard", "It keeps being broken"),
                            ("rewound", "It was taken back"),
                            ("branch_abandoned", "Its branch was abandoned"),
                            ("shared_outdated", "Its shared copy is out of date"),
                        ],
                        max_length=20,
                    ),
                ),
                ("memory_ids", models.JSONField(default=list)),
                ("subject", models.TextField(default="")),
                ("reason", models.TextField()),
                (
                    "state",
                    models.CharField(
                        choices=[("open", "Open"), ("accepted", "Accepted"), ("dismissed", "Dismissed")],
                        db_index=True,
                        default="open",
                        max_length=10,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Repeat",
            fields=[
                ("id", models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("memory_id", models.CharField(max_length=200)),
                ("session", models.CharField(max_length=200)),
                (
                    "cause",
                    models.CharField(
                        choices=[("said", "You said it again"), ("error", "Its error came back")], max_length=10
                    ),
                ),
                ("timestamp", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="WorkDay",
            fields=[
                ("id", models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", models.CharField(max_length=200)),
                ("day", models.DateField()),
            ],
        ),
        migrations.AddField(
            model_name="event",
            name="label",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="event",
            name="undone_by",
            field=models.CharField(db_index=True, default="", max_length=32),
        ),
        migrations.AddField(
            model_name="memory",
            name="dated",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="memory",
            name="first_seen",
            field=models.DateField(default=django.utils.timezone.localdate),
        ),
        migrations.AddField(
            model_name="memory",
            name="missing_since",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="memory",
            name="needs_comparing",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="memory",
            name="needs_triggers",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="memory",
            name="replaces_on_merge",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="memory",
            name="triggers_checked",
            field=models.BooleanField(default=False),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(condition=models.Q(("needs_triggers", True)), fields=["key"], name="memory_to_trigger"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(condition=models.Q(("needs_comparing", True)), fields=["key"], name="memory_to_compare"),
        ),
        migrations.AddConstraint(
            model_name="repeat",
            constraint=models.UniqueConstraint(fields=("memory_id", "session"), name="one_repeat_per_session"),
        ),
        migrations.AddConstraint(
            model_name="workday",
            constraint=models.UniqueConstraint(fields=("project", "day"), name="one_row_per_work_day"),
        ),
        migrations.RunSQL([WANT_UPKEEP, READ_AGAIN], migrations.RunSQL.noop),
    ]

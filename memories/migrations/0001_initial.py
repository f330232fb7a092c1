import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("timestamp", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("op", models.CharField(max_length=20, verbose_name="action")),
                ("actor", models.CharField(max_length=10)),
                ("change", models.CharField(db_index=True, max_length=32)),
                ("memory_id", models.CharField(db_index=True, max_length=200)),
                ("title", models.TextField()),
                ("project", models.CharField(max_length=200)),
                ("before", models.JSONField(null=True)),
                ("after", models.JSONField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="NoteFile",
            fields=[
                ("path", models.TextField(primary_key=True, serialize=False)),
                ("stamp", models.CharField(max_length=80)),
                ("problem", models.TextField(db_index=True, default="")),
                ("copy_of", models.CharField(db_index=True, default="", max_length=200)),
            ],
        ),
        migrations.CreateModel(
            name="Playbook",
            fields=[
                ("project", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("outdated", models.BooleanField(default=True)),
                ("overview", models.JSONField(default=list)),
                ("refined_from", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                (
                    "id",
                    models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("value", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                ("memory_id", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("count", models.PositiveIntegerField(default=0)),
                ("last_used", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Embedding",
            fields=[
                (
                    "id",
                    models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("model", models.CharField(max_length=500)),
                ("text_hash", models.CharField(max_length=24)),
                ("vector", models.BinaryField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("model", "text_hash"), name="one_vector_per_text")],
            },
        ),
        migrations.CreateModel(
            name="Memory",
            fields=[
                ("key", models.AutoField(primary_key=True, serialize=False)),
                ("id", models.CharField(max_length=200, unique=True)),
                ("title", models.TextField()),
                ("content", models.TextField()),
                ("project", models.CharField(default="general", max_length=200)),
                ("tags", models.JSONField(default=list)),
                ("related", models.JSONField(default=list)),
                ("created", models.DateField()),
                ("updated", models.DateField()),
                (
                    "source_type",
                    models.CharField(
                        choices=[("mined", "Mined"), ("user", "User"), ("import", "Import")],
                        max_length=10,
                        verbose_name="source",
                    ),
                ),
                ("source_session", models.CharField(db_index=True, max_length=200)),
                ("importance", models.PositiveSmallIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[("active", "Active"), ("deprecated", "Deprecated"), ("held", "Held")],
                        max_length=10,
                    ),
                ),
                ("valid_to", models.DateField(null=True)),
                ("contradicts", models.JSONField(default=list)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("decision", "Decision"),
                            ("convention", "Convention"),
                            ("fix", "Fix"),
                            ("preference", "Preference"),
                            ("issue", "Issue"),
                            ("fact", "Fact"),
                        ],
                        max_length=10,
                    ),
                ),
                ("cues", models.JSONField(default=list)),
                ("paths", models.JSONField(default=list)),
                ("evidence", models.TextField()),
                ("said_by", models.CharField(max_length=10)),
                ("said_at", models.DateTimeField(null=True)),
                ("branch", models.CharField(max_length=200)),
                ("replaced_by", models.CharField(db_index=True, max_length=200)),
                ("see_also", models.JSONField(default=list)),
                ("reason", models.TextField()),
                ("checksum", models.CharField(max_length=64)),
                ("reviewed", models.CharField(max_length=64)),
                ("path", models.TextField(db_index=True)),
                ("file_hash", models.CharField(max_length=64)),
                ("fingerprint", models.CharField(db_index=True, max_length=24)),
                ("text_hash", models.CharField(max_length=24)),
                ("revision", models.BigIntegerField(db_index=True)),
                ("by_human", models.BooleanField(default=False)),
                ("needs_review", models.BooleanField(default=False)),
                ("needs_cues", models.BooleanField(default=False)),
                ("has_paths", models.BooleanField(default=False)),
                ("pending", models.BooleanField(default=False)),
                ("missing_paths", models.JSONField(default=list)),
            ],
            options={
                "verbose_name_plural": "memories",
                "indexes": [
                    models.Index(fields=["status", "project", "-importance", "-updated"], name="memory_by_project"),
                    models.Index(fields=["-updated", "-key"], name="memory_by_date"),
                    models.Index(fields=["kind", "project", "status", "-importance"], name="memory_by_kind"),
                    models.Index(condition=models.Q(("needs_review", True)), fields=["key"], name="memory_to_review"),
                    models.Index(condition=models.Q(("needs_cues", True)), fields=["key"], name="memory_to_cue"),
                    models.Index(condition=models.Q(("pending", True)), fields=["key"], name="memory_pending"),
                    models.Index(condition=models.Q(("has_paths", True)), fields=["project"], name="memory_with_paths"),
                ],
            },
        ),
        migrations.RunSQL(
            "CREATE VIRTUAL TABLE memory_terms USING fts5(title, body, cues, scope, tokenize='ascii')",
            "DROP TABLE memory_terms",
        ),
    ]

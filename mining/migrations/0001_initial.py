import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="ModelCall",
            fields=[
                (
                    "id",
                    models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("started", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "purpose",
                    models.CharField(
                        choices=[
                            ("extract", "Extract"),
                            ("reconcile", "Reconcile"),
                            ("cues", "Cues"),
                            ("playbook", "Playbook"),
                            ("briefing", "Briefing"),
                        ],
                        max_length=10,
                    ),
                ),
                ("project", models.CharField(default="", max_length=200)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("started", "Started"),
                            ("ok", "OK"),
                            ("failed", "Failed"),
                            ("timeout", "Timeout"),
                            ("limit", "Usage limit"),
                            ("logged-out", "Logged out"),
                        ],
                        default="started",
                        max_length=10,
                    ),
                ),
                ("error", models.TextField(default="")),
                ("input_tokens", models.PositiveIntegerField(default=0)),
                ("output_tokens", models.PositiveIntegerField(default=0)),
                ("cost_usd", models.FloatField(default=0, verbose_name="reported cost")),
                ("seconds", models.FloatField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                ("id", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("path", models.TextField(default="")),
                ("stamp", models.CharField(default="", max_length=80)),
                ("unread", models.BooleanField(default=False)),
                ("modified", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("project", models.CharField(db_index=True, default="", max_length=200)),
                ("cwd", models.TextField(default="")),
                ("title", models.TextField(default="")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("history", "From before installation"),
                            ("waiting", "Waiting"),
                            ("complete", "Complete"),
                            ("failed", "Failed"),
                            ("parked", "Parked"),
                            ("skipped", "Skipped"),
                            ("forgotten", "Forgotten"),
                            ("excluded", "Excluded"),
                        ],
                        db_index=True,
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("requested", models.BooleanField(default=False)),
                ("read_to", models.BigIntegerField(default=0)),
                ("mined_to", models.BigIntegerField(default=0)),
                ("ruled_to", models.BigIntegerField(default=0)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("starts", models.PositiveSmallIntegerField(default=0)),
                ("retry_at", models.DateTimeField(null=True)),
                ("error", models.TextField(default="")),
                ("problem", models.TextField(default="")),
                ("recalled", models.JSONField(default=list)),
                ("extracted", models.JSONField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("uuid", models.CharField(max_length=200, unique=True)),
                (
                    "role",
                    models.CharField(choices=[("user", "User"), ("assistant", "Assistant")], max_length=10),
                ),
                ("text", models.TextField()),
                ("said_at", models.DateTimeField(db_index=True)),
                ("branch", models.CharField(default="", max_length=200)),
                ("files", models.JSONField(default=list)),
                ("position", models.BigIntegerField()),
                ("mined", models.BooleanField(default=False)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="mining.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("mined", False)), fields=["session"], name="message_unmined")
                ],
            },
        ),
        migrations.RunSQL(
            "CREATE VIRTUAL TABLE dialogue_terms USING fts5(text, tokenize='ascii')",
            "DROP TABLE dialogue_terms",
        ),
    ]

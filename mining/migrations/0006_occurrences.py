import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mining", "0005_folders_of_turns"),
    ]

    operations = [
        migrations.AddField(
            model_name="message",
            name="ran",
            field=models.JSONField(default=list),
        ),
        migrations.AlterField(
            model_name="modelcall",
            name="purpose",
            field=models.CharField(
                choices=[
                    ("extract", "Extract"),
                    ("reconcile", "Reconcile"),
                    ("recurring", "Recurring"),
                    ("cues", "Cues"),
                    ("playbook", "Playbook"),
                    ("briefing", "Briefing"),
                ],
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="Occurrence",
            fields=[
                ("id", models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.PositiveIntegerField(default=0)),
                ("end", models.PositiveIntegerField(default=0)),
                ("vector", models.BinaryField(default=b"")),
                ("grouped_by", models.CharField(default="", max_length=500)),
                (
                    "stage",
                    models.PositiveSmallIntegerField(
                        choices=[(0, "New"), (1, "Tallied"), (2, "Offered")], db_index=True, default=0
                    ),
                ),
                ("memory_id", models.CharField(default="", max_length=200)),
                (
                    "leader",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="members",
                        to="mining.occurrence",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="occurrences", to="mining.message"
                    ),
                ),
            ],
        ),
    ]

import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("timestamp", models.DateTimeField(default=django.utils.timezone.now)),
                ("session", models.CharField(db_index=True, max_length=200)),
                ("agent", models.CharField(default="", max_length=200)),
                ("project", models.CharField(max_length=200)),
                (
                    "trigger",
                    models.CharField(
                        choices=[
                            ("start", "Session start"),
                            ("reset", "Context cleared"),
                            ("briefing", "First prompt"),
                            ("prompt", "Prompt"),
                            ("file", "File"),
                            ("error", "Failed command"),
                        ],
                        max_length=10,
                    ),
                ),
                ("cause", models.TextField(default="")),
                ("ids", models.JSONField(default=list)),
                ("text", models.TextField(default="")),
            ],
            options={
                "verbose_name_plural": "deliveries",
            },
        ),
    ]

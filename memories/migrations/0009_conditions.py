from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0008_widening"),
    ]

    operations = [
        migrations.AddField(
            model_name="memory",
            name="at_finish",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="memory",
            name="must_change",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="memory",
            name="must_have",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="memory",
            name="must_not_have",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="memory",
            name="must_run",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="memory",
            name="on_branches",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="memory",
            name="unless",
            field=models.JSONField(default=list),
        ),
        migrations.AlterField(
            model_name="memory",
            name="kind",
            field=models.CharField(
                choices=[
                    ("decision", "Decision"),
                    ("convention", "Convention"),
                    ("fix", "Fix"),
                    ("preference", "Preference"),
                    ("issue", "Issue"),
                    ("fact", "Fact"),
                    ("procedure", "Procedure"),
                ],
                max_length=10,
            ),
        ),
        # A note may hold these keys already, so the next sync reads every file again.
        migrations.RunSQL("UPDATE memories_notefile SET stamp = ''", migrations.RunSQL.noop),
    ]

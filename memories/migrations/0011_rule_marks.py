from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0010_sessions"),
    ]

    operations = [
        migrations.CreateModel(
            name="TriedRule",
            fields=[
                ("memory_id", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("digest", models.CharField(max_length=16)),
            ],
        ),
        migrations.AddField(
            model_name="memory",
            name="conditions_checked",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="memory",
            name="self_armed",
            field=models.BooleanField(default=False),
        ),
    ]

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0009_conditions"),
    ]

    operations = [
        migrations.AddField(
            model_name="memory",
            name="sessions",
            field=models.PositiveIntegerField(default=0),
        ),
    ]

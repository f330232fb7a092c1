from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mining", "0006_occurrences"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="urgent_to",
            field=models.BigIntegerField(default=0),
        ),
    ]

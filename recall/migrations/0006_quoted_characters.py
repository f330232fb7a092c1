from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0005_new_rules"),
    ]

    operations = [
        migrations.AddField(
            model_name="delivery",
            name="quoted",
            field=models.PositiveIntegerField(default=0),
        ),
    ]

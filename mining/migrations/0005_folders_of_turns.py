from django.db import migrations, models


class Migration(migrations.Migration):
    """Turns gain their folder. The readers tell speakers apart better, so each transcript is read once more."""

    dependencies = [("mining", "0004_projects")]

    operations = [
        migrations.AddField(model_name="message", name="folder", field=models.TextField(default="")),
        migrations.RunSQL(
            "UPDATE mining_session SET unread = 1, stamp = ''"
            " WHERE path != '' AND read_to > 0 AND state NOT IN ('forgotten', 'excluded')",
            migrations.RunSQL.noop,
        ),
    ]

from django.db import migrations


class Migration(migrations.Migration):
    """A hand-off may retell what its session did in another project. Its last exchange at home takes its place."""

    dependencies = [("mining", "0007_urgent_turns")]

    operations = [
        migrations.RunSQL(
            "UPDATE mining_session SET handoff = NULL"
            " WHERE id IN (SELECT session_id FROM mining_message WHERE project != '')",
            migrations.RunSQL.noop,
        )
    ]

from django.db import migrations


class Migration(migrations.Migration):
    """The readers now find more, so the transcripts that were read before are read once more."""

    dependencies = [("mining", "0002_agents_and_handoffs")]

    operations = [
        migrations.RunSQL(
            [
                "UPDATE mining_session SET unread = 1, stamp = ''"
                " WHERE path != '' AND read_to > 0 AND state NOT IN ('forgotten', 'excluded')",
                "UPDATE mining_session SET agent = 'chat' WHERE path = ''",
                "UPDATE mining_session SET last_turn_at ="
                " (SELECT MAX(said_at) FROM mining_message WHERE session_id = mining_session.id AND text != '')"
                " WHERE path != ''",
            ],
            migrations.RunSQL.noop,
        )
    ]

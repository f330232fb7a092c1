from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0004_rule_events"),
    ]

    operations = [
        migrations.AlterField(
            model_name="delivery",
            name="trigger",
            field=models.CharField(
                choices=[
                    ("start", "Session start"),
                    ("late", "Session start, given late"),
                    ("reset", "Context cleared"),
                    ("briefing", "First prompt"),
                    ("prompt", "Prompt"),
                    ("task", "Subagent's task"),
                    ("file", "File"),
                    ("command", "Command"),
                    ("error", "Failed command"),
                    ("guard", "Guard"),
                    ("broken", "Broken rule"),
                    ("finish", "End of a turn"),
                    ("new_rule", "Just learned"),
                    ("retraction", "Retraction"),
                    ("handoff", "Hand-off"),
                    ("fetch", "Looked up by the agent"),
                ],
                max_length=10,
            ),
        ),
    ]

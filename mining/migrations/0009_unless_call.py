from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mining", "0008_handoffs_of_one_project"),
    ]

    operations = [
        migrations.AlterField(
            model_name="modelcall",
            name="purpose",
            field=models.CharField(
                choices=[
                    ("extract", "Extract"),
                    ("reconcile", "Reconcile"),
                    ("recurring", "Recurring"),
                    ("cues", "Cues"),
                    ("unless", "Unless"),
                    ("playbook", "Playbook"),
                    ("briefing", "Briefing"),
                ],
                max_length=10,
            ),
        ),
    ]

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0011_rule_marks"),
    ]

    operations = [
        migrations.AlterField(
            model_name="proposal",
            name="kind",
            field=models.CharField(
                choices=[
                    ("merge", "These say much the same"),
                    ("widen", "Two projects have learned this"),
                    ("paths_gone", "Its files are gone"),
                    ("unused", "It is never needed"),
                    ("pin", "It keeps being missed"),
                    ("guard", "It could be a guard"),
                    ("rewound", "It was taken back"),
                    ("branch_abandoned", "Its branch was abandoned"),
                    ("shared_outdated", "Its shared copy is out of date"),
                    ("instruction", "A file of instructions misleads the agent"),
                ],
                max_length=20,
            ),
        ),
    ]

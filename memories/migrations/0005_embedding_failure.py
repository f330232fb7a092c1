import json
from contextlib import suppress

from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models


def import_file(apps: Apps, schema_editor: object) -> None:
    file = settings.MEMEM.dir / "embedding.json"
    with suppress(OSError, ValueError, TypeError):  # the next attempt to load the model finds the reason again
        for model, reason in dict(json.loads(file.read_bytes())).items():
            apps.get_model("memories", "EmbeddingFailure").objects.create(model=model, reason=str(reason))
    file.unlink(missing_ok=True)


class Migration(migrations.Migration):
    dependencies = [("memories", "0004_projects")]

    operations = [
        migrations.CreateModel(
            name="EmbeddingFailure",
            fields=[
                ("model", models.CharField(max_length=500, primary_key=True, serialize=False)),
                ("reason", models.TextField()),
            ],
        ),
        migrations.RunPython(import_file, migrations.RunPython.noop),
    ]

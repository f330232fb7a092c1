import json
from functools import partial

from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models, transaction


def take(name: str) -> dict[str, object]:
    """Read a state file, and remove it once its rows are safe. Without its content, some work is only done again."""
    file = settings.MEMEM.dir / name
    transaction.on_commit(partial(file.unlink, missing_ok=True))
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def import_files(apps: Apps, schema_editor: object) -> None:
    for project, stamp in take("playbooks.json").items():
        apps.get_model("memories", "Playbook").objects.filter(project=project).update(stamp=str(stamp))
    for name, model in (("imported.json", "ImportedPath"), ("shared.json", "SharedFolder")):
        for path in take(name):
            apps.get_model("memories", model).objects.create(path=path)

    seen = take("arrivals.json")
    memory_key, event_id = seen.get("memory"), seen.get("event")
    last_event = apps.get_model("memories", "Event").objects.aggregate(last=models.Max("pk", default=0))["last"]
    # A file that is ahead of the database speaks of one that was lost, and would hide the notes that come next.
    if isinstance(memory_key, int) and isinstance(event_id, int) and 0 < event_id <= last_event:
        apps.get_model("memories", "ArrivalCursor").objects.create(pk=1, memory_key=memory_key, event_id=event_id)


class Migration(migrations.Migration):
    dependencies = [("memories", "0006_locations_and_footprints")]

    operations = [
        migrations.AddField(model_name="playbook", name="stamp", field=models.CharField(default="", max_length=80)),
        migrations.CreateModel(
            name="ArrivalCursor",
            fields=[
                ("id", models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("memory_key", models.BigIntegerField(default=0)),
                ("event_id", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="ImportedPath", fields=[("path", models.TextField(primary_key=True, serialize=False))]
        ),
        migrations.CreateModel(
            name="SharedFolder", fields=[("path", models.TextField(primary_key=True, serialize=False))]
        ),
        migrations.RunPython(import_files, migrations.RunPython.noop),
    ]

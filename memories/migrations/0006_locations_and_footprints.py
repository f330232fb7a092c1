"""Move visits/ and branches.json into rows, and give the audit trail's renames their typed form."""

import json
import shutil
from contextlib import suppress

from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models, transaction
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def import_files(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """A file that cannot be read is passed over, as it was before."""
    locations = apps.get_model("memories", "SessionLocation").objects
    for file in settings.MEMEM.dir.glob("visits/*.json"):
        with suppress(OSError, ValueError, TypeError):
            locations.create(id=file.stem, **json.loads(file.read_bytes()))
    footprints = apps.get_model("memories", "BranchFootprint").objects
    with suppress(OSError, ValueError, TypeError):
        for id, fields in dict(json.loads((settings.MEMEM.dir / "branches.json").read_bytes())).items():
            footprints.create(memory_id=id, **fields)
    transaction.on_commit(remove_files)


def remove_files() -> None:
    shutil.rmtree(settings.MEMEM.dir / "visits", ignore_errors=True)
    for name in ("branches.json", "repositories.json"):
        (settings.MEMEM.dir / name).unlink(missing_ok=True)


def retype_renames(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    for event in apps.get_model("memories", "Event").objects.filter(op="rename", after__has_key="memo"):
        memo = event.after.pop("memo")
        event.after["former"] = event.before["project"]
        event.after["own_text"] = memo.get("own_text", "")
        event.after["rows"] = {"mining_session": memo.get("sessions", []), "mining_message": memo.get("turns", [])}
        event.save(update_fields=["after"])


class Migration(migrations.Migration):
    dependencies = [("memories", "0005_embedding_failure")]

    operations = [
        migrations.CreateModel(
            name="BranchFootprint",
            fields=[
                ("id", models.AutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("memory_id", models.CharField(max_length=200, unique=True)),
                ("git_dir", models.TextField()),
                ("base", models.CharField(max_length=64)),
                ("marks", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="SessionLocation",
            fields=[
                ("id", models.CharField(max_length=16, primary_key=True, serialize=False)),
                ("start", models.TextField(default="")),
                ("present", models.TextField(default="")),
                ("ended", models.BooleanField(default=False)),
                ("keys", models.JSONField(default=dict)),
                ("updated", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.RunPython(import_files, migrations.RunPython.noop),
        migrations.RunPython(retype_renames, migrations.RunPython.noop),
    ]

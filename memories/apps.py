from typing import Any

from django.apps import AppConfig

from memories.storage import changesets


class MemoriesConfig(AppConfig):
    name = "memories"

    def ready(self) -> None:
        changesets.finished.connect(_after_changes)


def _after_changes(changes: changesets.ChangeSet, **signal: Any) -> None:
    from memories.generated import pages  # which needs the models

    pages.follow(changes)

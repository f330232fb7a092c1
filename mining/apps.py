from django.apps import AppConfig
from django.db.models.signals import post_migrate


class MiningConfig(AppConfig):
    name = "mining"

    def ready(self) -> None:
        from memories.storage import changesets, renaming
        from mining import refiling

        renaming.renamed.connect(refiling.move)
        renaming.strayed.connect(refiling.move)
        renaming.taken_back.connect(refiling.move_back)
        changesets.finished.connect(refiling.follow_other_machines)
        post_migrate.connect(_schedule_mining, sender=self)


def _schedule_mining(**_: object) -> None:
    """After each migration, so that a new, an upgraded and a restored database all have the schedule."""
    from mining import tasks  # most commands need none of the miner

    tasks.schedule()

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class MiningConfig(AppConfig):
    name = "mining"

    def ready(self) -> None:
        post_migrate.connect(_schedule_mining, sender=self)


def _schedule_mining(**_: object) -> None:
    """After each migration, so that a new, an upgraded and a restored database all have the schedule."""
    from mining import tasks  # most commands need none of the miner

    tasks.schedule()

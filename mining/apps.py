from django.apps import AppConfig


class MiningConfig(AppConfig):
    name = "mining"

    def ready(self) -> None:
        from memories.storage import changesets, renaming
        from mining import refiling

        renaming.renamed.connect(refiling.move)
        renaming.strayed.connect(refiling.move)
        renaming.taken_back.connect(refiling.move_back)
        changesets.finished.connect(refiling.follow_other_machines)

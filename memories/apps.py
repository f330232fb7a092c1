from django.apps import AppConfig


class MemoriesConfig(AppConfig):
    name = "memories"

    def ready(self) -> None:
        """The write path lies below the rooms that must follow it, so it reaches them by signals."""
        from memories.generated import pages
        from memories.sharing import syncing
        from memories.storage import audit, renaming

        audit.vault_changed.connect(pages.follow)
        audit.vault_changed.connect(syncing.follow)
        renaming.renamed.connect(pages.follow_rename)
        renaming.taken_back.connect(pages.take_rename_back)

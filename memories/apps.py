from django.apps import AppConfig


class MemoriesConfig(AppConfig):
    name = "memories"

    def ready(self) -> None:
        """The write path lies below the rooms that must follow it, so it reaches them by signals."""
        from memories.exchange import playbooks, syncing
        from memories.vault import audit

        audit.vault_changed.connect(playbooks.follow)
        audit.vault_changed.connect(syncing.follow)

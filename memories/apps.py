from django.apps import AppConfig


class MemoriesConfig(AppConfig):
    name = "memories"

    def ready(self) -> None:
        """The write path lies below the rooms that must follow it, so it reaches them by signals."""
        from memories import history
        from memories.generated import pages
        from memories.sharing import syncing
        from memories.storage import changesets, renaming

        changesets.finished.connect(pages.follow)
        changesets.finished.connect(syncing.follow)
        renaming.renamed.connect(pages.follow_rename)
        renaming.taken_back.connect(pages.take_rename_back)
        history.UNDOERS |= {renaming.RENAME: renaming.undo, renaming.UNRENAME: renaming.redo}

class MememError(Exception):
    """A failure that the user can act on. The message is one line and names the cause."""


class NotFoundError(MememError):
    pass


class ConflictError(MememError):
    """The file changed after it was read, so writing would lose someone's edit."""


class VaultUnavailableError(MememError):
    """The vault is missing or cannot be written. This never means that its notes were deleted."""


class DamagedStateError(MememError):
    """A file that records consent or spending cannot be read, so nothing that it governs may go ahead."""


class UnreadableNoteError(MememError):
    pass


class ChangedSinceError(ConflictError):
    """An undo would overwrite later changes, so the user must say that they want it."""

    def __init__(self, what: str, obstacles: list[str]) -> None:
        self.what, self.obstacles = what, obstacles
        more = f", and so on for {len(obstacles) - 3:,} more" if len(obstacles) > 3 else ""
        self.summary = f"Cannot simply take back {what}: {'; '.join(obstacles[:3])}{more}."
        super().__init__(f"{self.summary} Undo it anyway, or undo the later edit first.")

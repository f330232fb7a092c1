class MememError(Exception):
    """A failure that the user can act on. The message is one line and names the cause."""


class NotFoundError(MememError):
    pass


class ConflictError(MememError):
    """The file changed after it was read, so writing would lose someone's edit."""


class VaultUnavailableError(MememError):
    """The vault is missing or cannot be written. This never means that its notes were deleted."""


class UnreadableNoteError(MememError):
    pass

"""The errors that memem shows to the user, and the problems that `status` lists."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with a file or a folder, and stops nothing else."""

    path: str
    message: str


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

    def __init__(self, file: Path, cause: str) -> None:
        self.cause = cause
        super().__init__(f"{file} is damaged ({cause}). Run `memem doctor --fix`.")


class UnreadableNoteError(MememError):
    pass


class ChangedSinceError(ConflictError):
    """An undo would overwrite later changes, so the user must say that they want it."""

    def __init__(self, what: str, obstacles: list[str]) -> None:
        self.what, self.obstacles = what, obstacles
        more = f", and so on for {len(obstacles) - 3:,} more" if len(obstacles) > 3 else ""
        self.summary = f"Cannot simply take back {what}: {'; '.join(obstacles[:3])}{more}."
        super().__init__(f"{self.summary} Undo it anyway, or undo the later edit first.")

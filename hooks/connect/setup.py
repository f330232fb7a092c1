"""What `connect` has to know of an agent."""

from pathlib import Path
from typing import Protocol

from hooks.connect.config_file import ConfigFile


class Setup(Protocol):
    """A module that is named after its agent, as the agent's program is."""

    def home(self) -> Path:
        """The agent's own folder, as this process's environment has it."""

    def edit(self, home: Path, *, connected: bool) -> list[ConfigFile]:
        """The agent's settings with memem put in or taken out, not yet saved."""

    def steps_left(self, home: Path) -> list[str]:
        """What only the user can do before the installed hooks run."""

"""What is due after the vault changed, whether by a write here or by a pull."""

import logging
from typing import Any

from memories.errors import MememError
from memories.sharing import arrivals, git_setup, teammates
from memories.storage import renaming, rescan, vault
from memories.storage.audit import ChangeSet
from memories.system import git

logger = logging.getLogger(__name__)


def follow(changes: ChangeSet, **signal: Any) -> None:
    git_setup.ensure()
    if changes.read_vault and not git.is_rebasing(vault.root()):
        try:
            renaming.move_strays()
            rescan.follow_aliases()
            arrivals.review()
        except MememError as error:  # the next change tries again
            logger.warning("Notes from another machine could not be looked through: %s", error)
    if changes.retracted or changes.read_vault:
        teammates.review()
